import { formatAge } from '../../../shared/base/duration.ts';
import { type ClusterList, type ClusterStatus, shortNames } from '../../client/fleet/selected-fleet.ts';
import { allLabels, labelColumns } from '../../output/columns.ts';
import { formatCell } from '../../output/table.ts';
import { countOf } from '../../output/text.ts';
import type { ClustersFlags } from './command.ts';

export type Cluster = ClusterList['items'][number];
type Cell = (cluster: Cluster, now: number) => string | undefined;
type Cells = Record<string, Cell>;

/** Every state, the most urgent first. */
export const states: ClusterStatus['state'][] = [
  'Offline',
  'APIServerDown',
  'TunnelDown',
  'Unknown',
  'Pending',
  'Degraded',
  'Ready',
];

export function problemsFirst(a: Cluster, b: Cluster): number {
  const difference = states.indexOf(a.status.state) - states.indexOf(b.status.state);
  return difference || (a.metadata.name < b.metadata.name ? -1 : 1);
}

const narrow: Cells = {
  STATE: ({ status }) => status.state,
  HEARTBEAT: ({ status: { heartbeatAgeMs: ms } }) => (ms === undefined ? undefined : formatAge(ms)),
  RTT: ({ status: { roundTripMs: ms } }) => (ms === undefined ? undefined : `${Math.ceil(ms)}ms`),
  VERSION: ({ status }) => status.kubernetesVersion,
  SINCE: ({ status: { since } }, now) => since && formatAge(now - Date.parse(since)),
  REASON: ({ status }) => status.reason,
};

const wideOnly: Cells = {
  LABELS: allLabels,
  NODES: ({ status }) => status.nodes?.join(),
  AGENT: ({ status }) => status.agentVersion,
  OWNER: ({ status }) => status.owner,
};

/** Shown only while some agent is behind, and after the other columns of one word, so that those keep their places. */
const behind: Cells = { BEHIND: ({ status }) => (status.agentBehind ? status.agentVersion : undefined) };

const message: Cells = { MESSAGE: ({ status }) => status.message };

/** These columns are left out with `--contexts`, since a context has no agent and no history. */
const hubOnly = new Set(['HEARTBEAT', 'SINCE', 'LABELS', 'NODES', 'AGENT', 'OWNER']);

/** Returns the headers, and then a row of inert cells for each cluster. */
export function tabulateClusters(
  clusters: Cluster[],
  {
    output,
    contexts,
    watch,
    labelColumns: keys = [],
  }: Pick<ClustersFlags, 'output' | 'contexts' | 'watch' | 'labelColumns'>,
  now = Date.now(),
): string[][] {
  const isWide = output === 'wide';
  // A watch prints its header once, so its columns cannot come and go.
  const showsBehind = !watch && clusters.some(({ status }) => status.agentBehind);
  const own = Object.entries({ ...narrow, ...(isWide && wideOnly), ...(showsBehind && behind) });
  const columns: [string, Cell][] = [
    ...own.filter(([header]) => !contexts || !hubOnly.has(header)),
    ...labelColumns(keys, false).map((column): [string, Cell] => [
      formatCell(column.header),
      (cluster) => column.cell(cluster),
    ]),
    ...(isWide ? Object.entries(message) : []),
  ];
  const names = shortNames(clusters.map(({ metadata }) => metadata.name));
  const rows = clusters.map((cluster) =>
    [names.get(cluster.metadata.name), ...columns.map(([, cell]) => cell(cluster, now))].map((text) =>
      formatCell(text || '<none>'),
    ),
  );
  return [['CLUSTER', ...columns.map(([header]) => header)], ...rows];
}

/** Counts the clusters in each state, as in `5 clusters: 1 Offline, 4 Ready`. */
export function tally(clusters: Cluster[]): string {
  const counts = states.flatMap((state) => {
    const { length } = clusters.filter(({ status }) => status.state === state);
    return length > 0 ? `${length} ${state}` : [];
  });
  return `${countOf(clusters.length, 'cluster')}: ${counts.join(', ')}`;
}

export function isUnhealthy({ status }: Cluster): boolean {
  return status.state !== 'Ready';
}
