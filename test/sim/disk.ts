/** A replica's directory, or the bucket that all share. It outlives the processes that use it. */
import { MemoryBucket } from '../unit/support/memory-bucket.ts';
import { currentProcess, type World, world } from './platform.ts';

/** Calls take a while, so that other events come between their start and their effect. */
const longestCallMs = 40;
const sharedName = 'bucket';

export class Disk extends MemoryBucket {
  /** While this is above zero, every call hangs. */
  stalls = 0;
  /** Called before each write. It may kill the writer, and then says what is left of the write. */
  onWrite: (() => 'nothing' | 'torn' | 'whole' | undefined) | undefined;

  override async put(name: string, data: Uint8Array, signal: AbortSignal) {
    await this.#work(signal);
    const remains = this.onWrite?.();
    if (!remains) await super.put(name, data, signal);
    else if (remains !== 'nothing')
      this.files.set(name, Buffer.from(remains === 'torn' ? data.subarray(0, data.length >> 1) : data));
    await this.#work(signal);
  }

  override async delete(name: string, signal: AbortSignal) {
    await this.#work(signal);
    const remains = this.onWrite?.();
    if (!remains) await super.delete(name, signal);
    else if (remains === 'whole') this.files.delete(name);
    await this.#work(signal);
  }

  override async get(name: string, signal: AbortSignal) {
    await this.#work(signal);
    return super.get(name, signal);
  }

  override async *list(folder: string | undefined, signal: AbortSignal) {
    await this.#work(signal);
    for await (const page of super.list(folder, signal)) {
      await this.#work(signal);
      yield page;
    }
  }

  /** A killed process never gets past this, as its timers do not run. */
  async #work(signal: AbortSignal) {
    do {
      const ms = this.stalls > 0 ? 250 : world.network.random() ** 3 * longestCallMs;
      await new Promise((resolve) => setTimeout(resolve, ms));
      signal.throwIfAborted();
    } while (this.stalls > 0);
  }
}

const disks = new WeakMap<World, Map<string, Disk>>();

function diskNamed(name: string): Disk {
  const known = disks.get(world) ?? new Map<string, Disk>();
  disks.set(world, known);
  if (!known.has(name)) known.set(name, new Disk(name === sharedName ? 's3' : 'directory'));
  return known.get(name)!;
}

export const directoryOf = (host = currentProcess().host) => diskNamed(host);
export const sharedBucket = () => diskNamed(sharedName);
