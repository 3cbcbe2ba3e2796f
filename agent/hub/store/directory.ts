import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { lstat, mkdir, open, readdir, readFile, rename, rm, rmdir, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { FedError } from '../../../shared/base/errors.ts';
import { textAt } from '../../../shared/kube/live-object.ts';
import { type Bucket, type BucketFile, checkName, isNamePart } from './bucket.ts';

/** Holds the files that are being written. No valid name starts with a dot. */
const partialFolder = '.partial';
const folderOptions = { recursive: true, mode: 0o700 };

function ignoreAbsent(error: unknown): undefined {
  if (textAt(error, 'code') !== 'ENOENT') throw error;
}

async function syncFolder(path: string): Promise<void> {
  await using folder = await open(path);
  await folder.sync();
}

/** A bucket in a directory, which is made at the first write, and again if it is removed. */
export class DirectoryBucket implements Bucket {
  readonly kind = 'directory';
  readonly location: string;

  // A call to a hung disk holds one of Node's four threads for good, and name lookups and zlib need the last one.
  readonly #reads = pLimit(1);
  readonly #writes = pLimit(2);
  #cleaning: Promise<unknown> | undefined;

  constructor(path: string) {
    this.location = resolve(path);
  }

  async put(name: string, data: Uint8Array, signal: AbortSignal): Promise<void> {
    const path = join(this.location, checkName(name));
    const partials = join(this.location, partialFolder);
    await this.#call(this.#writes, 'write to', signal, async () => {
      // What a crash has left there only wastes room, so a failure to remove it stops no write.
      await (this.#cleaning ??= rm(partials, { recursive: true }).catch(() => {}));
      await mkdir(partials, folderOptions);
      const partial = join(partials, randomUUID());
      try {
        {
          await using file = await open(partial, 'wx', 0o600);
          await file.writeFile(data);
          await file.datasync();
        }
        await this.#publish(partial, path);
      } catch (error) {
        await unlink(partial).catch(() => {});
        throw error;
      }
    });
  }

  async get(name: string, signal: AbortSignal): Promise<Buffer> {
    const path = join(this.location, checkName(name));
    const data = await this.#call(this.#reads, 'read from', signal, () => readFile(path).catch(ignoreAbsent));
    if (!data) throw new FedError('NotFound', `${this.location} has no ${name}`);
    return data;
  }

  async *list(folder: string | undefined, signal: AbortSignal): AsyncGenerator<BucketFile[]> {
    const folders =
      folder === undefined
        ? await this.#call(this.#reads, 'list', signal, () => this.#namesIn('', 'isDirectory'))
        : [checkName(folder, isNamePart)];
    for (const each of folders)
      yield await this.#call(this.#reads, 'list', signal, () => this.#filesIn(each));
  }

  async delete(name: string, signal: AbortSignal): Promise<void> {
    const path = join(this.location, checkName(name));
    await this.#call(this.#writes, 'delete from', signal, async () => {
      await unlink(path).catch(ignoreAbsent);
      // This fails unless that was the folder's last file.
      await rmdir(dirname(path)).catch(() => {});
    });
  }

  /** The folder may be new, and `delete` may remove it at any moment while it is empty. */
  async #publish(partial: string, path: string): Promise<void> {
    for (let triesLeft = 3; ; triesLeft--) {
      try {
        await rename(partial, path);
        return await syncFolder(dirname(path)).catch(ignoreAbsent);
      } catch (error) {
        if (triesLeft === 0) throw error;
        ignoreAbsent(error);
      }
      await mkdir(dirname(path), folderOptions);
      await syncFolder(this.location);
    }
  }

  async #namesIn(folder: string, test: 'isDirectory' | 'isFile'): Promise<string[]> {
    const entries = await readdir(join(this.location, folder), { withFileTypes: true }).catch(ignoreAbsent);
    // The root of a volume has `lost+found`, which is not a valid name and may not be read.
    return (entries ?? []).filter((entry) => entry[test]() && isNamePart(entry.name)).map(({ name }) => name);
  }

  async #filesIn(folder: string): Promise<BucketFile[]> {
    const files = (await this.#namesIn(folder, 'isFile')).map(async (file) => {
      const stats = await lstat(join(this.location, folder, file)).catch(ignoreAbsent);
      return stats ? [{ name: `${folder}/${file}`, bytes: stats.size }] : [];
    });
    return (await Promise.all(files)).flat();
  }

  #call<T>(lane: LimitFunction, action: string, signal: AbortSignal, call: () => Promise<T>): Promise<T> {
    return lane(async () => {
      signal.throwIfAborted();
      try {
        return await call();
      } catch (error) {
        const isFull = ['ENOSPC', 'EDQUOT'].includes(textAt(error, 'code'));
        // Node.js ends the message with the call and its paths, which differ each time.
        const cause = FedError.from(error).message.replace(/, .*/s, '');
        throw new FedError(
          isFull ? 'TooLarge' : 'Unavailable',
          `cannot ${action} ${this.location}: ${cause}`,
        );
      }
    });
  }
}

/** Without a path, the directory is a temporary one that goes when the process exits. */
export function openDirectory(path: string | undefined): Bucket {
  if (path) return new DirectoryBucket(path);
  const temporary = join(tmpdir(), `fed-hub-${randomUUID()}`);
  process.once('exit', () => {
    try {
      rmSync(temporary, { recursive: true });
    } catch {
      // It was never made, or is past removing. Neither should change the exit code.
    }
  });
  return new DirectoryBucket(temporary);
}
