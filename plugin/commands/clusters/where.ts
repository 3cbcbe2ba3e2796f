import type { WhereColumn } from '../../output/where/columns.ts';
import { filterClusters } from '../../output/where/filter.ts';
import { parseCondition } from '../../output/where/parse.ts';
import type { ClustersFlags } from './command.ts';
import { type Cluster, states, tabulateClusters } from './table.ts';

const ageHeaders = new Set(['HEARTBEAT', 'RTT', 'SINCE']);

/** Refuses a malformed `--where` at once. A condition may name any column of `-o wide` or `-L`, shown or not. */
export function clusterFilter(
  flags: ClustersFlags,
): (clusters: Cluster[]) => { kept: Cluster[]; undecided: string[] } {
  const conditions = (flags.where ?? []).map(parseCondition);
  return (clusters) => {
    if (clusters.length === 0) return { kept: [], undecided: [] };
    const [headers = [], ...lines] = tabulateClusters(clusters, { ...flags, output: 'wide' });
    const columns = headers.map((header, index): WhereColumn => ({
      header,
      holds: ageHeaders.has(header) ? 'ages' : undefined,
      known: header === 'STATE' ? states : undefined,
      cell: ({ cells }) => String(cells?.[index]),
    }));
    const all = clusters.map((object, index) => ({ object, cells: lines[index] }));
    const { rows, undecided } = filterClusters(all, columns, conditions);
    return { kept: rows.map(({ object }) => object), undecided };
  };
}
