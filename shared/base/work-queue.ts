/**
 * The queue of a controller, in the manner of client-go's: event handlers add keys, and workers reconcile them.
 *
 * - A key is never reconciled twice at once. Any number of adds while it waits or runs cause one more run.
 * - Keys start in the order in which they were queued, and never inside the call that adds them.
 * - A key that fails is retried with backoff until it succeeds, and delays no other key.
 * - Nothing starts once the signal has aborted, and no timer is left behind.
 *
 * It holds keys only, so `reconcile` must read the current state, and must succeed for a key whose object is gone.
 */
import pLimit, { type LimitFunction } from 'p-limit';
import { FedError } from './errors.ts';
import type { RateLimiter } from './limiters.ts';
import { type Backoff, backoffMs } from './retry.ts';
import type { Runtime } from './runtime.ts';

interface WorkQueueOptions<Key> extends Pick<Runtime, 'clock' | 'signal'> {
  /** How many keys are reconciled at once. It may be `Infinity`. */
  workers: number;
  backoff: Backoff;
  /** `failures` counts the key's failures in a row, from 1. It is not called once the signal has aborted. */
  onError: (error: FedError, key: Key, failures: number) => void;
  /** Admits the keys of `addRateLimited`. */
  limiter?: Pick<RateLimiter, 'acquire'>;
}

export class WorkQueue<Key = string> {
  readonly #reconcile: (key: Key) => Promise<void>;
  readonly #options: WorkQueueOptions<Key>;
  readonly #workers: LimitFunction;
  /** The runs that have not started, and those that have. Each resolves with whether it succeeded. */
  readonly #queued = new Map<Key, Promise<boolean>>();
  readonly #running = new Map<Key, Promise<boolean>>();
  readonly #delayed = new Map<Key, { dueAt: number; cancel: () => void }>();
  /** The keys that wait for the limiter. Each is true while no run has started since it was last added. */
  readonly #limited = new Map<Key, boolean>();
  readonly #failures = new Map<Key, number>();

  constructor(reconcile: (key: Key) => Promise<void>, options: WorkQueueOptions<Key>) {
    this.#reconcile = reconcile;
    this.#options = options;
    this.#workers = pLimit(options.workers);
    options.signal.addEventListener('abort', () => this.#delayed.forEach(({ cancel }) => cancel()));
  }

  /** Queues the key now, even if it is waiting for a retry, a delay or the limiter. */
  add(key: Key): void {
    void this.addAndWait(key);
  }

  /** Like `add`. Resolves after a run that starts later than this call, with whether that run succeeded. */
  addAndWait(key: Key): Promise<boolean> {
    const queued = this.#queued.get(key);
    if (queued) return queued;
    const enqueue = (): Promise<boolean> => this.#workers(() => this.#run(key, run));
    const run: Promise<boolean> = this.#running.get(key)?.then(enqueue) ?? enqueue();
    this.#queued.set(key, run);
    return run;
  }

  /** Queues the key after a delay. A key has one timer, and the earliest time wins. */
  addAfter(key: Key, ms: number): void {
    const { clock, signal } = this.#options;
    const dueAt = clock.now() + ms;
    const delayed = this.#delayed.get(key);
    if (signal.aborted || dueAt >= (delayed?.dueAt ?? Infinity)) return;
    delayed?.cancel();
    const cancel = clock.after(ms, () => {
      this.#delayed.delete(key);
      this.add(key);
    });
    this.#delayed.set(key, { dueAt, cancel });
  }

  /** Queues the key once the limiter has a slot for it, unless something else has made it run meanwhile. */
  addRateLimited(key: Key): void {
    const { limiter, clock, signal } = this.#options;
    if (!limiter) return this.add(key);
    const isWaiting = this.#limited.has(key);
    this.#limited.set(key, true);
    if (isWaiting) return;
    void limiter.acquire(clock, signal).then(async (granted) => {
      using _slot = granted;
      const isDue = this.#limited.get(key);
      this.#limited.delete(key);
      if (isDue) await this.addAndWait(key);
    });
  }

  async #run(key: Key, run: Promise<boolean>): Promise<boolean> {
    const { backoff, onError, signal } = this.#options;
    this.#queued.delete(key);
    if (signal.aborted) return false;
    if (this.#limited.has(key)) this.#limited.set(key, false);
    this.#running.set(key, run);
    try {
      await this.#reconcile(key);
      this.#failures.delete(key);
      return true;
    } catch (error) {
      const retries = this.#failures.get(key) ?? 0;
      this.#failures.set(key, retries + 1);
      this.addAfter(key, backoffMs(backoff, retries));
      if (!signal.aborted) onError(FedError.from(error), key, retries + 1);
      return false;
    } finally {
      this.#running.delete(key);
    }
  }
}
