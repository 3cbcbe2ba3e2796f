import type { Clock } from '../../../shared/base/clock.ts';

/** Keeps a timer that was about to fire from spinning through a pause. */
const minWaitMs = 10;

/** A clock that stands still during some work, so that no deadline on it counts that time. */
export class PausableClock implements Clock {
  readonly #base: Clock;
  #pauses = 0;
  #pausedAt = 0;
  #lostMs = 0;

  constructor(base: Clock) {
    this.#base = base;
  }

  get paused(): boolean {
    return this.#pauses > 0;
  }

  now(): number {
    return (this.paused ? this.#pausedAt : this.#base.now()) - this.#lostMs;
  }

  after(ms: number, callback: () => void): () => void {
    const dueAt = this.now() + ms;
    const check = (): void => {
      const leftMs = dueAt - this.now();
      if (leftMs <= 0) callback();
      else cancel = this.#base.after(Math.max(leftMs, minWaitMs), check);
    };
    let cancel = this.#base.after(ms, check);
    return () => cancel();
  }

  async pauseFor<T>(work: () => Promise<T>): Promise<T> {
    if (this.#pauses++ === 0) this.#pausedAt = this.#base.now();
    try {
      return await work();
    } finally {
      if (--this.#pauses === 0) this.#lostMs += this.#base.now() - this.#pausedAt;
    }
  }
}
