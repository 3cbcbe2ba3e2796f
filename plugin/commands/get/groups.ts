import { escapeText } from '../../../shared/base/escape-text.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import { isExact } from '../../../shared/fleet/coverage.ts';
import { asItem } from '../../../shared/fleet/rows.ts';
import { refuse } from '../../cli/input.ts';
import type { Output } from '../../cli/results.ts';
import { screenOf } from '../../cli/screen.ts';
import { clusterLabels, coverageOf, readPages } from '../../client/answer.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import type { ObjectColumn } from '../../output/columns.ts';
import { groupBy, momentOf, staleAges } from '../../output/coverage.ts';
import { alignTable } from '../../output/table.ts';
import { listClusters } from '../../output/text.ts';

interface GroupOptions {
  path: string;
  column: ObjectColumn;
  /** Clusters that differ in these are counted apart. */
  clusterColumns: ClusterColumns;
  noHeaders?: boolean;
}

/** How many objects have each value, for each cluster that has any. */
type Counts = Map<string, Map<string, number>>;

/** Prints each distinct value, commonest first, then the clusters with no such object, then those that may have one. */
export function renderGroups(answer: Answer, options: GroupOptions): Output {
  const { column, clusterColumns, noHeaders } = options;
  const counts = countValues(answer, options);
  const { clusters } = coverageOf(answer);
  const ages = staleAges(clusters);
  const labelOf = clusterLabels(answer);

  const screen = screenOf();

  /** The cells for CLUSTERS and STALE. A terminal has room for one list, in which the stale clusters come first. */
  function listOf(names: string[]): string[] {
    const stale = names.filter((name) => ages.has(name));
    if (screen.width === Infinity)
      return [
        names.map(labelOf).join(','),
        stale.map((name) => `${labelOf(name)}=${ages.get(name)}`).join(','),
      ];
    const marked = stale.map((name) => `${labelOf(name)} (${ages.get(name)} old)`);
    return [listClusters([...marked, ...names.filter((name) => !ages.has(name)).map(labelOf)], screen), ''];
  }

  function rowsOf(peers: typeof clusters): string[][] {
    const groups = new Map<string, { count: number; names: string[] }>();
    for (const { name } of peers) {
      for (const [value, count] of counts.get(name) ?? []) {
        const group = groups.get(value) ?? { count: 0, names: [] };
        group.count += count;
        group.names.push(name);
        groups.set(value, group);
      }
    }
    const rows = [...groups]
      .sort(([a, first], [b, second]) => second.count - first.count || (a < b ? -1 : 1))
      .map(([value, { count, names }]) => [value || '""', `${count}`, ...listOf(names)]);
    const empty = peers.filter(({ items }) => items === 0);
    const absent = empty.filter(isExact).map(({ name }) => name);
    const unknown = empty.filter((cluster) => !isExact(cluster)).map(({ name }) => name);
    if (absent.length > 0) rows.push(['<absent>', '0', ...listOf(absent)]);
    if (unknown.length > 0) rows.push(['<unknown>', '?', listOf(unknown)[0] ?? '', '']);
    return rows;
  }

  const cellsOf = ({ name }: { name: string }): string[] => clusterColumns.cellsOf([name]);
  const moment = momentOf(clusters);
  const rows = groupBy(clusters, (cluster) => cellsOf(cluster).join())
    .sort(([a], [b]) => (cellsOf(a).join() < cellsOf(b).join() ? -1 : 1))
    .flatMap((peers) =>
      rowsOf(peers).map((row) => [
        ...cellsOf(peers[0]),
        ...row.toSpliced(-1, 0, ...(moment ? [moment] : [])),
      ]),
    );
  const stale = rows.some((row) => row.at(-1)) ? ['STALE'] : [];
  const headers = [
    ...clusterColumns.headers,
    column.header,
    'COUNT',
    'CLUSTERS',
    ...(moment ? ['AS-OF'] : []),
    ...stale,
  ];
  const table = [headers, ...rows].map((row) => row.slice(0, headers.length).map(escapeText));
  return alignTable(table, { noHeaders: noHeaders === true || rows.length === 0, wrap: 'CLUSTERS' });
}

function countValues(answer: Answer, { path, column }: GroupOptions): Counts {
  const counts: Counts = new Map();
  // Values are compared whole. Cut at a line break, as cells are, different values could look alike.
  const pages = readPages(answer, ({ rows }, _, cluster) => ({
    name: cluster.name,
    values: rows.map(({ object }) => column.cell(asItem(object, cluster))),
  }));
  for (const { name, values } of pages) {
    const own = counts.get(name) ?? new Map<string, number>();
    counts.set(name, own);
    for (const value of values) own.set(value, (own.get(value) ?? 0) + 1);
  }
  // One group of all the objects would pass for "no cluster differs".
  const values = [...counts.values()].flatMap((own) => [...own.keys()]);
  if (values.length > 0 && values.every((value) => /^<(none|nil)>(,<(none|nil)>)*$/.test(value)))
    refuse(`--group-by: no object has ${path}; see their fields with -o yaml`);
  return counts;
}
