/**
 * Keeps this replica's files within `--history` and `--store-size`. In a bucket those are the files of the clusters that
 * it owns. Every write asks for its room first, so the size holds at all times.
 *
 * Room comes from superseded and expired files, then from the oldest history, and then from the last states of clusters
 * that matter less than the writer's. It keeps a few numbers for each cluster, and lists a cluster's files to delete any.
 */
import { once } from 'node:events';
import pLimit from 'p-limit';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { KeyedMutex } from '../../../../shared/base/keyed-mutex.ts';
import type { Backoff } from '../../../../shared/base/retry.ts';
import { outcomeLogger, Scope } from '../../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../../shared/base/work-queue.ts';
import type { StoredFile } from '../../store/index.ts';
import type { FilesContext } from './context.ts';
import { asLastState, expiredUntilMs, isLastState, type RankedFile, rankFiles } from './ranks.ts';

/** Above the first share of the size, history is deleted down to the second, so that a write seldom has to wait. */
const [highWater, lowWater] = [0.95, 0.9];
/** A sweep lists all of a cluster's files, so one that has many is swept less often. */
const sweepSpacing = { perFileMs: 4000, minMs: 10_000, maxMs: 1_800_000 };
/** This is longer than the time between two saves, so a store that stays too small is reported without a break. */
export const fullShownMs = 600_000;
const workers = 4;
export const storeBackoff: Backoff = { initialMs: 1000, maxMs: 30_000 };

/** A last state makes way only for that of a cluster with a higher priority. */
const priorities = { none: 0, unknown: 1, live: 2, dark: 3, all: 4 };

/** What may be deleted: history that is needed until before a time, and last states below a priority. */
interface Expendable {
  beforeMs: number;
  below: number;
}

interface Usage {
  bytes: number;
  historyBytes: number;
  /** The earliest `neededUntil` of its history. */
  oldestMs: number;
  files: number;
  /** Whether a file was added since the listing, which may have made others history. `bytes` includes it. */
  isStale: boolean;
}

const unused: Usage = { bytes: 0, historyBytes: 0, oldestMs: Infinity, files: 0, isStale: false };

export class Retention {
  readonly #context: FilesContext;
  readonly #usages = new Map<string, Usage>();
  /** The time up to which each cluster's history was given up for room, and so must not be mirrored back. */
  readonly #evictedUntil = new Map<string, number>();
  /** The files that arrive while their cluster is being pruned. */
  readonly #arrivals = new Map<string, StoredFile[]>();
  /** The sizes of the files that are being written, by name. */
  readonly #reserved = new Map<string, number>();
  /** While a cluster's files are being fetched, for how long each will be needed once all are here. */
  readonly #expected = new Map<string, Map<string, number>>();
  readonly #pruning = new KeyedMutex();
  readonly #evicting = pLimit(1);
  readonly #sweeps: WorkQueue;
  readonly #trims: WorkQueue<void>;
  /** Ends when the files that were there at the start have been counted, or cannot be. */
  readonly #firstSurvey: Scope;
  #bytes = 0;
  #full: Scope | undefined;

  constructor(context: FilesContext) {
    const { store, registry, log, signal } = context;
    this.#context = context;
    this.#firstSurvey = new Scope(signal);
    const logOutcome = outcomeLogger(log, 'deleting old files from the store');
    const options = {
      ...context,
      workers,
      backoff: storeBackoff,
      onError: (error: FedError) => logOutcome(error),
    };
    this.#sweeps = new WorkQueue((id) => this.#sweep(id).then(() => logOutcome()), options);
    this.#trims = new WorkQueue<void>(() => this.#trim(), options);
    store.admit = async (file, put) => {
      const putAndCount = async (): Promise<void> => {
        await put();
        this.#count(file);
      };
      // The mirror has a file admitted before it fetches it.
      await (this.#reserved.has(file.name) ? putAndCount() : this.admit(asLastState(file), putAndCount));
    };
    store.changes.listen(() => {
      this.#evictedUntil.clear();
      this.#full?.abort();
    }, signal);
    registry.onOwned(({ id }, owned) => {
      const sweep = (): unknown => store.isShared && this.#sweeps.add(id);
      owned.addEventListener('abort', sweep);
      sweep();
    });
  }

  /** Counts and sweeps all the files, and returns the IDs of the clusters that have any. */
  async survey(): Promise<string[]> {
    try {
      const ids = await this.#context.store.clusters();
      await Promise.all(
        [...new Set([...ids, ...this.#usages.keys()])].map((id) => this.#sweeps.addAndWait(id)),
      );
      return ids;
    } finally {
      this.#firstSurvey.abort();
    }
  }

  /** Whether a file that another replica has would be kept here. */
  wants({ cluster, neededUntil }: RankedFile): boolean {
    const evictedUntilMs = this.#evictedUntil.get(cluster) ?? -Infinity;
    return neededUntil > Math.max(expiredUntilMs(this.#context.store), evictedUntilMs);
  }

  /** A file can seem useless until the others have arrived, so meanwhile none is ranked lower than it is here. */
  expect(id: string, files: RankedFile[]): Disposable {
    this.#expected.set(id, new Map(files.map(({ name, neededUntil }) => [name, neededUntil])));
    return { [Symbol.dispose]: () => void this.#expected.delete(id) };
  }

  /** Makes room for the file, and calls `put`, again if the disk turns out to be full. `TooLarge` means no room. */
  async admit(file: RankedFile, put: () => Promise<unknown>): Promise<void> {
    const below = isLastState(file) ? this.#priorityOf(file.cluster) : priorities.none;
    const expendable = { beforeMs: file.neededUntil, below };
    try {
      await this.#reserve(file, expendable);
      for (;;) {
        try {
          await put();
          return;
        } catch (error) {
          if (!hasCode(error, 'TooLarge')) throw error;
          const before = this.#bytes;
          await this.#free(() => this.#bytes <= before - this.#sizeOf([file]), expendable);
          if (this.#bytes >= before) throw error;
        }
      }
    } catch (error) {
      if (hasCode(error, 'TooLarge') && !isLastState(file)) this.#giveUp(file);
      // A write that timed out may have left its file.
      else if (hasCode(error, 'Timeout')) this.#sweeps.addAfter(file.cluster, sweepSpacing.minMs);
      throw error;
    } finally {
      this.#reserved.delete(file.name);
    }
  }

  /** Deletes those of a cluster's files that are no longer needed, and those that `choose` picks, which come oldest first. */
  prune(id: string, choose: (files: RankedFile[]) => StoredFile[] = () => []): Promise<void> {
    const { store } = this.#context;
    return this.#pruning.run(id, async () => {
      const arrivals: StoredFile[] = [];
      this.#arrivals.set(id, arrivals);
      try {
        const listed = rankFiles(await store.list(id), this.#expected.get(id));
        const expiredMs = expiredUntilMs(store);
        const needed = listed.filter(({ neededUntil }) => neededUntil > expiredMs);
        const chosen = new Set(choose(needed).map(({ name }) => name));
        const kept = new Set(needed.filter(({ name }) => !chosen.has(name)));
        for (const file of listed) if (!kept.has(file)) await store.delete(file);
        const late = arrivals.filter(({ name }) => !listed.some((file) => file.name === name));
        this.#summarize(id, [...kept], late);
      } finally {
        this.#arrivals.delete(id);
      }
    });
  }

  async #sweep(id: string): Promise<void> {
    if (this.#answersFor(id)) await this.prune(id);
    else this.#setUsage(id, unused);
    this.#trimIfDue();
  }

  #summarize(id: string, kept: RankedFile[], late: StoredFile[]): void {
    const history = kept.filter((file) => !isLastState(file));
    const usage = {
      bytes: this.#sizeOf(kept) + this.#sizeOf(late),
      historyBytes: this.#sizeOf(history),
      oldestMs: history[0]?.neededUntil ?? Infinity,
      files: kept.length + late.length,
      isStale: late.length > 0,
    };
    this.#setUsage(id, this.#answersFor(id) ? usage : unused);
    if (usage.files === 0) this.#evictedUntil.delete(id);
    if (history.length > 0) this.#sweepAfter(id, usage.oldestMs - expiredUntilMs(this.#context.store));
  }

  #count(file: StoredFile): void {
    const { cluster: id } = file;
    this.#reserved.delete(file.name);
    if (!this.#answersFor(id)) return;
    this.#arrivals.get(id)?.push(file);
    const usage = this.#usages.get(id) ?? unused;
    const bytes = usage.bytes + this.#sizeOf([file]);
    this.#setUsage(id, { ...usage, bytes, files: usage.files + 1, isStale: true });
    this.#sweepAfter(id, 0);
    this.#trimIfDue();
  }

  #trimIfDue(): void {
    if (this.#bytes > highWater * this.#context.store.limits.maxBytes) this.#trims.add();
  }

  #setUsage(id: string, usage: Usage): void {
    this.#bytes += usage.bytes - (this.#usages.get(id)?.bytes ?? 0);
    if (usage.files > 0) this.#usages.set(id, usage);
    else this.#usages.delete(id);
  }

  #sweepAfter(id: string, ms: number): void {
    const { perFileMs, minMs, maxMs } = sweepSpacing;
    const spacingMs = Math.min(Math.max((this.#usages.get(id)?.files ?? 0) * perFileMs, minMs), maxMs);
    // A timer cannot wait for more than 24 days, and `--history` may be longer.
    this.#sweeps.addAfter(id, Math.min(Math.max(ms, spacingMs), 48 * maxMs));
  }

  async #trim(): Promise<void> {
    const isBelow = (share: number) => () => this.#bytes <= share * this.#context.store.limits.maxBytes;
    if (isBelow(highWater)()) return;
    await this.#free(isBelow(lowWater), { beforeMs: Infinity, below: priorities.none });
    // Last states are over the size only if it was lowered, or if this replica has taken over clusters in a bucket.
    await this.#free(isBelow(1), { beforeMs: Infinity, below: priorities.all });
  }

  async #reserve(file: RankedFile, expendable: Expendable): Promise<void> {
    const { store } = this.#context;
    const size = this.#sizeOf([file]);
    const fits = (): boolean =>
      [...this.#reserved.values()].reduce((sum, bytes) => sum + bytes, this.#bytes + size) <=
      store.limits.maxBytes;
    // A bucket takes long to list, and has no volume to overflow.
    if (!store.isShared && !this.#firstSurvey.signal.aborted) await once(this.#firstSurvey.signal, 'abort');
    if (!fits()) await this.#refresh(fits);
    if (!fits()) {
      const replaced = expendable.below === priorities.live ? await this.#replacedBy(file) : [];
      let keptBytes = -this.#sizeOf(replaced);
      for (const [id, { bytes, historyBytes }] of this.#usages)
        if (this.#priorityOf(id) >= expendable.below) keptBytes += bytes - historyBytes;
      // Nothing is deleted for a file that would not fit even then.
      if (keptBytes + size <= store.limits.maxBytes) {
        // Another write may take the room that was made, so the last check and the reservation are in one turn.
        while (!fits() && (await this.#evict(fits, expendable)));
        if (!fits() && replaced.length > 0) await this.prune(file.cluster, () => replaced);
      }
    }
    if (fits()) return void this.#reserved.set(file.name, size);
    if (isLastState(file)) this.#reportFull(file.cluster);
    throw new FedError('TooLarge', 'there is no room within --store-size');
  }

  /** The files that this one would take out of the last state. Were they to stay until then, a full store could never be updated. */
  async #replacedBy(file: StoredFile): Promise<StoredFile[]> {
    const files = rankFiles(await this.#context.store.list(file.cluster)).filter(isLastState);
    return rankFiles([...files, file]).filter((each) => !isLastState(each) && each.name !== file.name);
  }

  /** Sweeps the clusters that have new files, which may supersede others. */
  async #refresh(isEnough: () => boolean): Promise<void> {
    const stale = [...this.#usages].filter(([, { isStale }]) => isStale);
    await pLimit(workers).map(stale, async ([id]) => {
      if (!isEnough() && this.#usages.get(id)?.isStale) await this.prune(id);
    });
  }

  async #free(isEnough: () => boolean, expendable: Expendable): Promise<void> {
    await this.#refresh(isEnough);
    while (!isEnough() && (await this.#evict(isEnough, expendable)));
  }

  /** Takes one step toward enough room, and resolves with false if there is none left to take. */
  #evict(isEnough: () => boolean, { beforeMs, below }: Expendable): Promise<boolean> {
    const tryHistory = async (): Promise<boolean> => isEnough() || (await this.#evictHistory(beforeMs));
    return this.#evicting(async () => {
      if (await tryHistory()) return true;
      await this.#refresh(isEnough);
      return (await tryHistory()) || (await this.#evictLastState(below));
    });
  }

  /** Deletes some of the oldest history. A cluster with less than half of the average is spared, so a noisy one pays first. */
  async #evictHistory(beforeMs: number): Promise<boolean> {
    const having = [...this.#usages].filter(([, { historyBytes }]) => historyBytes > 0);
    const sparedBytes = having.reduce((sum, [, usage]) => sum + usage.historyBytes, 0) / having.length / 2;
    let [victim, oldestMs] = ['', beforeMs];
    for (const [id, usage] of having)
      if (usage.historyBytes >= sparedBytes && usage.oldestMs < oldestMs)
        [victim, oldestMs] = [id, usage.oldestMs];
    if (!victim) return false;
    // One listing serves for all the files of about that age, up to a hundredth of the size.
    const untilMs = oldestMs + Math.max(Date.now() - oldestMs, 0) / 10;
    await this.prune(victim, (files) => {
      const chosen: RankedFile[] = [];
      let leftBytes = this.#context.store.limits.maxBytes / 100;
      for (const file of files) {
        if (file.neededUntil > untilMs || file.neededUntil >= beforeMs) break;
        if (leftBytes <= 0 && file.neededUntil !== chosen.at(-1)?.neededUntil) break;
        leftBytes -= this.#sizeOf([file]);
        chosen.push(file);
        this.#giveUp(file);
      }
      return chosen;
    });
    return true;
  }

  /** Among clusters of one priority the largest goes, so that the fewest lose anything. */
  async #evictLastState(below: number): Promise<boolean> {
    let victim = { id: '', priority: below, bytes: Infinity };
    for (const [id, { bytes }] of this.#usages) {
      const priority = this.#priorityOf(id);
      if (priority < victim.priority || (priority === victim.priority && bytes > victim.bytes))
        victim = { id, priority, bytes };
    }
    if (!victim.id) return false;
    let evicted: StoredFile[] = [];
    await this.prune(victim.id, (files) => (evicted = files));
    if (victim.priority > priorities.unknown) this.#reportFull(victim.id);
    for (const file of evicted) this.#context.store.lost.notify(file);
    return true;
  }

  #giveUp({ cluster, neededUntil }: RankedFile): void {
    this.#evictedUntil.set(cluster, Math.max(this.#evictedUntil.get(cluster) ?? -Infinity, neededUntil));
  }

  /** Everyone who may see the replicas reads the problem, so only the log names the cluster. */
  #reportFull(id: string): void {
    const { store, entries, clock, log, signal } = this.#context;
    const message = "there is no room for some clusters' last state";
    if (!this.#full || this.#full.signal.aborted) {
      log.warn({ cluster: entries.get(id)?.name }, `the store is full: ${message}`);
      store.report('retention', { reason: 'Full', message });
      this.#full = new Scope(signal);
      this.#full.signal.addEventListener('abort', () => store.report('retention', undefined));
    }
    this.#full.setDeadline(clock, fullShownMs);
  }

  #answersFor(id: string): boolean {
    const { store, entries } = this.#context;
    return !store.isShared || entries.get(id)?.health.isOwned === true;
  }

  #priorityOf(id: string): number {
    const entry = this.#context.entries.get(id);
    if (!entry) return priorities.unknown;
    return entry.health.outage ? priorities.dark : priorities.live;
  }

  #sizeOf(files: StoredFile[]): number {
    return files.reduce((sum, { bytes }) => sum + this.#context.store.roomFor(bytes), 0);
  }
}
