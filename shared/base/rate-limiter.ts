import pLimit from 'p-limit';
import { type Clock, sleep } from './clock.ts';

const slots = 8;
/** Slow work goes on, but gives up its slot. */
const longestHoldMs = 1000;
/** A timer of one millisecond that takes no longer than this shows that the event loop has time to spare. */
const promptMs = 3;
/** More turns than this wait only in a large fleet, which is still arriving while new ones come this often. */
const crowd = 100;
const arrivalGapMs = 250;
/** A hub that is always busy still gets on with it. */
const longestYieldMs = 1000;

/**
 * Gives work that can wait, such as the first lists of a whole fleet, what time the hub has left over. A dial takes
 * several turns of the event loop, so work that makes them long would time out the agents that still dial.
 */
export class RateLimiter {
  readonly #limit = pLimit(slots);
  #arrivedAt = -Infinity;

  /** Resolves when the work may start, with the function to call when it has ended. */
  turn(clock: Clock, signal: AbortSignal): Promise<() => void> {
    this.#arrivedAt = clock.now();
    return new Promise((start) => {
      void this.#limit(async () => {
        await this.#giveWay(clock, signal);
        await new Promise<void>((end) => {
          const cancel = clock.after(signal.aborted ? 0 : longestHoldMs, end);
          start(() => {
            cancel();
            end();
          });
        });
      });
    });
  }

  async #giveWay(clock: Clock, signal: AbortSignal): Promise<void> {
    for (const giveUpAt = clock.now() + longestYieldMs; clock.now() < giveUpAt && !signal.aborted;) {
      const askedAt = clock.now();
      const isArriving = this.#limit.pendingCount > crowd && askedAt - this.#arrivedAt < arrivalGapMs;
      await sleep(clock, isArriving ? arrivalGapMs : 0, signal);
      if (clock.now() - askedAt <= promptMs) return;
    }
  }
}
