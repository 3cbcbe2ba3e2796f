/**
 * The last-known cache: what each member last had of the remembered resources, and their history. A cluster's owner keeps
 * its lists in sync, and saves them to the store. Any replica that has the files can answer from them.
 *
 * A cached answer always carries its age, and is refused with `NotRemembered` unless it is what the member would have
 * sent at that time. The cache does not check the user's rights, and may drop any list from memory to stay within
 * `--cache-size`. What was seen since the last save is lost with the process.
 */
import {
  defaultCacheSize,
  defaultRemember,
  type HubSettings,
  parseCacheSize,
  parseRemember,
  type Remembered,
} from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { RateLimiter } from '../../../shared/base/limiters.ts';
import type { LoopDelay } from '../../../shared/base/loop-delay.ts';
import { abortable, Notifier, type Runtime } from '../../../shared/base/runtime.ts';
import type { Period } from '../../../shared/member/changes.ts';
import type { ChangesRequest, ListRequest } from '../../../shared/member/member.ts';
import type { ClusterEntry, ClusterRegistry } from '../clusters/index.ts';
import type { Config } from '../config/index.ts';
import { firstRecord, type Peers } from '../peers/index.ts';
import type { Store, StoredFile } from '../store/index.ts';
import { type CacheContext, ClusterCache } from './cluster-cache.ts';
import { neededUntil as historyNeededUntil } from './history/index.ts';
import { ListCache } from './list-cache.ts';
import { listCached, listChanges, listPast } from './reads.ts';
import { Saves } from './saves.ts';
import { parseCatalogueLabel, sortCatalogues, StoredCatalogues } from './stored-catalogues.ts';

export { parseFieldSelector } from './field-selector.ts';
export { precedenceOf } from './history/index.ts';

interface Parts {
  registry: ClusterRegistry;
  peers: Peers;
  store: Store;
  limiter: RateLimiter;
  loop: LoopDelay;
}

/** For each of one cluster's files, the latest moment for which it is needed. */
export function neededUntil<File extends { label: string }>(files: readonly File[]): Map<File, number> {
  const needs = historyNeededUntil(files);
  for (const [index, { file }] of sortCatalogues(files).entries())
    needs.set(file, index === 0 ? Infinity : -Infinity);
  return needs;
}

export class LastKnownCache {
  readonly lists = new ListCache(parseCacheSize(defaultCacheSize));
  /** Notified when `remembered` is replaced. */
  readonly changes = new Notifier();
  remembered: Remembered[] = [];
  /**
   * Waits briefly for a cluster's files to arrive from the other replicas, and says whether all have. With
   * `asksAgain` it does not rely on what they had before.
   */
  fetchFiles = async (_entry: ClusterEntry, _signal: AbortSignal, _asksAgain?: boolean): Promise<boolean> =>
    true;

  readonly #flags: HubSettings;
  /** By the cluster's ID. */
  readonly #clusters = new Map<string, ClusterCache>();
  #wanted = new Map<string, Remembered>();
  #isChosen = false;
  #catalogues: StoredCatalogues | undefined;

  /** The hub's own flags win over what `init` stored. An invalid flag throws. */
  constructor(flags: HubSettings) {
    this.#flags = flags;
    this.#configure({}, Boolean(flags.remember));
  }

  /** Gives each cluster a cache, which its owner keeps in sync, and serves the caches to the other replicas. */
  attach({ registry, peers, store, limiter, loop }: Parts, runtime: Runtime): void {
    const clusters = this.#clusters;
    const entries = new Map<string, ClusterEntry>();
    const catalogues = (this.#catalogues = new StoredCatalogues(store, entries, peers.membership, runtime));
    const context: CacheContext = {
      ...runtime,
      store,
      limiter,
      loop,
      lists: this.lists,
      changes: this.changes,
      saves: new Saves(limiter, runtime),
      wanted: () => this.#wanted,
      isChosen: () => this.#isChosen,
      awaitHandover: (entry, signal) => this.#awaitHandover(peers, entry, signal),
      fetchFiles: (entry, signal) => this.fetchFiles(entry, signal),
      saveCatalogue: (entry) => catalogues.save(entry),
    };
    registry.onAdded((entry, signal) => {
      entries.set(entry.id, entry);
      clusters.set(entry.id, new ClusterCache(entry, context));
      signal.addEventListener('abort', () => [entries, clusters].forEach((all) => all.delete(entry.id)));
      catalogues.restore(entry);
    });
    registry.onOwned((entry, signal) => {
      catalogues.doubt(entry);
      clusters.get(entry.id)?.own(signal);
    });
    const onAdded = ({ cluster, label }: StoredFile): unknown =>
      parseCatalogueLabel(label) ?? clusters.get(cluster)?.stored.noteNewFiles();
    store.added.listen(onAdded, runtime.signal);
    store.changes.listen(() => clusters.forEach(({ stored }) => stored.noteNewFiles()), runtime.signal);

    function cacheOf(name = ''): ClusterCache {
      const cache = clusters.get(registry.entries.get(name)?.id ?? '');
      if (!cache) throw new FedError('NotRemembered', 'the hub replica that is asked does not know it');
      return cache;
    }
    peers.provide('recall', ({ cluster, input }, signal) =>
      listCached(cacheOf(cluster), input as ListRequest, signal),
    );
    peers.provide('past', ({ cluster, input }, signal) => {
      const { request, atMs } = input as { request: ListRequest; atMs: number };
      return listPast(cacheOf(cluster), request, atMs, signal);
    });
    peers.provide('changes', ({ cluster, input }, signal) => {
      const { request, period } = input as { request: ChangesRequest; period: Period };
      return listChanges(cacheOf(cluster), request, period, signal);
    });
    peers.provide('handover', async function* ({ cluster }, signal) {
      await cacheOf(cluster).handOver(signal);
      yield { type: 'saved' };
    });
  }

  /** Saves every cluster that this replica owns or has just given up, and resolves with whether all was written. */
  async save(): Promise<boolean> {
    const results = await Promise.all([...this.#clusters.values()].map((cache) => cache.save()));
    return results.every(Boolean);
  }

  /** Holds up the first queries after a start, briefly, until names resolve in the clusters that are down. */
  async awaitCatalogues(signal: AbortSignal): Promise<void> {
    const restored = this.#catalogues?.restored;
    if (restored) await abortable(restored, signal);
  }

  watchSettings(settings: Config, { log, signal }: Runtime): void {
    settings.changes.listen(() => {
      if (settings.isAbsent) return;
      try {
        this.#configure(settings.current, true);
      } catch (error) {
        log.error(`the stored settings are ignored: ${FedError.from(error).message}`);
      }
    }, signal);
  }

  /** The stored status still names the former owner. */
  async #awaitHandover(peers: Peers, entry: ClusterEntry, signal: AbortSignal): Promise<void> {
    const link = peers.links.find(({ replica }) => replica.name === entry.object.status?.owner);
    if (!link?.isCurrent) return;
    await firstRecord(link.call({ service: 'handover', cluster: entry.name }, signal));
    await this.fetchFiles(entry, signal, true);
  }

  #configure({ remember, cacheSize }: HubSettings, isChosen: boolean): void {
    const remembered = parseRemember(this.#flags.remember || remember || defaultRemember);
    const maxBytes = parseCacheSize(this.#flags.cacheSize || cacheSize || defaultCacheSize);
    const isSame =
      maxBytes === this.lists.maxBytes && JSON.stringify(remembered) === JSON.stringify(this.remembered);
    if (isSame && isChosen === this.#isChosen) return;
    this.#isChosen = isChosen;
    this.lists.resize(maxBytes);
    this.remembered = remembered;
    this.#wanted = new Map(remembered.map((entry) => [listName(entry), entry]));
    this.changes.notify();
  }
}

/** A list's name in the store is its entry in `--remember`. */
function listName({ resource, fieldSelector }: Remembered): string {
  return fieldSelector === undefined ? resource : `${resource}:${fieldSelector}`;
}
