import type { HealthState, LiveClusterList } from '../../shared/api/member-cluster.ts';
import { formatAge } from '../../shared/time/format-age.ts';
import { formatCell } from '../print/format-cell.ts';

type Cluster = LiveClusterList['items'][number];
type Cells = Record<string, (cluster: Cluster, now: number) => string | undefined>;

const urgency: HealthState[] = ['Offline', 'APIServerDown', 'TunnelDown', 'Pending', 'Degraded', 'Ready'];

export function problemsFirst(a: Cluster, b: Cluster): number {
  const difference = urgency.indexOf(a.status.state) - urgency.indexOf(b.status.state);
  return difference || (a.metadata.name < b.metadata.name ? -1 : 1);
}

const narrow: Cells = {
  CLUSTER: ({ metadata }) => metadata.name,
  STATE: ({ status }) => status.state,
  HEARTBEAT: ({ status: { heartbeatAgeMs: ms } }) => (ms === undefined ? undefined : formatAge(ms)),
  RTT: ({ status: { roundTripMs: ms } }) => (ms === undefined ? undefined : `${Math.ceil(ms)}ms`),
  VERSION: ({ status }) => status.kubernetesVersion,
  SINCE: ({ status }, now) => formatAge(now - Date.parse(status.since)),
  REASON: ({ status }) => status.reason,
};

const wideOnly: Cells = {
  LABELS: ({ metadata: { labels = {} } }) =>
    Object.entries(labels)
      .map((label) => label.join('='))
      .sort()
      .join(),
  NODES: ({ status }) => status.nodes.join(),
  AGENT: ({ status }) => status.agentVersion,
  MESSAGE: ({ status }) => status.message,
};

/** The header and a row for each cluster. `now` is the wall clock's time. */
export function tabulateClusters(clusters: Cluster[], wide: boolean, now: number): string[][] {
  const columns = wide ? { ...narrow, ...wideOnly } : narrow;
  const rows = clusters.map((cluster) =>
    Object.values(columns).map((cell) => formatCell(cell(cluster, now) || '<none>')),
  );
  return [Object.keys(columns), ...rows];
}
