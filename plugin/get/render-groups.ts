import { escapeText } from '../../shared/escape-text.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { alignTable } from '../print/align-table.ts';
import { clusterLabels } from './cluster-labels.ts';
import { coverageOf } from './coverage-of.ts';
import type { ObjectColumn } from './object-columns.ts';
import { readItems } from './read-items.ts';
import { staleAges } from './stale-ages.ts';

/** Each distinct value, commonest first; then the clusters that have no such object; then those that may have. */
export function renderGroups(
  answer: Answer,
  path: string,
  column: ObjectColumn,
  noHeaders = false,
): AsyncIterable<string> {
  const groups = new Map<string, { count: number; names: Set<string> }>();
  // Values are compared whole: cut at a line break, as cells are, different ones would look alike.
  for (const { value, name } of readItems(answer, undefined, (item, _, name) => ({
    value: column.cell(item),
    name,
  }))) {
    const group = groups.get(value) ?? { count: 0, names: new Set() };
    groups.set(value, { count: group.count + 1, names: group.names.add(name) });
  }

  // One group of all the objects would pass for "no cluster differs".
  if (
    groups.size > 0 &&
    [...groups.keys()].every((value) =>
      value.split(',').every((each) => each === '<none>' || each === '<nil>'),
    )
  )
    throw new FedError('Usage', `--group-by: no object has ${path}; see their fields with -o yaml`);

  const { clusters } = coverageOf(answer);
  const ages = staleAges(clusters);
  const labelOf = clusterLabels(answer);
  const rows = [...groups]
    .sort(([a, first], [b, second]) => second.count - first.count || (a < b ? -1 : 1))
    .map(([value, { count, names }]) => [
      value || '""',
      `${count}`,
      [...names].map(labelOf).join(','),
      [...names].flatMap((name) => (ages.has(name) ? `${labelOf(name)}=${ages.get(name)}` : [])).join(','),
    ]);
  const headers = [column.header, 'COUNT', 'CLUSTERS', rows.some((row) => row.at(-1)) ? 'STALE' : ''];
  const empty = clusters.filter(({ items }) => items === 0);
  const absent = empty.filter(({ state }) => state === 'fresh').map(({ name }) => labelOf(name));
  const unknown = empty.filter(({ state }) => state !== 'fresh').map(({ name }) => labelOf(name));
  if (absent.length > 0) rows.push(['<absent>', '0', absent.join(',')]);
  if (unknown.length > 0) rows.push(['<unknown>', '?', unknown.join(',')]);
  const table = noHeaders || rows.length === 0 ? rows : [headers, ...rows];
  return alignTable(table.map((row) => row.map(escapeText)));
}
