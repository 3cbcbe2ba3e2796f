/**
 * The last-known cache: what each member last had of the remembered resources. A cluster's owner keeps its lists in
 * sync, and other replicas may hold copies.
 *
 * A cached answer always carries its age, and is refused with `NotRemembered` unless it is what the member would have
 * sent at that time. The cache does not check the user's rights, and may drop any list to stay within `--cache-size`.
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
import { Notifier, type Runtime } from '../../../shared/base/runtime.ts';
import type { ListRequest } from '../../../shared/member/member.ts';
import type { ClusterEntry, ClusterRegistry } from '../clusters/index.ts';
import type { Config } from '../config/index.ts';
import type { Peers } from '../peers/index.ts';
import { ClusterCache } from './cluster-cache.ts';
import { ListCache } from './list-cache.ts';

export { type CachedList, dumpList, restoreList } from './cached-list.ts';
export { parseFieldSelector } from './field-selector.ts';
export { neededUntil } from './history/index.ts';

export class LastKnownCache {
  readonly lists = new ListCache(parseCacheSize(defaultCacheSize));
  /** Notified when `remembered` is replaced. */
  readonly changes = new Notifier();
  remembered: Remembered[] = [];
  /** Waits briefly for a cluster's files to arrive from the other replicas, and says whether all have. */
  fetchFiles = async (_entry: ClusterEntry, _signal: AbortSignal): Promise<boolean> => true;

  readonly #flags: HubSettings;
  readonly #clusters = new WeakMap<ClusterEntry, ClusterCache>();

  /** The hub's own flags win over what `init` stored. An invalid flag throws. */
  constructor(flags: HubSettings) {
    this.#flags = flags;
    this.#configure({});
  }

  /** Gives each cluster a cache, which its owner keeps in sync, and serves the caches to the other replicas. */
  attach(registry: ClusterRegistry, peers: Peers, limiter: RateLimiter, runtime: Runtime): void {
    registry.onAdded((entry, signal) =>
      this.#clusters.set(entry, new ClusterCache(entry.health, this, { ...runtime, signal })),
    );
    registry.onOwned((entry, signal) => this.of(entry).sync(entry.member, limiter, { ...runtime, signal }));
    peers.provide('recall', ({ cluster = '', input }, signal) => {
      const entry = registry.entries.get(cluster);
      if (!entry) throw new FedError('NotRemembered', 'no replica has a copy');
      return this.of(entry).listCached(input as ListRequest, signal);
    });
  }

  of(entry: ClusterEntry): ClusterCache {
    const cache = this.#clusters.get(entry);
    if (!cache) throw new FedError('Internal', `${entry.name} was added before the cache was attached`);
    return cache;
  }

  watchSettings(settings: Config, { log, signal }: Runtime): void {
    settings.changes.listen(() => {
      try {
        this.#configure(settings.current);
      } catch (error) {
        log.error(`the stored settings are ignored: ${FedError.from(error).message}`);
      }
    }, signal);
  }

  #configure({ remember, cacheSize }: HubSettings): void {
    const remembered = parseRemember(this.#flags.remember || remember || defaultRemember);
    const maxBytes = parseCacheSize(this.#flags.cacheSize || cacheSize || defaultCacheSize);
    if (maxBytes === this.lists.maxBytes && JSON.stringify(remembered) === JSON.stringify(this.remembered))
      return;
    this.lists.resize(maxBytes);
    this.remembered = remembered;
    this.changes.notify();
  }
}
