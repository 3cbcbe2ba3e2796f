import { isCloned } from '../../../shared/api/member-cluster.ts';
import type { Remembered } from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { RateLimiter } from '../../../shared/base/limiters.ts';
import type { LoopDelay } from '../../../shared/base/loop-delay.ts';
import { abortable, type Notifier, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { Gap } from '../../../shared/member/changes.ts';
import type { ApiResource, ListRequest } from '../../../shared/member/member.ts';
import { versionLookup } from '../../../shared/member/reader.ts';
import { faultOf } from '../../../shared/tunnel/messages.ts';
import type { ClusterEntry } from '../clusters/index.ts';
import type { Store } from '../store/index.ts';
import type { CacheSync } from './cache-sync.ts';
import { ClusterLog } from './history/index.ts';
import type { ListCache } from './list-cache.ts';
import { Recording } from './recording.ts';
import type { Saves } from './saves.ts';
import { StoredLists } from './stored-lists.ts';

/** A new owner waits this long for the former one to save. */
export const handoverWaitMs = 2000;

/** What the caches of all clusters share. */
export interface CacheContext extends Runtime {
  store: Store;
  lists: ListCache;
  saves: Saves;
  limiter: RateLimiter;
  loop: LoopDelay;
  /** The remembered resources, by the name that their lists have in the store. */
  wanted(): ReadonlyMap<string, Remembered>;
  /** It is false while they are only the defaults of a hub that has no usable settings. */
  isChosen(): boolean;
  /** Notified when they, or the size of the cache, have changed. */
  changes: Notifier;
  /** Resolves once the cluster's former owner, if it still runs, has saved it and its files are here. */
  awaitHandover(entry: ClusterEntry, signal: AbortSignal): Promise<void>;
  fetchFiles(entry: ClusterEntry, signal: AbortSignal): Promise<unknown>;
  saveCatalogue(entry: ClusterEntry): Promise<void>;
}

/** What this replica has of one member's last-known data and history, in memory and in the store. */
export class ClusterCache {
  readonly entry: ClusterEntry;
  readonly context: CacheContext;
  readonly log: ClusterLog;
  readonly stored: StoredLists;
  /** The present term as the owner, or the last one until it has been saved. */
  #recording: Recording | undefined;
  #handedOver: Promise<unknown> | undefined;
  /** Since when this replica has known the cluster to be down, on the monotonic clock. */
  #downSince = Infinity;
  /** The last request for a sign of life, which all kinds of a query share. */
  #ping: { sentAtMs: number; failure: Promise<FedError | undefined> } | undefined;

  constructor(entry: ClusterEntry, context: CacheContext) {
    const { id, health } = entry;
    const { clock, lists } = context;
    const { signal } = entry.life;
    const runtime = { clock, log: context.log, signal };
    this.entry = entry;
    this.context = context;
    this.log = new ClusterLog(context.store, id, runtime);
    this.stored = new StoredLists(
      {
        id,
        cluster: health,
        log: this.log,
        lists,
        awaitFiles: () => this.awaitFiles(),
        confirmedBy: (name) => this.#confirmedBy(name),
      },
      runtime,
    );
    let wanted = context.wanted();
    context.changes.listen(() => {
      const before = wanted;
      wanted = context.wanted();
      for (const name of before.keys()) if (!wanted.has(name)) this.stored.withdraw(name);
      this.#recording?.follow(wanted);
    }, signal);
    this.#onHealth();
    health.changes.listen(() => this.#onHealth(), signal);
    signal.addEventListener('abort', () => {
      this.#recording?.discard();
      this.#dropLists();
    });
  }

  syncOf(name: string): CacheSync | undefined {
    return this.#recording?.syncOf(name);
  }

  /**
   * A watch whose tunnel swallows its bytes looks like a quiet one for some seconds. So the time since a list was last
   * confirmed is a gap, unless the member answers a request that was sent after `toMs`.
   */
  async unconfirmed(name: string, toMs: number, timeoutMs: number): Promise<Gap | undefined> {
    const sync = this.syncOf(name);
    const list = sync?.fault ? undefined : sync?.list;
    // A closed tunnel is in the record already.
    if (!list || list.asOf.wallMs >= toMs || !this.entry.health.links.hasTunnel) return undefined;
    const nowMs = Date.now();
    // A request that seems to lie in the future is from before the clock was set back.
    if (!this.#ping || this.#ping.sentAtMs < toMs || this.#ping.sentAtMs > nowMs)
      this.#ping = { sentAtMs: nowMs, failure: this.#lookUp(list.resource, timeoutMs) };
    const failure = await this.#ping.failure;
    const fromMs = list.asOf.wallMs;
    if (!failure || fromMs >= toMs) return undefined;
    const message = `its watch is silent, and it cannot be reached: ${failure.message}`;
    return { fromMs, toMs, ...faultOf(new FedError('Unobserved', message)) };
  }

  async #lookUp(resource: ApiResource, queryTimeoutMs: number): Promise<FedError | undefined> {
    const { member, health, life } = this.entry;
    // The query must be left the time to read the history.
    const timeoutMs = Math.ceil(Math.min(health.timers.probeTimeoutMs, queryTimeoutMs / 2));
    const lookup: ListRequest = { resource, timeoutMs, detail: 'identity', ...versionLookup() };
    using scope = new Scope(life.signal).setDeadline(this.context.clock, timeoutMs, () => 'no answer');
    try {
      for await (const _ of member.list(lookup, scope.signal));
      return undefined;
    } catch (error) {
      return FedError.from(error);
    }
  }

  /** Follows and records the cluster until the signal aborts. */
  own(signal: AbortSignal): void {
    const { entry, context, stored } = this;
    const { clock, log, lists, saves, limiter, loop } = context;
    // What the last term could not save stays in memory. Anything else may have been overtaken by another owner.
    const former = this.#recording?.close().then((isSaved) => isSaved && this.#dropLists());
    if (!former) this.#dropLists();
    // The files of a former owner that is late are still looked at.
    const handedOver = Promise.allSettled([former, context.awaitHandover(entry, signal)]).then(() =>
      stored.noteNewFiles(),
    );
    const patience = new Scope(signal).setDeadline(clock, handoverWaitMs);
    this.#handedOver = abortable(handedOver, patience.signal)
      .catch(() => {})
      .finally(() => patience.abort());
    this.#recording = new Recording(
      context.wanted(),
      {
        entry,
        recorder: this.log.record(),
        stored,
        lists,
        saves,
        limiter,
        loop,
        isChosen: () => context.isChosen(),
        takeOver: () => this.awaitFiles(),
        saveCatalogue: () => context.saveCatalogue(entry),
        onClosed: () => {
          this.#recording = undefined;
          this.#dropLists();
        },
      },
      { clock, log, signal },
    );
  }

  /** Saves now, and resolves with whether all was written. */
  async save(): Promise<boolean> {
    return this.#recording ? await this.context.saves.nowAndWait(this.#recording) : true;
  }

  /** Resolves once this replica no longer owns the cluster, and has tried to save it. */
  async handOver(signal: AbortSignal): Promise<void> {
    const { health } = this.entry;
    await health.changes.until(() => !health.isOwned, signal);
    await this.save();
  }

  /** Waits briefly for the files that other replicas have, and never fails. */
  async awaitFiles(): Promise<void> {
    await this.#handedOver;
    await this.context.fetchFiles(this.entry, this.entry.life.signal);
  }

  #onHealth(): void {
    const { outage, status } = this.entry.health;
    this.#downSince = outage ? Math.min(this.#downSince, this.context.clock.now()) : Infinity;
    if (isCloned(status)) this.#dropLists();
  }

  #confirmedBy(name: string): number {
    const followedUntil = this.syncOf(name)?.confirmedAt ?? this.#recording?.startedAt;
    return Math.min(this.#downSince, followedUntil ?? Infinity);
  }

  /** Drops the lists that no watch keeps up to date. */
  #dropLists(): void {
    for (const name of this.context.wanted().keys())
      if (!this.syncOf(name)?.isFollowing) this.stored.drop(name);
  }
}
