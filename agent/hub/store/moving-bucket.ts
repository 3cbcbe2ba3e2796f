import pLimit from 'p-limit';
import { FedError, hasCode, ignoreNotFound } from '../../../shared/base/errors.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { Bucket, BucketFile } from './bucket.ts';
import { concurrentCalls, GuardedBucket } from './guarded-bucket.ts';

/** A former bucket may have been left because it is gone for good, so it is asked only this often. */
const maxFailedRounds = 6;

/**
 * The bucket that `--store` names now, together with the former ones whose files have not all been brought over. Those
 * are asked first, or a file could pass from one to the other unseen. Their faults fail no call, and only hide files.
 * Nothing is deleted from a former S3 bucket: other replicas still read it, and it may be the present one under
 * another address.
 */
export class MovingBucket implements Bucket {
  current: GuardedBucket;

  readonly #runtime: Runtime;
  readonly #former = new Map<GuardedBucket, { failedRounds: number; copied: Set<string> }>();

  constructor(bucket: Bucket, runtime: Runtime) {
    this.current = new GuardedBucket(bucket, runtime);
    this.#runtime = runtime;
  }

  get kind(): Bucket['kind'] {
    return this.current.kind;
  }

  get location(): string {
    return this.current.location;
  }

  moveTo(bucket: Bucket): void {
    const left = this.current;
    this.current = new GuardedBucket(bucket, this.#runtime);
    // A bucket that never answered was a mistake in the settings.
    if (left.kind === 'directory' || left.wasListed)
      this.#former.set(left, { failedRounds: 0, copied: new Set() });
    else left.close();
    for (const [former, { copied }] of this.#former) {
      copied.clear();
      // There is one directory, and it must not be emptied into itself.
      if (former.kind === 'directory' && bucket.kind === 'directory') this.#former.delete(former);
    }
  }

  put(name: string, data: Uint8Array, signal: AbortSignal): Promise<void> {
    return this.current.put(name, data, signal);
  }

  async get(name: string, signal: AbortSignal): Promise<Buffer> {
    for (const former of this.#readable) {
      const data = await former.get(name, signal).catch(() => undefined);
      if (data) return data;
    }
    return this.current.get(name, signal);
  }

  async *list(folder: string | undefined, signal: AbortSignal): AsyncGenerator<BucketFile[]> {
    const waiting = new Map<string, BucketFile>();
    for (const former of this.#readable) {
      for (const file of await listAll(former, folder, signal).catch(() => [])) waiting.set(file.name, file);
    }
    if (waiting.size > 0) yield [...waiting.values()];
    for await (const page of this.current.list(folder, signal))
      yield page.filter(({ name }) => !waiting.has(name));
  }

  async delete(name: string, signal: AbortSignal): Promise<void> {
    for (const former of this.#readable)
      if (former.kind === 'directory') await former.delete(name, signal).catch(() => {});
    await this.current.delete(name, signal);
  }

  /** One round of a move. A former bucket is let go after a round that finds nothing, as late writes may reach it. */
  async bringFiles(
    isWanted: (file: BucketFile) => boolean,
    add: (name: string, data: Buffer) => Promise<unknown>,
    signal: AbortSignal,
  ): Promise<void> {
    const { log } = this.#runtime;
    for (const [former, move] of this.#former) {
      const limit = pLimit(concurrentCalls / 2);
      try {
        const files = await listAll(former, undefined, signal);
        const names = files
          .filter((file) => isWanted(file) && !move.copied.has(file.name))
          .map(({ name }) => name);
        if (names.length === 0) {
          this.#letGo(former);
          continue;
        }
        const present = new Set((await listAll(this.current, undefined, signal)).map(({ name }) => name));
        await limit.map(names, async (name) => {
          const data = present.has(name) ? undefined : await ignoreNotFound(former.get(name, signal));
          // A file that retention refuses is given up, but a bucket that is full may get room again.
          await (data &&
            add(name, data).catch((error: unknown) => {
              if (!hasCode(error, 'TooLarge') || (this.kind === 's3' && this.current.fault)) throw error;
            }));
          signal.throwIfAborted();
          if (former.kind === 'directory') await former.delete(name, signal);
          move.copied.add(name);
        });
        log.info(
          { files: names.length },
          `brought the stored files from ${former.location} to ${this.location}`,
        );
      } catch (error) {
        limit.clearQueue();
        if (signal.aborted || !former.hasFailedWith(error)) throw error;
        if (++move.failedRounds < maxFailedRounds) continue;
        log.warn(`left stored files behind: ${FedError.from(error).message}`);
        this.#letGo(former);
      }
    }
  }

  get #readable(): GuardedBucket[] {
    return [...this.#former.keys()].filter((former) => former.isReadable);
  }

  #letGo(former: GuardedBucket): void {
    this.#former.delete(former);
    former.close();
  }
}

async function listAll(
  bucket: Bucket,
  folder: string | undefined,
  signal: AbortSignal,
): Promise<BucketFile[]> {
  const pages: BucketFile[][] = [];
  for await (const page of bucket.list(folder, signal)) pages.push(page);
  return pages.flat();
}
