import pLimit, { type LimitFunction } from 'p-limit';

/** Runs the work of each key in the order asked for, never twice at once, and once for any number of asks. */
export class WorkQueue {
  readonly #states = new Map<string, 'queued' | 'running' | 'again'>();
  readonly #limit: LimitFunction;
  readonly #work: (key: string) => Promise<void>;

  /** `work` must not fail. */
  constructor(concurrency: number, work: (key: string) => Promise<void>) {
    this.#limit = pLimit(concurrency);
    this.#work = work;
  }

  add(key: string): void {
    const state = this.#states.get(key);
    if (state === 'running') this.#states.set(key, 'again');
    if (state) return;
    this.#states.set(key, 'queued');
    void this.#limit(async () => {
      this.#states.set(key, 'running');
      await this.#work(key);
      const isAskedAgain = this.#states.get(key) === 'again';
      this.#states.delete(key);
      if (isAskedAgain) this.add(key);
    });
  }
}
