import {
  defaultCacheSize,
  defaultRemember,
  type HubSettings,
  parseCacheSize,
  parseRemember,
  type Remembered,
} from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier, type Runtime } from '../../../shared/base/runtime.ts';
import type { RateLimiter } from '../../../shared/base/work-queue.ts';
import type { ListRequest } from '../../../shared/member/member.ts';
import type { ClusterEntry } from '../clusters/entry.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import type { Settings } from '../config/index.ts';
import type { Peers } from '../peers/peers.ts';
import { ClusterCache } from './cluster-cache.ts';
import { ListCache } from './list-cache.ts';

/** The last-known data of the whole fleet, and which resources it is to hold. */
export class LastKnownCache {
  readonly shelf = new ListCache(parseCacheSize(defaultCacheSize));
  /** Notified when `remembered` is replaced. */
  readonly changes = new Notifier();
  remembered: Remembered[] = [];

  readonly #flags: HubSettings;
  readonly #clusters = new WeakMap<ClusterEntry, ClusterCache>();

  /** The hub's own flags win over what `init` stored. A bad one throws. */
  constructor(flags: HubSettings) {
    this.#flags = flags;
    this.#configure({});
  }

  /** Gives each cluster a cache, which its owner keeps in sync, and serves the caches to the other replicas. */
  attach(registry: ClusterRegistry, peers: Peers, limiter: RateLimiter, runtime: Runtime): void {
    registry.onAdded((entry, signal) =>
      this.#clusters.set(entry, new ClusterCache(entry.health, this, { ...runtime, signal })),
    );
    registry.onOwned((entry, signal) =>
      this.of(entry).follow(entry.tunnels, limiter, { ...runtime, signal }),
    );
    registry.provide<ListRequest>('recall', (entry, request, signal) =>
      this.of(entry).recall(request, signal),
    );
    peers.provide('recall-copy', ({ cluster = '', input }, signal) => {
      const entry = registry.entries.get(cluster);
      if (!entry) throw new FedError('NotRemembered', 'no replica has a copy');
      return this.of(entry).recall(input as ListRequest, signal);
    });
  }

  of(entry: ClusterEntry): ClusterCache {
    const cache = this.#clusters.get(entry);
    if (!cache) throw new FedError('Internal', `${entry.name} was added before the cache was attached`);
    return cache;
  }

  follow(settings: Settings, { log, signal }: Runtime): void {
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
    if (maxBytes === this.shelf.maxBytes && JSON.stringify(remembered) === JSON.stringify(this.remembered))
      return;
    this.shelf.resize(maxBytes);
    this.remembered = remembered;
    this.changes.notify();
  }
}
