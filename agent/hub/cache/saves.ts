import { FedError } from '../../../shared/base/errors.ts';
import { RateLimiter } from '../../../shared/base/limiters.ts';
import type { Backoff } from '../../../shared/base/retry.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';

const backoff: Backoff = { initialMs: 1000, maxMs: 60_000 };
/** It is not logged, since the store reports its own faults. */
const notSaved = new FedError('Unavailable', 'the store did not take it');

export interface Savable {
  /** Resolves with whether all was written. An exact save lets the next owner resume the watches. */
  save(isExact: boolean): Promise<boolean>;
}

/** Paces the saves of all clusters, and retries those that fail. */
export class Saves {
  /** Admits the work that must not wait for the fleet's lists, or for the hub to be idle. */
  readonly urgent = new RateLimiter();
  readonly #routine: WorkQueue<Savable>;
  readonly #exact: WorkQueue<Savable>;

  constructor(limiter: RateLimiter, runtime: Runtime) {
    const { clock, signal } = runtime;
    const queue = (slots: RateLimiter, isExact: boolean): WorkQueue<Savable> =>
      new WorkQueue<Savable>(
        async (what) => {
          using _slot = await slots.acquire(clock, signal);
          if (!signal.aborted && !(await what.save(isExact))) throw notSaved;
        },
        { clock, signal, workers: Infinity, backoff, onError() {} },
      );
    this.#routine = queue(limiter, false);
    this.#exact = queue(this.urgent, true);
  }

  after(what: Savable, ms: number): void {
    this.#routine.addAfter(what, ms);
  }

  now(what: Savable): void {
    this.#exact.add(what);
  }

  /** Like `now`, and resolves with whether all was written. */
  nowAndWait(what: Savable): Promise<boolean> {
    return this.#exact.addAndWait(what);
  }
}
