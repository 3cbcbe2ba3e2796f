import { Histogram, Registry } from 'prom-client';
import { healthStates } from '../../../shared/api/member-cluster.ts';
import { type StoreHealth, storeProblems } from '../../../shared/api/store-health.ts';
import type { LoopDelay } from '../../../shared/base/loop-delay.ts';
import { addMetric, type Reading } from '../../../shared/base/metrics-server.ts';
import type { Clock } from '../../../shared/base/runtime.ts';
import { version } from '../../../shared/base/version.ts';
import type { FleetEvent } from '../../../shared/fleet/answer.ts';
import type { Gossip, Peers } from '../peers/index.ts';
import type { ClusterEntry } from './entry.ts';
import type { ClusterRegistry } from './registry.ts';

/** The buckets range from a small fleet nearby to well past the default `--timeout`. */
const queryBucketsSeconds = [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

interface Sources {
  registry: Pick<ClusterRegistry, 'entries'>;
  peers: Pick<Peers, 'membership' | 'linkTo'>;
  gossip: Pick<Gossip, 'isExcluded'>;
  cache: { readonly bytes: number; readonly maxBytes: number };
  store: { readonly health: StoreHealth };
  loop: Pick<LoopDelay, 'recentMs'>;
  clock: Clock;
}

type AnswerCounts = Record<'fresh' | 'stale' | 'missing', number>;

/** Per-cluster series are made anew at each scrape: a cluster that is down keeps them, and one that left has none. */
export class HubMetrics {
  readonly registry = new Registry();
  readonly #sources: Sources;
  readonly #answers = new WeakMap<ClusterEntry, AnswerCounts>();
  readonly #queries = new Histogram({
    name: 'fed_hub_query_duration_seconds',
    help: 'The time of a list across the fleet, by how it ended.',
    labelNames: ['outcome'],
    buckets: queryBucketsSeconds,
    registers: [this.registry],
  });

  constructor(sources: Sources) {
    this.#sources = sources;
    const { registry, peers, cache, store, loop } = sources;
    for (const outcome of ['complete', 'partial', 'failed', 'cancelled']) this.#queries.zero({ outcome });
    this.#add('info', "Always 1, with the hub's version.", () => ({ [version]: 1 }), 'version');
    this.#add('clusters', 'Clusters in the fleet.', () => registry.entries.size);
    this.#add('replicas', 'Hub replicas that have a Lease.', () => peers.membership.replicas.length);
    const isUnowned = ({ name, health }: ClusterEntry): boolean => {
      if (!peers.membership.holdsLease) return true;
      const link = peers.linkTo(peers.membership.ranking(name)[0]);
      return link ? link.unreachableSince !== undefined : !health.isOwned;
    };
    this.#add(
      'unowned_clusters',
      'Clusters with no owner that this replica can reach.',
      () => [...registry.entries.values()].filter(isUnowned).length,
    );
    this.#add(
      'loop_delay_seconds',
      'The time that the event loop has lost lately.',
      () => loop.recentMs / 1000,
    );
    this.#add('cache_bytes', 'The size of the last-known data.', () => cache.bytes);
    this.#add('cache_limit_bytes', 'The most last-known data that is kept.', () => cache.maxBytes);
    this.#add('store_bytes', 'The size of the stored files.', () => store.health.bytes);
    this.#add('store_limit_bytes', 'The most that they may take.', () => store.health.limit);
    this.#add(
      'store_problem',
      "1 for the store's gravest problem, and 0 for the others. Absent until the store has been tried.",
      () => {
        const { isChecked, problem } = store.health;
        if (!isChecked && !problem) return undefined;
        return Object.fromEntries(
          storeProblems.map((reason) => [reason, Number(reason === problem?.reason)]),
        );
      },
      'reason',
    );

    this.#perCluster(
      'state',
      "1 for the cluster's health state, and 0 for the others.",
      ({ health: { liveStatus } }) =>
        Object.fromEntries(healthStates.map((state) => [state, Number(state === liveStatus.state)])),
      'state',
    );
    this.#perCluster(
      'heartbeat_age_seconds',
      'The time since the last heartbeat that this hub heard.',
      ({ health }) => seconds(health.liveStatus.heartbeatAgeMs),
    );
    this.#perCluster('round_trip_seconds', 'The round trip of the quickest open tunnel.', ({ health }) =>
      seconds(health.liveStatus.roundTripMs),
    );
    this.#perCluster('tunnels', 'Open tunnels.', ({ health }) => health.liveStatus.nodes.length);
    this.#perCluster(
      'tunnels_opened_total',
      'Tunnels that were opened, so first connections and reconnects.',
      ({ links }) => links.traffic.tunnelsOpened,
    );
    this.#perCluster(
      'tunnel_bytes_total',
      'Bytes that the hub received and sent through tunnels.',
      ({ links }) => ({
        received: links.traffic.bytes('bytesRead'),
        sent: links.traffic.bytes('bytesWritten'),
      }),
      'direction',
    );
    this.#perCluster(
      'answers_total',
      'Lists in which the cluster was fresh, stale or missing.',
      (entry) => this.#answersOf(entry),
      'coverage',
    );
  }

  async *observeList(events: AsyncIterable<FleetEvent>): AsyncGenerator<FleetEvent> {
    const { registry, clock } = this.#sources;
    const startedAt = clock.now();
    let outcome = 'cancelled';
    let complete = true;
    try {
      for await (const event of events) {
        if (event.type === 'done') {
          const { name, state } = event.coverage;
          // A name that a user mistyped must not become a series.
          const entry = registry.entries.get(name);
          if (entry) this.#answersOf(entry)[state]++;
          complete &&= state === 'fresh';
        } else if (event.type === 'end') outcome = complete ? 'complete' : 'partial';
        else if (event.type === 'error') outcome = 'failed';
        yield event;
      }
    } finally {
      this.#queries.observe({ outcome }, (clock.now() - startedAt) / 1000);
    }
  }

  #answersOf(entry: ClusterEntry): AnswerCounts {
    const counts = this.#answers.get(entry) ?? { fresh: 0, stale: 0, missing: 0 };
    this.#answers.set(entry, counts);
    return counts;
  }

  #add(name: string, help: string, read: () => Reading, ...labelNames: string[]): void {
    addMetric(this.registry, `fed_hub_${name}`, help, read, labelNames);
  }

  /** The label is `member`, since Prometheus setups often use `cluster` for where they run. */
  #perCluster(
    name: string,
    help: string,
    read: (entry: ClusterEntry) => Reading,
    ...labelNames: string[]
  ): void {
    const readAll = (): Reading => {
      // Every replica counts its own work. The owner alone reports the rest, so that each gauge has one series.
      const { isExcluded } = this.#sources.gossip;
      const known = [...this.#sources.registry.entries.values()].filter(
        ({ health }) => (health.isOwned && !isExcluded) || name.endsWith('_total'),
      );
      return Object.fromEntries(known.map((entry) => [entry.name, read(entry)]));
    };
    this.#add(`cluster_${name}`, help, readAll, 'member', ...labelNames);
  }
}

function seconds(ms: number | undefined): number | undefined {
  return ms === undefined ? undefined : ms / 1000;
}
