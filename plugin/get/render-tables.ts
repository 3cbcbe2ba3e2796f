import type { Answer, Part } from '../../shared/fleet/collect-answer.ts';
import type { ApiResource } from '../../shared/member/catalogue.ts';
import type { Column, Page } from '../../shared/member/page.ts';
import { alignTable } from '../print/align-table.ts';
import { formatCell } from '../print/format-cell.ts';
import { mergeColumns } from './merge-columns.ts';
import { readPages } from './read-pages.ts';
import { staleAges } from './stale-ages.ts';

export interface TableOptions {
  wide: boolean;
  allNamespaces: boolean;
}

/** One page, as text. */
interface Block {
  cluster: string;
  resource: ApiResource;
  columns: Column[];
  rows: { namespace: string; cells: string[] }[];
}

/** In a column that this row's cluster does not print. A blank would pass for an empty value. */
const noSuchColumn = '<n/a>';

/** A table for each kind, in the order asked for, with the members' own columns after `CLUSTER`. */
export async function* renderTables(answer: Answer, options: TableOptions): AsyncGenerator<string> {
  const parts = answer.clusters.flatMap((cluster) => cluster.parts).sort((a, b) => a.target - b.target);
  const blocksByKind = new Map(parts.map(({ resource }) => [kindOf(resource), [] as Block[]]));
  const withKind = blocksByKind.size > 1;
  for (const block of readPages(answer, (page, part, { name }) => toBlock(page, part, name, withKind))) {
    if (block.rows.length > 0) blocksByKind.get(kindOf(block.resource))?.push(block);
  }
  const tables = [...blocksByKind.values()].filter((blocks) => blocks.length > 0);
  for (const [index, blocks] of tables.entries()) {
    if (index > 0) yield '\n';
    yield* alignTable(toTable(blocks, options, staleAges(answer.clusters.map(({ coverage }) => coverage))));
  }
}

function kindOf({ kind, group }: ApiResource): string {
  return (group === '' ? kind : `${kind}.${group}`).toLowerCase();
}

function toBlock(page: Page, { resource }: Part, cluster: string, withKind: boolean): Block {
  const { columns = [] } = page;
  const nameIndex = withKind
    ? columns.findIndex(({ format, type }) => format === 'name' && type === 'string')
    : -1;
  const prefix = formatCell(`${kindOf(resource)}/`);
  const rows = page.rows.map(({ cells, object }) => ({
    namespace: formatCell(object.metadata.namespace),
    cells: columns.map((_, index) => (index === nameIndex ? prefix : '') + formatCell(cells?.[index])),
  }));
  return { cluster: formatCell(cluster), resource, columns, rows };
}

function toTable(
  blocks: Block[],
  { wide, allNamespaces }: TableOptions,
  ages: Map<string, string>,
): string[][] {
  const columns = mergeColumns(
    blocks.map((block) => block.columns),
    wide,
  );
  const withNamespace = allNamespaces && blocks.some(({ resource }) => resource.namespaced);
  const headers = columns.map(({ header }) => formatCell(header));
  const table = [withNamespace ? ['CLUSTER', 'NAMESPACE', ...headers] : ['CLUSTER', ...headers]];
  if (blocks.some(({ cluster }) => ages.has(cluster))) table[0]?.push('STALE');
  for (const [layout, { cluster, rows }] of blocks.entries()) {
    const age = ages.get(cluster);
    const indexes = columns.map(({ sources }) => sources[layout]);
    for (const { namespace, cells } of rows) {
      const row = withNamespace ? [cluster, namespace] : [cluster];
      for (const index of indexes) row.push(index === undefined ? noSuchColumn : (cells[index] ?? ''));
      if (age) row.push(age);
      table.push(row);
    }
  }
  return table;
}
