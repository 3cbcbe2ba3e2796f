import { sleep } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import type { PeerLink } from '../peers/peer-link.ts';
import type { Peers } from '../peers/peers.ts';
import type { ClusterEntry } from './entry.ts';
import type { ClusterRegistry } from './registry.ts';

interface FeedRecord {
  type: 'catalogue' | 'begun';
  cluster?: string;
  bytes?: Uint8Array;
}

/** For new catalogues, and before a feed is tried again: well within the patience of a call to an owner. */
const lookEveryMs = 500;

/**
 * Each replica follows a feed of every other's catalogues, so that names resolve on any of them, also for a
 * cluster that is down and whose owner is lost. The feed is also how a replica knows that it can hear another.
 */
export function shareCatalogues(peers: Peers, fleet: ClusterRegistry, runtime: Runtime): void {
  const { clock, log } = runtime;
  peers.provide('catalogues', async function* (_, signal): AsyncGenerator<FeedRecord> {
    const sent = new WeakMap<ClusterEntry, string>();
    yield { type: 'begun' };
    for (; !signal.aborted; await sleep(clock, lookEveryMs, signal)) {
      for (const [cluster, entry] of fleet.entries) {
        const { hash, packed } = entry.known;
        if (!hash || sent.get(entry) === hash) continue;
        sent.set(entry, hash);
        yield { type: 'catalogue', cluster, bytes: packed };
      }
    }
  });

  async function follow(link: PeerLink): Promise<void> {
    const { replica, signal } = link;
    const logOutcome = outcomeLogger(log, `hearing replica ${replica.name}`);
    for (; !signal.aborted; await sleep(clock, lookEveryMs, signal)) {
      try {
        for await (const record of link.call({ service: 'catalogues' }, signal)) {
          const { cluster = '', bytes } = record as FeedRecord;
          link.unheardSince = undefined;
          logOutcome();
          const entry = fleet.entries.get(cluster);
          if (entry && (!entry.known.hash || peers.roster.ranking(cluster)[0]?.run === replica.run))
            entry.known.update(bytes);
        }
      } catch (error) {
        link.unheardSince ??= clock.now();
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
