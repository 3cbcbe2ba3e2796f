import pLimit from 'p-limit';
import { type Clock, sleep } from '../../../shared/time/clock.ts';

const slots = 8;
/** A slow member keeps its list, but not its slot. */
const longestHoldMs = 1000;
/** A timer of one millisecond that takes no longer than this shows that the event loop has time to spare. */
const promptMs = 3;
/** A hub that is always busy still gets its lists. */
const longestYieldMs = 2000;

/**
 * Spreads the first lists of a whole fleet, which a hub that starts would otherwise ask for at once. Node.js
 * accepts one connection in each turn of its event loop, so long turns would lock out the agents that still dial.
 */
export class Pacer {
  readonly #limit = pLimit(slots);

  /** Resolves when a list may start, with the function to call when it has ended. */
  turn(clock: Clock, signal: AbortSignal): Promise<() => void> {
    return new Promise((start) => {
      void this.#limit(async () => {
        await untilIdle(clock, signal);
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
}

async function untilIdle(clock: Clock, signal: AbortSignal): Promise<void> {
  const giveUpAt = clock.now() + longestYieldMs;
  let askedAt;
  do {
    askedAt = clock.now();
    await sleep(clock, 0, signal);
  } while (clock.now() - askedAt > promptMs && clock.now() < giveUpAt);
}
