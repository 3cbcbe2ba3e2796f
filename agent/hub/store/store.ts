import { type StoreHealth, type StoreProblem, storeProblems } from '../../../shared/api/store-health.ts';
import type { BucketSettings } from '../../../shared/api/store-settings.ts';
import { FedError, hasCode, ignoring } from '../../../shared/base/errors.ts';
import { Notifier, outcomeLogger, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import { type Bucket, type BucketFile, checkName, isNamePart } from './bucket.ts';
import { seal, unseal } from './envelope.ts';
import { callTimeoutMs } from './guarded-bucket.ts';
import type { Key, Keyring } from './keyring.ts';
import { MovingBucket } from './moving-bucket.ts';

export interface StoredFile {
  /** `CLUSTERID/KEYID.LABEL`. */
  name: string;
  cluster: string;
  label: string;
  /** Its size in the bucket. */
  bytes: number;
}

export interface StoreLimits {
  /** `--history`. */
  historyMs: number;
  /** `--store-size`. */
  maxBytes: number;
}

/** A fault, and its end, show in health this late if nothing else calls the bucket. */
export const probeIntervalMs = 10_000;
/** Listing everything is costly. Between two such counts, the size follows this replica's own calls. */
export const countIntervalMs = 600_000;
/** A corrupt file is deleted at once, and shows in health for long enough to raise an alert. */
export const corruptShownMs = 1_800_000;
/** A lost key may be restored for this long, before a directory gives up the files that were written under it. */
export const unknownKeptMs = 24 * 3_600_000;
const blockBytes = 4096;

function parseFile({ name, bytes }: BucketFile): { file: StoredFile; keyId: string } | undefined {
  const [, cluster, keyId, label] = /^([^/]+)\/([0-9a-f]{16})\.([^/]+)$/.exec(name) ?? [];
  return cluster && keyId && label ? { file: { name, cluster, label, bytes }, keyId } : undefined;
}

function toFile(name: string, sealed: Buffer): StoredFile {
  const parsed = parseFile({ name, bytes: sealed.length });
  if (!parsed) throw new FedError('BadRequest', `${name} has no label`);
  return parsed.file;
}

/**
 * Encrypted files, by cluster. It holds no index, so its memory does not grow with history. `NotFound` means that a
 * file is gone for good; after any other failure a later call may succeed. Every call has a deadline.
 */
export class Store {
  /** Notified of each file that this replica writes or imports. */
  readonly added = new Notifier<StoredFile>();
  /** Notified when the limits, the bucket or the keys have changed, after which any listing may differ. */
  readonly changes = new Notifier();
  /** Notified of each file that was found corrupt, and deleted. */
  readonly lost = new Notifier<StoredFile>();
  limits: StoreLimits;
  /** Runs around each put, so that retention can make room for the file, or refuse it with `TooLarge`. */
  admit = (_file: StoredFile, put: () => Promise<void>): Promise<void> => put();

  readonly #keyring: Keyring;
  readonly #runtime: Runtime;
  readonly #bucket: MovingBucket;
  readonly #reports = new Map<string, StoreProblem | undefined>();
  #settings: BucketSettings | undefined;
  #isChecked = false;
  /** The check that is running, and the wait after it. */
  #round: Scope | undefined;
  #bytes = 0;
  #unknown: { files: number; bytes: number; keyId: string; since: number } | undefined;
  #corrupt: { name: string; at: number } | undefined;
  #countAt = -Infinity;

  constructor(bucket: Bucket, keyring: Keyring, limits: StoreLimits, runtime: Runtime) {
    this.#bucket = new MovingBucket(bucket, runtime);
    this.#keyring = keyring;
    this.limits = limits;
    this.#runtime = runtime;
    keyring.changes.listen(() => this.#noteChange(), runtime.signal);
  }

  get bucket(): Bucket {
    return this.#bucket;
  }

  /** Whether every replica sees the same files, so that nothing needs mirroring. It can change while the hub runs. */
  get isShared(): boolean {
    return this.#bucket.kind === 's3';
  }

  get health(): StoreHealth {
    const problem = this.#findProblem();
    return {
      kind: this.#bucket.kind,
      ...(this.#settings && { settings: this.#settings }),
      isChecked: this.#isChecked,
      bytes: Math.max(this.#bytes, 0),
      limit: this.limits.maxBytes,
      ...(problem && { problem }),
    };
  }

  /** What a file of this size counts against `--store-size`. A disk gives out whole blocks, and the kubelet counts those. */
  roomFor(bytes: number): number {
    return this.isShared ? bytes : Math.ceil(bytes / blockBytes) * blockBytes;
  }

  /** Shows a problem in `health`, until its source reports none. */
  report(source: string, problem: StoreProblem | undefined): void {
    this.#reports.set(source, problem);
  }

  /** Writes to another bucket from now on. `run` brings the files along, and meanwhile they are read where they are. */
  moveTo(bucket: Bucket, settings?: BucketSettings): void {
    this.#bucket.moveTo(bucket);
    this.#settings = settings;
    this.#isChecked = false;
    this.#unknown = this.#corrupt = undefined;
    this.#noteChange();
  }

  /** A cluster's ID and a label are letters, digits and `_-.`. A label is used once, and has at most 183 of them. */
  async write(
    cluster: string,
    label: string,
    plain: Uint8Array,
    signal = this.#runtime.signal,
  ): Promise<StoredFile> {
    const key = await this.#awaitKey(signal);
    const name = checkName(`${cluster}/${key.id}.${label}`);
    return this.#put(name, seal(key, name, plain), signal);
  }

  /** A torn or corrupt file is deleted, reported in `health`, and `NotFound`. A later format is a `VersionMismatch`. */
  async read({ name }: Pick<StoredFile, 'name'>, signal = this.#runtime.signal): Promise<Buffer> {
    return (await this.#open(name, signal)).plain;
  }

  /** The file as it is stored, for another replica's `import`. It fails as `read` does. */
  async export({ name }: Pick<StoredFile, 'name'>, signal = this.#runtime.signal): Promise<Buffer> {
    return (await this.#open(name, signal)).sealed;
  }

  /** Keeps what another replica has exported, unless it was damaged on the way. */
  async import(name: string, sealed: Buffer, signal = this.#runtime.signal): Promise<StoredFile> {
    if (unseal(await this.#keyOf(checkName(name), signal), name, sealed) === 'corrupt')
      throw new FedError('BadRequest', `the copy of ${name} is corrupt`);
    return this.#put(name, sealed, signal);
  }

  /** A cluster's files under known keys, in the order of their labels. Each call asks the bucket. */
  async list(cluster: string, signal = this.#runtime.signal): Promise<StoredFile[]> {
    const files: StoredFile[] = [];
    for await (const { file, isKnown } of this.#walk(checkName(cluster, isNamePart), signal))
      if (isKnown) files.push(file);
    return files.sort((a, b) => (a.label < b.label ? -1 : Number(a.label > b.label)));
  }

  /** The IDs of the clusters that have files under known keys. This lists the whole bucket, so call it rarely. */
  async clusters(signal = this.#runtime.signal): Promise<string[]> {
    const clusters = new Set<string>();
    let bytes = 0;
    let unknown: { files: number; bytes: number; keyId: string } | undefined;
    for await (const { file, keyId, isKnown } of this.#walk(undefined, signal)) {
      if (isKnown) {
        clusters.add(file.cluster);
        bytes += this.roomFor(file.bytes);
      } else
        unknown = {
          files: (unknown?.files ?? 0) + 1,
          bytes: (unknown?.bytes ?? 0) + this.roomFor(file.bytes),
          keyId,
        };
    }
    const now = this.#runtime.clock.now();
    this.#bytes = bytes;
    this.#unknown = unknown && { ...unknown, since: this.#unknown?.since ?? now };
    return [...clusters].sort();
  }

  async delete(
    { name, bytes }: Pick<StoredFile, 'name' | 'bytes'>,
    signal = this.#runtime.signal,
  ): Promise<void> {
    await this.#keyOf(name, signal);
    await this.#bucket.delete(name, signal);
    this.#bytes -= this.roomFor(bytes);
  }

  /** Brings the next check forward, for when its outcome may have changed. */
  checkNow(): void {
    this.#round?.abort();
  }

  /** Keeps `health` current and finishes moves, until the runtime's signal aborts. */
  async run(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const logOutcome = outcomeLogger(log, 'the store', ({ message }) => message);
    while (!signal.aborted) {
      using round = (this.#round = new Scope(signal));
      try {
        await this.#check(round.signal);
        logOutcome();
      } catch (error) {
        if (round.signal.aborted) continue;
        this.#isChecked = true;
        logOutcome(FedError.from(error));
      }
      await sleep(clock, probeIntervalMs, round.signal);
    }
  }

  async #check(signal: AbortSignal): Promise<void> {
    const { clock } = this.#runtime;
    // A full disk fails the probe, and may need the rest of the check to get room.
    const full = await this.#bucket.current.probe(signal).catch((error: unknown) => {
      if (hasCode(error, 'TooLarge')) return error;
      throw error;
    });
    if (clock.now() >= this.#countAt) {
      await this.clusters(signal);
      // Someone who removes such files wants to see the problem go.
      this.#countAt = clock.now() + (this.#unknown ? countIntervalMs / 10 : countIntervalMs);
    }
    this.#isChecked = true;
    await this.#dropUnknown(full !== undefined, signal);
    const isKnown = (file: BucketFile): boolean => this.#keyring.keys.has(parseFile(file)?.keyId ?? '');
    await this.#bucket.bringFiles(isKnown, (name, sealed) => this.#put(name, sealed, signal, true), signal);
    if (full) throw full;
  }

  /** In a bucket, such files may be another fleet's, and only an admin removes them. */
  async #dropUnknown(isFull: boolean, signal: AbortSignal): Promise<void> {
    if (!this.#unknown || this.isShared) return;
    const { bytes, since } = this.#unknown;
    const hasRoom = !isFull && this.#bytes + bytes <= this.limits.maxBytes;
    if (hasRoom && this.#runtime.clock.now() < since + unknownKeptMs) return;
    for await (const { file, isKnown } of this.#walk(undefined, signal))
      if (!isKnown) await this.#bucket.delete(file.name, signal);
    this.#unknown = undefined;
    this.#runtime.log.warn('deleted the stored files whose key is lost');
  }

  #noteChange(): void {
    this.#countAt = -Infinity;
    this.checkNow();
    this.changes.notify();
  }

  #findProblem(): StoreProblem | undefined {
    const { fault, location } = this.#bucket.current;
    const problems = [...this.#reports.values()];
    if (this.#keyring.fault) problems.push({ reason: 'NoKey', message: this.#keyring.fault });
    if (fault)
      problems.push({ reason: hasCode(fault, 'TooLarge') ? 'Full' : 'Unavailable', message: fault.message });
    if (this.#unknown) {
      const { files, keyId } = this.#unknown;
      const count = files === 1 ? 'a file' : `${files} files`;
      problems.push({
        reason: 'UnknownKey',
        message: `the hub lacks the key ${keyId} for ${count} in ${location}`,
      });
    }
    if (this.#corrupt && this.#runtime.clock.now() < this.#corrupt.at + corruptShownMs)
      problems.push({ reason: 'CorruptFile', message: `${this.#corrupt.name} in ${location} was corrupt` });
    return storeProblems.map((reason) => problems.find((each) => each?.reason === reason)).find(Boolean);
  }

  /** A file that is moved was counted where it lay. */
  async #put(name: string, sealed: Buffer, signal: AbortSignal, isMoved = false): Promise<StoredFile> {
    const file = toFile(name, sealed);
    await this.admit(file, () => this.#bucket.put(name, sealed, signal));
    if (!isMoved) this.#bytes += this.roomFor(file.bytes);
    this.added.notify(file);
    return file;
  }

  async #open(name: string, signal: AbortSignal): Promise<{ plain: Buffer; sealed: Buffer }> {
    const key = await this.#keyOf(name, signal);
    // The first copy may have been damaged on its way, which is no reason to delete the file.
    for (let isSecondRead = false; ; isSecondRead = true) {
      const sealed = await this.#bucket.get(name, signal);
      const plain = unseal(key, name, sealed);
      if (plain === 'laterVersion')
        throw new FedError('VersionMismatch', `${name} was written by a later version of the hub`);
      if (plain !== 'corrupt') return { plain, sealed };
      if (!isSecondRead) continue;
      this.#corrupt = { name, at: this.#runtime.clock.now() };
      this.#runtime.log.warn({ file: name }, 'a stored file is corrupt, and is deleted');
      // Its absence lets a good copy be mirrored back.
      await this.delete({ name, bytes: sealed.length }, signal).catch(ignoring('Unavailable', 'Timeout'));
      this.lost.notify(toFile(name, sealed));
      throw new FedError('NotFound', `${name} is corrupt`);
    }
  }

  async *#walk(
    cluster: string | undefined,
    signal: AbortSignal,
  ): AsyncGenerator<{ file: StoredFile; keyId: string; isKnown: boolean }> {
    await this.#awaitKey(signal);
    for await (const page of this.#bucket.list(cluster, signal)) {
      for (const parsed of page.map(parseFile))
        if (parsed) yield { ...parsed, isKnown: this.#keyring.keys.has(parsed.keyId) };
    }
  }

  async #keyOf(name: string, signal: AbortSignal): Promise<Key> {
    await this.#awaitKey(signal);
    const key = this.#keyring.keys.get(parseFile({ name, bytes: 0 })?.keyId ?? '');
    if (!key) throw new FedError('Unavailable', `this replica lacks the key of ${name}`);
    return key;
  }

  /** Until the keys are loaded, a listing would wrongly be empty. */
  async #awaitKey(signal: AbortSignal): Promise<Key> {
    const keyring = this.#keyring;
    for (;;) {
      if (keyring.current) return keyring.current;
      if (keyring.fault) throw new FedError('Unavailable', keyring.fault);
      using scope = new Scope(signal).setDeadline(
        this.#runtime.clock,
        callTimeoutMs,
        () => 'the store has no key yet',
      );
      await keyring.changes.until(() => keyring.keys.size > 0, scope.signal);
    }
  }
}
