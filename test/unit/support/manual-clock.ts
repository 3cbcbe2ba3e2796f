import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../../../shared/base/runtime.ts';

/** A clock that moves only when told to. */
export class ManualClock implements Clock {
  /** Called with the new time, before any timer that is due at it. */
  onMove: ((now: number) => void) | undefined;
  #now = 0;
  readonly #timers = new Set<{ at: number; call: () => void }>();

  /** Timers that are neither run nor cancelled. */
  get pending() {
    return this.#timers.size;
  }

  now() {
    return this.#now;
  }

  after(ms: number, call: () => void) {
    const timer = { at: this.#now + Math.max(ms, 0), call };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Lets time pass while no timer runs, as in a process that is paused. */
  stall(ms: number) {
    this.#moveTo(this.#now + ms);
  }

  /** Runs the timers that fall due, in order, and lets the promises that each one wakes settle. */
  async advance(ms: number) {
    const end = this.#now + ms;
    for (;;) {
      await setImmediate();
      const [next] = [...this.#timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
      if (!next) break;
      this.#timers.delete(next);
      this.#moveTo(next.at);
      next.call();
    }
    this.#moveTo(end);
  }

  #moveTo(at: number) {
    this.#now = Math.max(this.#now, at);
    this.onMove?.(this.#now);
  }
}
