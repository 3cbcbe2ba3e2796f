import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { ApiResource } from '../../shared/member/catalogue.ts';
import { alignTable } from '../print/align-table.ts';
import { clusterLabels } from './cluster-labels.ts';
import { coverageOf } from './coverage-of.ts';
import { kindOf } from './kind-of.ts';
import { readPages } from './read-pages.ts';
import { staleAges } from './stale-ages.ts';
import { layOutTable, type Source, type TableOptions, type TextRow, toTextRows } from './table-layout.ts';

interface Table {
  /** Each with its cluster's age, if that is stale. */
  sources: Map<Source, string | undefined>;
  rows: TextRow[];
}

/** A table for each kind, in the order asked for, with the members' own columns after `CLUSTER`. */
export async function* renderTables(answer: Answer, options: TableOptions): AsyncGenerator<string> {
  const tables = readTables(answer, options);
  options.order?.check();
  for (const [index, { sources, rows }] of tables.entries()) {
    if (index > 0 && !options.noHeaders) yield '\n';
    options.order?.sort(rows);
    const layout = layOutTable([...sources.keys()], options, [...sources.values()].some(Boolean));
    // Lines are made anew on each pass, since a second copy of a fleet's rows is large.
    yield* alignTable({
      *[Symbol.iterator]() {
        if (!options.noHeaders) yield layout.headers;
        for (const row of rows) yield layout.cellsOf(row, sources.get(row.source));
      },
    });
  }
}

function readTables(answer: Answer, options: TableOptions): Table[] {
  const titleOf = (resource: ApiResource): string => (options.isCustom ? '' : kindOf(resource));
  const parts = answer.clusters.flatMap((cluster) => cluster.parts).sort((a, b) => a.target - b.target);
  const tables = new Map<string, Table>(
    parts.map(({ resource }) => [titleOf(resource), { sources: new Map(), rows: [] }]),
  );
  const rowOptions = { ...options, showKind: options.showKind === true || tables.size > 1 };
  const ages = staleAges(coverageOf(answer).clusters);
  const labelOf = clusterLabels(answer);
  const pages = readPages(answer, (page, { resource }, cluster) => ({
    table: tables.get(titleOf(resource)),
    age: ages.get(cluster.name),
    rows: toTextRows(page, resource, { ...cluster, label: labelOf(cluster.name) }, rowOptions),
  }));
  for (const { table, age, rows } of pages) {
    if (rows[0]) table?.sources.set(rows[0].source, age);
    for (const row of rows) table?.rows.push(row);
  }
  return [...tables.values()].filter(({ rows }) => rows.length > 0);
}
