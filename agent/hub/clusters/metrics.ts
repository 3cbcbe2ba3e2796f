import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { healthStates } from '../../../shared/api/member-cluster.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { version } from '../../../shared/base/version.ts';
import type { FleetEvent } from '../../../shared/fleet/answer.ts';
import type { ListCache } from '../cache/list-cache.ts';
import type { ClusterHealth } from '../health/cluster-health.ts';
import { ClusterTally } from '../links/link-table.ts';
import type { Peers } from '../peers/peers.ts';

/** From a small fleet nearby to well past the default `--timeout`. */
const queryBucketsSeconds = [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];

interface Sources {
  fleet: { entries: ReadonlyMap<string, { cluster: ClusterHealth }> };
  peers: Pick<Peers, 'roster' | 'linkTo'>;
  shelf: Pick<ListCache, 'bytes' | 'maxBytes'>;
  clock: Clock;
}

/** One value, none, or one for each value of the metric's second label. */
type Reading = (cluster: ClusterHealth) => number | undefined | Record<string, number>;

/** Per-cluster series are made anew at each scrape: a cluster that is down keeps them, and one that left has none. */
export class HubMetrics {
  readonly registry = new Registry();
  readonly #sources: Sources;
  readonly #tallies = new WeakMap<ClusterHealth, ClusterTally>();
  readonly #queries = new Histogram({
    name: 'fed_hub_query_duration_seconds',
    help: 'The time of a list across the fleet, by how it ended.',
    labelNames: ['outcome'],
    buckets: queryBucketsSeconds,
    registers: [this.registry],
  });

  constructor(sources: Sources) {
    this.#sources = sources;
    const { fleet, peers, shelf } = sources;
    for (const outcome of ['complete', 'partial', 'failed', 'cancelled']) this.#queries.zero({ outcome });
    this.#gauge('info', "Always 1, with the hub's version.", () => 1, { version });
    this.#gauge('clusters', 'Clusters in the fleet.', () => fleet.entries.size);
    this.#gauge('replicas', 'Hub replicas that have a Lease.', () => peers.roster.replicas.length);
    const isUnowned = ({ cluster }: { cluster: ClusterHealth }): boolean => {
      if (!peers.roster.isConfirmed) return true;
      const link = peers.linkTo(peers.roster.ranking(cluster.name)[0]);
      return link ? link.unheardSince !== undefined : !cluster.isOwned;
    };
    this.#gauge(
      'unowned_clusters',
      'Clusters with no owner that this replica can reach.',
      () => [...fleet.entries.values()].filter(isUnowned).length,
    );
    this.#gauge('cache_bytes', 'The size of the last-known data.', () => shelf.bytes);
    this.#gauge('cache_limit_bytes', 'The most last-known data that is kept.', () => shelf.maxBytes);

    this.#perCluster(
      'state',
      "1 for the cluster's health state, and 0 for the others.",
      ({ liveStatus }) =>
        Object.fromEntries(healthStates.map((state) => [state, Number(state === liveStatus.state)])),
      'state',
    );
    this.#perCluster(
      'heartbeat_age_seconds',
      'The time since the last heartbeat that this hub heard.',
      (cluster) => seconds(cluster.liveStatus.heartbeatAgeMs),
    );
    this.#perCluster('round_trip_seconds', 'The round trip of the quickest open tunnel.', (cluster) =>
      seconds(cluster.liveStatus.roundTripMs),
    );
    this.#perCluster('tunnels', 'Open tunnels.', (cluster) => cluster.liveStatus.nodes.length);
    this.#perCluster(
      'tunnels_opened_total',
      'Tunnels that were opened, so first connections and reconnects.',
      (cluster) => this.tally(cluster).tunnelsOpened,
    );
    this.#perCluster(
      'tunnel_bytes_total',
      'Bytes that the hub received and sent through tunnels.',
      (cluster) => ({
        received: this.tally(cluster).bytes('bytesRead'),
        sent: this.tally(cluster).bytes('bytesWritten'),
      }),
      'direction',
    );
    this.#perCluster(
      'answers_total',
      'Lists in which the cluster was fresh, stale or missing.',
      (cluster) => this.tally(cluster).answers,
      'coverage',
    );
  }

  tally(cluster: ClusterHealth): ClusterTally {
    const tally = this.#tallies.get(cluster) ?? new ClusterTally();
    this.#tallies.set(cluster, tally);
    return tally;
  }

  /** Passes a list's events on, and counts them. */
  async *observeList(events: AsyncIterable<FleetEvent>): AsyncGenerator<FleetEvent> {
    const { fleet, clock } = this.#sources;
    const startedAt = clock.now();
    let outcome = 'cancelled';
    let complete = true;
    try {
      for await (const event of events) {
        if (event.type === 'done') {
          const { name, state } = event.coverage;
          // A name that a user mistyped must not become a series.
          const cluster = fleet.entries.get(name)?.cluster;
          if (cluster) this.tally(cluster).answers[state]++;
          complete &&= state === 'fresh';
        } else if (event.type === 'end') outcome = complete ? 'complete' : 'partial';
        else if (event.type === 'error') outcome = 'failed';
        yield event;
      }
    } finally {
      this.#queries.observe({ outcome }, (clock.now() - startedAt) / 1000);
    }
  }

  #gauge(name: string, help: string, read: () => number, labels: Record<string, string> = {}): void {
    const gauge: Gauge = new Gauge({
      name: `fed_hub_${name}`,
      help,
      labelNames: Object.keys(labels),
      registers: [],
      collect: () => gauge.set(labels, read()),
    });
    this.registry.registerMetric(gauge);
  }

  /** The label is `member`, since many a Prometheus already sets `cluster` to where it runs. */
  #perCluster(name: string, help: string, read: Reading, label?: string): void {
    const options = {
      name: `fed_hub_cluster_${name}`,
      help,
      labelNames: label ? ['member', label] : ['member'],
      registers: [this.registry],
      collect: (): void => {
        metric.reset();
        for (const [member, { cluster }] of this.#sources.fleet.entries) {
          // Any replica answers queries, and only the owner knows the rest.
          if (!cluster.isOwned && name !== 'answers_total') continue;
          const reading = read(cluster);
          if (typeof reading === 'number') metric.inc({ member }, reading);
          else if (reading && label) {
            for (const [key, value] of Object.entries(reading)) metric.inc({ member, [label]: key }, value);
          }
        }
      },
    };
    const metric: Counter | Gauge = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
  }
}

function seconds(ms: number | undefined): number | undefined {
  return ms === undefined ? undefined : ms / 1000;
}
