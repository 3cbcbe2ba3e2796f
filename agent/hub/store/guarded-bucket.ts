import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { FedError, hasCode, ignoreNotFound } from '../../../shared/base/errors.ts';
import { abortable, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { Bucket, BucketFile } from './bucket.ts';

/** A checkpoint of 10 MB takes this long at under 3 Mbit/s. */
export const callTimeoutMs = 30_000;
/** This many reads, and as many writes, hide the round trips to a bucket, and hold little memory. */
export const concurrentCalls = 8;

const probeFolder = 'probe';

type Verb = 'put' | 'get' | 'list' | 'delete';

/** Gives every call to a bucket a deadline and a turn, and remembers which kinds of call fail. */
export class GuardedBucket implements Bucket {
  readonly kind: Bucket['kind'];
  readonly location: string;
  wasListed = false;

  readonly #bucket: Bucket;
  readonly #runtime: Runtime;
  // A user waits for reads, so they do not queue behind a fleet's worth of writes.
  readonly #reads = pLimit(concurrentCalls);
  readonly #writes = pLimit(concurrentCalls);
  readonly #faults = new Map<Verb, { error: FedError; bytes: number }>();
  #lastTimeout: FedError | undefined;
  #hasPassedProbe = false;
  readonly #probeName: string;

  constructor(bucket: Bucket, runtime: Runtime) {
    this.kind = bucket.kind;
    this.location = bucket.location;
    this.#bucket = bucket;
    this.#runtime = runtime;
    // Replicas probe one bucket at once. In a directory, one name lets a restart reuse what a crash has left.
    this.#probeName = `${probeFolder}/${bucket.kind === 's3' ? randomUUID() : 'probe'}`;
  }

  /** The latest failure of a kind of call that has not succeeded since. */
  get fault(): FedError | undefined {
    return [...this.#faults.values()].at(-1)?.error;
  }

  get isReadable(): boolean {
    return !this.#faults.has('get') && !this.#faults.has('list');
  }

  hasFailedWith(error: unknown): boolean {
    return [...this.#faults.values()].some((fault) => fault.error === error);
  }

  async put(name: string, data: Uint8Array, signal: AbortSignal): Promise<void> {
    using scope = new Scope(signal);
    await this.#call('put', scope, () => this.#bucket.put(name, data, scope.signal), data.length);
  }

  async get(name: string, signal: AbortSignal): Promise<Buffer> {
    using scope = new Scope(signal);
    return await this.#call('get', scope, () => this.#bucket.get(name, scope.signal));
  }

  async *list(folder: string | undefined, signal: AbortSignal): AsyncGenerator<BucketFile[]> {
    using scope = new Scope(signal);
    const pages = this.#bucket.list(folder, scope.signal)[Symbol.asyncIterator]();
    for (;;) {
      const page = await this.#call('list', scope, () => pages.next());
      if (page.done) return;
      yield page.value;
    }
  }

  async delete(name: string, signal: AbortSignal): Promise<void> {
    using scope = new Scope(signal);
    await this.#call('delete', scope, () => this.#bucket.delete(name, scope.signal));
  }

  close(): void {
    this.#bucket.close?.();
  }

  /** Brings `fault` up to date while nothing else is called. A bucket that is known to work is only listed. */
  async probe(signal: AbortSignal): Promise<void> {
    for await (const _ of this.list(probeFolder, signal));
    this.wasListed = true;
    if (this.#hasPassedProbe && !this.fault) return;
    const name = this.#probeName;
    // A disk that is nearly full still takes a small file.
    const data = Buffer.alloc(this.#faults.get('put')?.bytes || 1);
    await this.put(name, data, signal);
    using scope = new Scope(signal);
    await this.#call('get', scope, async () => {
      const found = await ignoreNotFound(this.#bucket.get(name, scope.signal));
      if (!found?.equals(data))
        throw new FedError('Unavailable', `${this.location} does not return what was written to it`);
    }).finally(() => this.delete(name, signal));
    this.#hasPassedProbe = true;
  }

  #call<T>(verb: Verb, scope: Scope, call: () => Promise<T>, bytes = 0): Promise<T> {
    const timeoutBefore = this.#lastTimeout;
    const run = async (): Promise<T> => {
      scope.signal.throwIfAborted();
      // Otherwise the calls that queue behind a stalled bucket would wait for one deadline after another.
      if (this.#lastTimeout !== timeoutBefore) throw this.#lastTimeout;
      let timeout: FedError | undefined;
      const cancelDeadline = this.#runtime.clock.after(callTimeoutMs, () => {
        timeout = new FedError('Timeout', `${this.location} did not answer in ${callTimeoutMs / 1000}s`);
        scope.abort((this.#lastTimeout = timeout));
      });
      try {
        const result = await abortable(call(), scope.signal);
        this.#noteSuccess(verb, bytes);
        return result;
      } catch (error) {
        if (hasCode(error, 'NotFound')) this.#noteSuccess(verb, bytes);
        else if (timeout || !(scope.signal.aborted || hasCode(error, 'BadRequest')))
          this.#noteFailure(verb, timeout ?? FedError.from(error), bytes);
        throw timeout ?? error;
      } finally {
        cancelDeadline();
      }
    };
    return abortable((verb === 'get' || verb === 'list' ? this.#reads : this.#writes)(run), scope.signal);
  }

  #noteFailure(verb: Verb, error: FedError, bytes: number): void {
    this.#faults.delete(verb);
    this.#faults.set(verb, { error, bytes });
  }

  #noteSuccess(verb: Verb, bytes: number): void {
    if (bytes >= (this.#faults.get(verb)?.bytes ?? 0)) this.#faults.delete(verb);
  }
}
