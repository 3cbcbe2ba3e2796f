import { servesData } from '../../../shared/api/member-cluster.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Backoff, backoffMs, retryForever } from '../../../shared/base/retry.ts';
import { outcomeLogger, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import type { PeerLink, Peers } from '../peers/index.ts';
import type { ClusterEntry } from './entry.ts';
import type { ClusterRegistry } from './registry.ts';

interface FeedRecord {
  type: 'catalogue' | 'begun';
  cluster?: string;
  bytes?: Uint8Array;
}

const feedPeriodMs = 500;
/** A broken feed is retried well within `ownerWaitMs`. */
const feedBackoff: Backoff = { initialMs: 500, maxMs: 500 };
/** No user waits for a prefetch, so it allows for a large catalogue on a slow link. */
const prefetchTimeoutMs = 30_000;

/**
 * Each replica follows a feed of every other's catalogues, so that names resolve on any of them, also for a
 * cluster that is down and whose owner is lost. The feed is also how a replica knows that it can reach another.
 */
export function shareCatalogues(registry: ClusterRegistry, peers: Peers, runtime: Runtime): void {
  const { clock, log } = runtime;
  peers.provide('catalogues', async function* (_, signal): AsyncGenerator<FeedRecord> {
    const sent = new WeakMap<ClusterEntry, string>();
    yield { type: 'begun' };
    for (; !signal.aborted; await sleep(clock, feedPeriodMs, signal)) {
      for (const [cluster, entry] of registry.entries) {
        const { current } = entry.catalogue;
        if (!current || sent.get(entry) === current.hash) continue;
        sent.set(entry, current.hash);
        yield { type: 'catalogue', cluster, bytes: current.packed };
      }
    }
  });

  async function follow(link: PeerLink): Promise<void> {
    const { replica } = link;
    const { signal } = link.life;
    const logOutcome = outcomeLogger(log, `reaching replica ${replica.name}`);
    for (; !signal.aborted; await sleep(clock, backoffMs(feedBackoff, 0), signal)) {
      try {
        for await (const record of link.call({ service: 'catalogues' }, signal)) {
          const { cluster = '', bytes } = record as FeedRecord;
          link.unreachableSince = undefined;
          logOutcome();
          const entry = registry.entries.get(cluster);
          const isFromOwner = peers.membership.ranking(cluster)[0]?.instanceId === replica.instanceId;
          if (entry && (isFromOwner || !entry.catalogue.current)) entry.catalogue.update(bytes);
        }
      } catch (error) {
        link.unreachableSince ??= clock.now();
        if (!signal.aborted) logOutcome(FedError.from(error));
      }
    }
  }

  const followed = new WeakSet<PeerLink>();
  peers.changes.listen(() => {
    for (const link of peers.links) {
      if (!followed.has(link)) void follow(link);
      followed.add(link);
    }
  }, runtime.signal);
}

/** Reads the catalogue early, so that the first query is quick and names resolve even if the cluster goes down first. */
export function prefetchCatalogue({ name, health, links, tunnels }: ClusterEntry, runtime: Runtime): void {
  const { clock, signal } = runtime;
  // This rejects only when this replica stops owning the cluster.
  retryForever(runtime, `reading the catalogue of ${name}`, async () => {
    await health.changes.until(() => servesData(health.status.state) && links.hasTunnel, signal);
    using scope = new Scope(signal).setDeadline(clock, prefetchTimeoutMs, () => 'no answer');
    await tunnels.catalogue(prefetchTimeoutMs, scope.signal);
    // The cache waits for the catalogue before it lists the cluster.
    health.changes.notify();
  }).catch(() => {});
}
