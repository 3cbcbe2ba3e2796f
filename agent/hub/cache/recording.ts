import { isCloned } from '../../../shared/api/member-cluster.ts';
import type { Remembered } from '../../../shared/api/settings.ts';
import type { FedError } from '../../../shared/base/errors.ts';
import type { RateLimiter } from '../../../shared/base/limiters.ts';
import type { LoopDelay } from '../../../shared/base/loop-delay.ts';
import { backoffMs } from '../../../shared/base/retry.ts';
import { abortable, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { ClusterEntry } from '../clusters/index.ts';
import { CacheSync } from './cache-sync.ts';
import type { Recorder } from './history/index.ts';
import type { ListCache } from './list-cache.ts';
import type { Saves } from './saves.ts';
import type { StoredLists } from './stored-lists.ts';

/** A live cluster is listed if its stored lists take longer than this to load. */
export const loadWaitMs = 3000;
/** A load keeps its slot for no longer than this, or a slow bucket would hold up every cluster behind it. */
const loadSlotMs = 250;
/** The lists of a cluster mostly end within this time of each other, and are then saved together. */
export const afterListMs = 1000;
/** The time between saves is this many rounds of the watches, which is four minutes at the default interval. */
const roundsPerSave = 8;
export const maxSaveEveryMs = 300_000;
/** A former owner tries for this long to save a cluster that is up. It outlasts a drain. */
const lastSaveMs = 60_000;

export interface RecordingParts {
  entry: ClusterEntry;
  recorder: Recorder;
  stored: StoredLists;
  lists: ListCache;
  saves: Saves;
  limiter: RateLimiter;
  loop: LoopDelay;
  /** Whether the stored lists that are not wanted may be voided. */
  isChosen(): boolean;
  /** Resolves, soon and without fail, once the former owner has saved and its files are here. */
  takeOver(): Promise<unknown>;
  saveCatalogue(): Promise<void>;
  /** Called when the term has been saved or given up, unless `close` has ended it. */
  onClosed(): void;
}

/** One term as a cluster's owner: it loads the stored lists, keeps them in sync, and has them saved. */
export class Recording {
  readonly startedAt: number;
  readonly #parts: RecordingParts;
  readonly #runtime: Runtime;
  readonly #syncs = new Map<string, CacheSync>();
  readonly #loaded: Promise<unknown>;
  #wanted: ReadonlyMap<string, Remembered>;
  #outage: FedError | undefined;
  #isCloned = false;
  #endedAt: number | undefined;
  #isClosed = false;

  /** The term ends when the runtime's signal aborts. */
  constructor(wanted: ReadonlyMap<string, Remembered>, parts: RecordingParts, runtime: Runtime) {
    this.#parts = parts;
    this.#runtime = runtime;
    this.#wanted = wanted;
    this.startedAt = runtime.clock.now();
    this.#loaded = this.#load();
    this.follow(wanted);
    this.#onHealth();
    parts.entry.health.changes.listen(() => this.#onHealth(), runtime.signal);
    parts.loop.overloads.listen(() => this.#syncs.forEach((sync) => sync.checkPause()), runtime.signal);
    this.#saveEvery(1);
    runtime.signal.addEventListener('abort', () => this.#end());
  }

  syncOf(name: string): CacheSync | undefined {
    return this.#syncs.get(name);
  }

  /** Follows these lists and no others. One that is not being followed starts anew, as there may now be room for it. */
  follow(wanted: ReadonlyMap<string, Remembered>): void {
    const { entry, recorder, stored, lists, saves, limiter, loop } = this.#parts;
    if (this.#runtime.signal.aborted) return;
    const isFewer = [...this.#wanted.keys()].some((name) => !wanted.has(name));
    this.#wanted = wanted;
    for (const [name, sync] of this.#syncs) if (!wanted.has(name) || !sync.isFollowing) this.#stop(name);
    if (this.#parts.isChosen()) recorder.keepOnly([...wanted.keys()]);
    if (isFewer) saves.now(this);
    for (const [name, remembered] of wanted) {
      if (this.#syncs.has(name)) continue;
      const sync = new CacheSync(
        remembered,
        { entry, name, lists, limiter, loop, stored, recorder, loaded: this.#loaded, onNews: this.#onNews },
        this.#runtime,
      );
      this.#syncs.set(name, sync);
    }
  }

  /** Resolves with whether all was written. After the term, the save that succeeds is the last. */
  async save(isExact: boolean): Promise<boolean> {
    const { entry, recorder } = this.#parts;
    if (this.#isClosed) return true;
    const endedAt = this.#endedAt;
    const isSaved = await this.#withCatalogue(recorder.save({ isExact: isExact || endedAt !== undefined }));
    if (endedAt === undefined) return isSaved;
    // The rows of a cluster that is down cannot be fetched again, so they are never given up.
    const isOverdue = !entry.health.outage && this.#runtime.clock.now() - endedAt >= lastSaveMs;
    if (isSaved || isOverdue) this.discard();
    return isSaved;
  }

  /** Tries one last save, and resolves with whether it succeeded. */
  async close(): Promise<boolean> {
    if (this.#isClosed) return true;
    this.#isClosed = true;
    return await this.#parts.recorder.close();
  }

  discard(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#parts.recorder.discard();
    this.#parts.onClosed();
  }

  #end(): void {
    this.#endedAt = this.#runtime.clock.now();
    for (const sync of this.#syncs.values()) sync.noteEnd();
    this.#syncs.clear();
    this.#parts.saves.now(this);
  }

  async #withCatalogue(lists: Promise<boolean>): Promise<boolean> {
    const [isSaved, catalogue] = await Promise.allSettled([lists, this.#parts.saveCatalogue()]);
    return isSaved.status === 'fulfilled' && isSaved.value && catalogue.status === 'fulfilled';
  }

  /** Clusters that are down do not queue behind the lists of the others. */
  async #load(): Promise<void> {
    const { entry, stored, saves, limiter } = this.#parts;
    const { clock, signal } = this.#runtime;
    await this.#parts.takeOver();
    using slot = await (entry.health.outage ? saves.urgent : limiter).acquire(clock, signal);
    if (signal.aborted) return;
    using scope = new Scope(signal).setDeadline(clock, loadWaitMs);
    const cancel = clock.after(loadSlotMs, () => slot[Symbol.dispose]());
    const loads = [...this.#wanted.keys()].flatMap((name) =>
      stored.get(name) ? [] : stored.load(name).result,
    );
    // A list that cannot be loaded is listed, and the store's health tells of the fault.
    await abortable(Promise.allSettled(loads), scope.signal).catch(() => {});
    cancel();
  }

  readonly #onNews = (news: 'listed' | 'withdrawn'): void => {
    const { saves } = this.#parts;
    if (news === 'listed') saves.after(this, afterListMs);
    else saves.now(this);
  };

  #onHealth(): void {
    const { entry, recorder, stored, saves } = this.#parts;
    const { outage, status, links } = entry.health;
    const [wasCloned, before] = [this.#isCloned, this.#outage];
    [this.#isCloned, this.#outage] = [isCloned(status), outage];
    // Any row of a cloned cluster may have come from the clone, and a watch that resumed would put its list back.
    if (this.#isCloned && !wasCloned) {
      for (const name of this.#wanted.keys()) {
        this.#stop(name);
        stored.withdraw(name);
      }
      recorder.withdraw();
      this.follow(this.#wanted);
    }
    if (!links.hasTunnel) for (const sync of this.#syncs.values()) sync.noteNoTunnel();
    if (!outage || outage.code === before?.code) return;
    for (const sync of this.#syncs.values()) sync.noteOutage(outage);
    saves.now(this);
  }

  #stop(name: string): void {
    this.#syncs.get(name)?.[Symbol.dispose]();
    this.#syncs.delete(name);
  }

  /** The first wait is anywhere in the period, which spreads the saves of clusters that were taken together. */
  #saveEvery(jitter: number): void {
    const { entry, saves } = this.#parts;
    const { clock, signal } = this.#runtime;
    const maxMs = Math.min(roundsPerSave * entry.health.timers.watchRoundMs, maxSaveEveryMs);
    const cancel = clock.after(backoffMs({ initialMs: maxMs, maxMs, jitter }, 0), () => {
      signal.removeEventListener('abort', cancel);
      saves.after(this, 0);
      this.#saveEvery(0.1);
    });
    signal.addEventListener('abort', cancel);
  }
}
