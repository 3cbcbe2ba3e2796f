import { pino } from 'pino';
import { type Bucket, checkName, Keyring, Store, type StoreLimits } from '../../../agent/hub/store/index.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier, type Runtime, systemClock } from '../../../shared/base/runtime.ts';

/** What a crash leaves of the file that was being written. Only a faulty disk leaves it torn. */
type Remains = 'nothing' | 'torn' | 'whole';

/** A bucket that can crash in the middle of a write, fill up, corrupt a file, stall and be absent. */
export class MemoryBucket implements Bucket {
  readonly location = 'the memory bucket';
  readonly kind: Bucket['kind'];
  readonly files = new Map<string, Buffer>();
  /** A write that would take the files beyond this many bytes fails. */
  capacity = Infinity;
  /** While this is set, every call fails. A crash sets it. */
  isDown = false;

  #crash: { writesLeft: number; remains: Remains } | undefined;
  #isStalled = false;
  readonly #resumed = new Notifier();

  constructor(kind: Bucket['kind'] = 'directory') {
    this.kind = kind;
  }

  get bytes() {
    return [...this.files.values()].reduce((sum, { length }) => sum + length, 0);
  }

  /** Lets `writesLeft` puts and deletes succeed. The next one fails, as does every call until `recover`. */
  crashAfter(writesLeft: number, remains: Remains = 'nothing') {
    this.#crash = { writesLeft, remains };
  }

  /** Every call waits until `recover`. */
  stall() {
    this.#isStalled = true;
  }

  recover() {
    this.#crash = undefined;
    this.isDown = this.#isStalled = false;
    this.#resumed.notify();
  }

  /** Flips a bit of the byte at `offset`, which wraps around. */
  corrupt(name: string, offset = 40) {
    const data = Buffer.from(this.#find(name));
    data[offset % data.length]! ^= 1;
    this.files.set(name, data);
  }

  async put(name: string, data: Uint8Array, signal: AbortSignal) {
    checkName(name);
    await this.#enter(signal);
    if (this.capacity < Infinity && this.bytes + data.length > this.capacity)
      throw new FedError('TooLarge', `${this.location} is full`);
    const remains = this.#countWrite();
    if (remains !== 'nothing')
      this.files.set(name, Buffer.from(remains === 'torn' ? data.subarray(0, data.length >> 1) : data));
    this.#checkUp();
  }

  async get(name: string, signal: AbortSignal) {
    checkName(name);
    await this.#enter(signal);
    return Buffer.from(this.#find(name));
  }

  async *list(folder: string | undefined, signal: AbortSignal) {
    await this.#enter(signal);
    yield [...this.files]
      .filter(([name]) => folder === undefined || name.startsWith(`${folder}/`))
      .map(([name, { length }]) => ({ name, bytes: length }));
  }

  async delete(name: string, signal: AbortSignal) {
    checkName(name);
    await this.#enter(signal);
    if (this.#countWrite() === 'whole') this.files.delete(name);
    this.#checkUp();
  }

  #find(name: string) {
    const data = this.files.get(name);
    if (!data) throw new FedError('NotFound', `${this.location} has no ${name}`);
    return data;
  }

  #countWrite(): Remains {
    this.#checkUp();
    if (!this.#crash || this.#crash.writesLeft-- > 0) return 'whole';
    this.isDown = true;
    return this.#crash.remains;
  }

  async #enter(signal: AbortSignal) {
    await this.#resumed.until(() => !this.#isStalled, signal);
    this.#checkUp();
  }

  #checkUp() {
    if (this.isDown) throw new FedError('Unavailable', `${this.location} is down`);
  }
}

export const testKey = Buffer.alloc(32, 1);

/** A store with a fixed key. A second one over the same bucket is that replica after a restart. */
export function createTestStore(
  bucket: Bucket = new MemoryBucket(),
  runtime: Partial<Runtime> = {},
  limits: Partial<StoreLimits> = {},
  keyring = new Keyring([testKey]),
) {
  return new Store(
    bucket,
    keyring,
    { historyMs: 24 * 3_600_000, maxBytes: 2 ** 30, ...limits },
    { clock: systemClock, log: pino({ enabled: false }), signal: new AbortController().signal, ...runtime },
  );
}
