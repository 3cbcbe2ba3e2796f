/** Limiters spread a fleet's worth of work over time, without letting slow work hold up the rest for long. */
import pLimit, { type LimitFunction } from 'p-limit';
import { type Clock, sleep } from './runtime.ts';

/** Admits a few pieces of work at a time, in order. Work that takes over `maxHoldMs` goes on, but loses its slot. */
export class Semaphore {
  readonly #limit: LimitFunction;
  readonly #maxHoldMs: number;

  constructor(slots: number, maxHoldMs: number) {
    this.#limit = pLimit(slots);
    this.#maxHoldMs = maxHoldMs;
  }

  /** Resolves with the slot when the work may start. `prepare` runs in the slot, before its time begins to count. */
  acquire(clock: Clock, prepare?: () => Promise<void>): Promise<Disposable> {
    return new Promise((start) => {
      void this.#limit(async () => {
        await prepare?.();
        await new Promise<void>((release) => {
          const cancel = clock.after(this.#maxHoldMs, release);
          start({
            [Symbol.dispose]() {
              cancel();
              release();
            },
          });
        });
      });
    });
  }
}

const fanOutSlots = 256;
/** A cluster that is slow or silent keeps the next one waiting for no longer than this. */
const fanOutHoldMs = 1000;

/**
 * Limits how many clusters one request begins to list at a time. If thousands were asked at once, their answers would
 * queue behind each other and behind the probes, so they would time out and the hub would lose sight of the fleet.
 */
export function limitFanOut(): Semaphore {
  return new Semaphore(fanOutSlots, fanOutHoldMs);
}

const backgroundSlots = 8;
const backgroundHoldMs = 1000;
/** A slot is granted after this long even if the process stays busy. */
const maxYieldMs = 1000;
const recheckMs = 100;

/**
 * Admits work that can wait, such as the lists of a whole fleet, a few at a time, and slowly while the process is
 * busy. Node.js accepts one connection in each turn of its event loop, so long turns would keep agents from connecting.
 */
export class RateLimiter {
  readonly #slots = new Semaphore(backgroundSlots, backgroundHoldMs);
  readonly #isBusy: () => boolean;

  constructor(isBusy = (): boolean => false) {
    this.#isBusy = isBusy;
  }

  /** Once the signal has aborted, the slot is granted without yielding. */
  acquire(clock: Clock, signal: AbortSignal): Promise<Disposable> {
    return this.#slots.acquire(clock, () => this.#yieldWhileBusy(clock, signal));
  }

  async #yieldWhileBusy(clock: Clock, signal: AbortSignal): Promise<void> {
    const giveUpAt = clock.now() + maxYieldMs;
    // Work starts in a turn of its own, or a backlog of quick work would hold the event loop.
    await sleep(clock, 0, signal);
    while (this.#isBusy() && clock.now() < giveUpAt && !signal.aborted) await sleep(clock, recheckMs, signal);
  }
}
