import pLimit from 'p-limit';
import { type Clock, sleep } from './clock.ts';

const slots = 8;
/** Work that takes longer goes on, but loses its slot. */
const maxHoldMs = 1000;
/** The event loop has time to spare if a timer of one millisecond fires within this. */
const maxLagMs = 3;
/** Only a large fleet has this many callers waiting. It counts as still connecting while they arrive this often. */
const largeBacklog = 100;
const arrivalGapMs = 250;
/** A slot is granted after this long even if the process stays busy. */
const maxYieldMs = 1000;

/**
 * Admits work that can wait, such as the first lists of a whole fleet, when the event loop has time to spare. A dial
 * takes several turns of the loop, so work that made them long would time out the agents that are still connecting.
 */
export class RateLimiter {
  readonly #limit = pLimit(slots);
  #arrivedAt = -Infinity;

  /** Resolves when the work may start, with the function that releases its slot. */
  acquire(clock: Clock, signal: AbortSignal): Promise<() => void> {
    this.#arrivedAt = clock.now();
    return new Promise((start) => {
      void this.#limit(async () => {
        await this.#yieldWhileBusy(clock, signal);
        await new Promise<void>((release) => {
          const cancel = clock.after(signal.aborted ? 0 : maxHoldMs, release);
          start(() => {
            cancel();
            release();
          });
        });
      });
    });
  }

  async #yieldWhileBusy(clock: Clock, signal: AbortSignal): Promise<void> {
    for (const giveUpAt = clock.now() + maxYieldMs; clock.now() < giveUpAt && !signal.aborted;) {
      const sleptAt = clock.now();
      const isArriving = this.#limit.pendingCount > largeBacklog && sleptAt - this.#arrivedAt < arrivalGapMs;
      await sleep(clock, isArriving ? arrivalGapMs : 0, signal);
      if (clock.now() - sleptAt <= maxLagMs) return;
    }
  }
}
