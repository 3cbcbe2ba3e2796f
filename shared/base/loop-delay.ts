/**
 * A process that is paused, starved of CPU or overworked runs its timers late, and would take its own lateness for the
 * silence of others. `LoopDelay` measures that lateness, so that deadlines can leave it out and reports can admit it.
 */
import { type Clock, Notifier } from './runtime.ts';

const samplePeriodMs = 250;
/** A healthy process runs a timer this late at times, as when it collects garbage. */
const toleranceMs = 50;
/** Lateness fades with this time constant, so many short stalls add up as one long one does. */
const fadeMs = 5000;
/** This much is a third of the shortest deadline of the health protocol. */
export const overloadMs = 1000;

export class LoopDelay {
  /** Notified after each sample that finds the process overloaded. */
  readonly overloads = new Notifier();
  /** A clock for deadlines. Its time is the usual one, but its timers do not count the time that the process lost. */
  readonly deadlines: Clock = { now: () => this.#clock.now(), after: (ms, call) => this.#after(ms, call) };
  readonly #clock: Clock;
  #dueAt: number;
  #lostMs = 0;
  #recentMs = 0;

  constructor(clock: Clock, signal: AbortSignal) {
    this.#clock = clock;
    this.#dueAt = clock.now() + samplePeriodMs;
    const sample = (): void => {
      const lateMs = this.#lateMs();
      this.#lostMs += lateMs;
      // A stall weighs no more for being very long, or a process that slept for an hour would be overloaded for a minute.
      this.#recentMs = Math.min(this.#recentMs, fadeMs) * Math.exp(-samplePeriodMs / fadeMs) + lateMs;
      this.#dueAt = clock.now() + samplePeriodMs;
      cancel = clock.after(samplePeriodMs, sample);
      if (this.isOverloaded) this.overloads.notify();
    };
    let cancel = clock.after(samplePeriodMs, sample);
    signal.addEventListener('abort', () => {
      cancel();
      this.#dueAt = Infinity;
    });
  }

  /** How much time the process has lost lately. A stall counts from the moment that it ends, before the next sample. */
  get recentMs(): number {
    return this.#recentMs + this.#lateMs();
  }

  get isOverloaded(): boolean {
    return this.recentMs >= overloadMs;
  }

  #lateMs(): number {
    return Math.max(this.#clock.now() - this.#dueAt - toleranceMs, 0);
  }

  #after(ms: number, call: () => void): () => void {
    let lostMs = this.#lostMs + this.#lateMs();
    let dueAt = this.#clock.now() + ms;
    const check = (): void => {
      const total = this.#lostMs + this.#lateMs();
      const isStretched = total > lostMs;
      dueAt += total - lostMs;
      lostMs = total;
      const leftMs = dueAt - this.#clock.now();
      if (isStretched && leftMs > 0) cancel = this.#clock.after(leftMs, check);
      else call();
    };
    let cancel = this.#clock.after(ms, check);
    return () => cancel();
  }
}
