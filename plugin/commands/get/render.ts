import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { formatMoment } from '../../../shared/base/moment.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { asItem } from '../../../shared/fleet/rows.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { checkPage, parsePage } from '../../../shared/member/page.ts';
import { refuse } from '../../cli/input.ts';
import type { Output } from '../../cli/results.ts';
import { clusterLabels, coverageOf, readPages, readRawPages } from '../../client/answer.ts';
import { ClusterColumns } from '../../output/cluster-columns.ts';
import { type Order, pathColumn } from '../../output/columns.ts';
import { staleAges } from '../../output/coverage.ts';
import { detailOfPath, type Format, parseFormat } from '../../output/format.ts';
import { jsonList, jsonPieces, listFields, type ListSyntax, yamlList } from '../../output/list.ts';
import {
  kindOf,
  layOutTable,
  lookOf,
  type Marks,
  type Source,
  type TableOptions,
  type TextRow,
  toTextRows,
} from '../../output/rows.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import { endLine } from '../../output/templates.ts';
import { inChunks } from '../../output/text.ts';
import type { GetFlags } from './command.ts';
import { renderGroups } from './groups.ts';
import { reindentItems } from './reindent.ts';

interface Renderer {
  needs: Format['needs'];
  /** Whether the output always shows that a stale row is stale. */
  marksStale: boolean;
  table?: TableOptions;
  /** They must be loaded before `render` is called. */
  clusterColumns?: ClusterColumns;
  render(answer: Answer, query: FleetQuery): Output;
}

/** Refuses bad output flags at once, before any cluster is asked. */
export function chooseRenderer(flags: GetFlags, isTerminal?: boolean): Renderer {
  const { groupBy } = flags;
  if (groupBy === undefined) {
    const format = parseFormat(flags, isTerminal);
    const table = format.type === 'table' ? format.table : undefined;
    return {
      needs: format.needs,
      marksStale:
        format.type === 'table' ? !format.table.isBare : format.type === 'json' || format.type === 'yaml',
      table,
      clusterColumns: table?.clusterColumns,
      render: (answer, query) => render(format, answer, query),
    };
  }
  if (flags.output || flags.template || flags.sortBy || flags.showLabels || flags.labelColumns) {
    const next = 'leave out -o, --sort-by, -L and --show-labels';
    refuse(`--group-by prints a table of its own; ${next}`);
  }
  const column = pathColumn('VALUE', groupBy);
  const clusterColumns = new ClusterColumns(flags);
  return {
    needs: { table: false, detail: detailOfPath(groupBy) },
    marksStale: true,
    clusterColumns,
    render: (answer) =>
      renderGroups(answer, { path: groupBy, column, clusterColumns, noHeaders: flags.noHeaders }),
  };
}

function render(format: Format, answer: Answer, query: FleetQuery): Output {
  switch (format.type) {
    case 'table':
      return renderTables(answer, format.table);
    case 'json':
      return format.order ? renderList(answer, jsonList, format.order) : renderJson(answer);
    case 'yaml':
      return renderList(answer, yamlList, format.order);
    case 'name':
      return renderNames(answer, format.order);
    case 'template':
      return renderTemplate(answer, format, query);
  }
}

interface Table {
  sources: Map<Source, Marks>;
  rows: TextRow[];
}

export async function* renderTables(answer: Answer, options: TableOptions): AsyncGenerator<string> {
  const tables = readTables(answer, options);
  options.order?.check();
  for (const [index, { sources, rows }] of tables.entries()) {
    if (index > 0 && !options.noHeaders) yield '\n';
    options.order?.sort(rows);
    const layout = layOutTable([...sources.keys()], options, [...sources.values()]);
    // Lines are made anew on each pass, since a second copy of a fleet's rows is large.
    const lines = {
      *[Symbol.iterator]() {
        yield layout.headers;
        for (const row of rows) yield layout.cellsOf(row, sources.get(row.source));
      },
    };
    yield* alignTable(lines, { noHeaders: options.noHeaders, ...lookOf(options) });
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
    marks: {
      asOf:
        cluster.at && cluster.asOf && !options.isBare ? formatMoment(Date.parse(cluster.asOf)) : undefined,
      staleAge: ages.get(cluster.name),
    },
    rows: toTextRows(page, resource, { ...cluster, label: labelOf(cluster.name) }, rowOptions),
  }));
  for (const { table, marks, rows } of pages) {
    if (rows[0]) table?.sources.set(rows[0].source, marks);
    for (const row of rows) table?.rows.push(row);
  }
  return [...tables.values()].filter(({ rows }) => rows.length > 0);
}

/**
 * A fast path for unsorted JSON. It prints what `renderList` would, without building the objects of a usual page.
 * A piece is valid only until the next one is asked for.
 */
export function renderJson(answer: Answer): Iterable<string | Buffer> {
  // Buffers are reused. Left to the garbage collector, printed pages would take half of the plugin's memory.
  const spare: ArrayBufferLike[] = [];
  const pages = readRawPages(answer, (json, _, cluster): (string | Buffer)[] => {
    const printed = reindentItems(json, cluster, spare.pop());
    if (printed) return [printed];
    return checkPage(parsePage(json)).rows.map(({ object }) => jsonList.item(asItem(object, cluster)));
  });
  function* items(): Generator<string | Buffer> {
    for (const page of pages) {
      yield* page;
      if (page[0] instanceof Buffer) spare.push(page[0].buffer);
    }
  }
  return jsonPieces(items(), () => ({ coverage: coverageOf(answer) }));
}

/** Sorting holds every item. Beyond this much text they are held compressed, which is slower. */
const plainLength = 64 << 20;

export function renderList(answer: Answer, syntax: ListSyntax, order?: Order): Iterable<string> {
  let room = order ? plainLength : Infinity;
  const held = readItems(answer, order, (item) => {
    const text = syntax.item(item);
    room -= text.length;
    // The result is copied, since zlib returns a slice of a much larger buffer.
    return room >= 0 ? text : Buffer.from(deflateRawSync(text, { level: 1 }));
  });
  function* items(): Generator<string> {
    for (const item of held) yield typeof item === 'string' ? item : inflateRawSync(item).toString();
  }
  return syntax.list(items(), () => ({ coverage: coverageOf(answer) }));
}

/** Prints the cluster and kubectl's `kind/name`. A tab separates them, because a context's name may hold a slash. */
function renderNames(answer: Answer, order?: Order): Iterable<string> {
  const line = ({ metadata }: KubeObject, resource: ApiResource, cluster: string): string =>
    `${formatCell(cluster)}\t${formatCell(`${kindOf(resource)}/${metadata.name}`)}\n`;
  return inChunks(readItems(answer, order, line));
}

/**
 * Runs a template on the List that `-o json` prints. With one name kubectl gives the template the object itself,
 * so then it runs on each cluster's object, unless it is written for the List.
 */
async function* renderTemplate(
  answer: Answer,
  { template, order }: Format & { type: 'template' },
  { targets }: FleetQuery,
): AsyncGenerator<Buffer> {
  const items = [...readItems(answer, order, (item) => item)];
  const isOfList = template.readsList || targets.flatMap(({ names }) => names).length !== 1;
  const outputs = await template.render(
    isOfList ? [{ apiVersion: 'v1', items, ...listFields, coverage: coverageOf(answer) }] : items,
  );
  yield* outputs.length > 1 ? outputs.map(endLine) : outputs;
}

function* readItems<T>(
  answer: Answer,
  order: Order | undefined,
  convert: (item: KubeObject, resource: ApiResource, cluster: string) => T,
): Generator<T> {
  const pages = readPages(answer, ({ rows }, { resource }, cluster) =>
    rows.map(({ object }) => {
      const item = asItem(object, cluster);
      return { key: order?.keyOf(item), value: convert(item, resource, cluster.name) };
    }),
  );
  const batches = order ? [order.sort([...pages].flat())] : pages;
  order?.check();
  for (const batch of batches) for (const { value } of batch) yield value;
}
