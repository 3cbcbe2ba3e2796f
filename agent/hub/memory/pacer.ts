import pLimit from 'p-limit';
import { type Clock, sleep } from '../../../shared/time/clock.ts';

const slots = 8;
/** A slow member keeps its list, but not its slot. */
const longestHoldMs = 1000;
/** A timer that is this late means that the event loop is behind. */
const lagMs = 15;
const busyWaitMs = 100;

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
        const askedAt = clock.now();
        await sleep(clock, 0, signal);
        if (clock.now() - askedAt > lagMs) await sleep(clock, busyWaitMs, signal);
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
