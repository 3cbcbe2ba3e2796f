import { asItem, mergeColumns, type Origin } from '../../shared/fleet/rows.ts';
import type { ApiResource } from '../../shared/member/member.ts';
import type { Column, Page } from '../../shared/member/page.ts';
import type { ClusterColumns } from './cluster-columns.ts';
import type { ObjectColumn, Order, SortKey } from './columns.ts';
import { formatCell, type Look } from './table.ts';

export interface TableOptions {
  wide?: boolean;
  allNamespaces?: boolean;
  showKind?: boolean;
  noHeaders?: boolean;
  clusterColumns?: ClusterColumns;
  objectColumns?: ObjectColumn[];
  /** Only `objectColumns` are shown, and all kinds share one table. */
  isCustom?: boolean;
  /** Leaves out the CLUSTER column. */
  isBare?: boolean;
  order?: Order;
}

/** `label` is the cluster's name in a table. */
export type LabelledOrigin = Origin & { label: string };

export interface Source {
  /** The cluster's name, and then its cells of `clusterColumns`. */
  cluster: string[];
  resource: ApiResource;
  columns: Column[];
}

export interface TextRow {
  source: Source;
  namespace: string;
  /** Inert text: one for each of the source's columns, then one for each object column. */
  cells: string[];
  key: SortKey;
}

/** What sets a cluster's rows apart from live ones. */
export interface Marks {
  /** The time of rows from the hub's history. */
  asOf?: string;
  staleAge?: string;
}

interface TableLayout {
  headers: string[];
  /** The marks go last, so that the other fields keep their positions for scripts. */
  cellsOf(row: TextRow, marks?: Marks): string[];
}

/** Fills a column that this row's cluster does not print. A blank would pass for an empty value. */
const noSuchColumn = '<n/a>';

export function toTextRows(
  page: Page,
  resource: ApiResource,
  origin: LabelledOrigin,
  options: TableOptions,
): TextRow[] {
  const { objectColumns = [], order, showKind, isCustom } = options;
  const columns = isCustom ? [] : (page.columns ?? []);
  const cluster = [
    ...(options.isBare ? [] : [formatCell(origin.label)]),
    ...(options.clusterColumns?.cellsOf([origin.name]) ?? []),
  ];
  const source = { cluster, resource, columns };
  const nameIndex = showKind
    ? columns.findIndex(({ format, type }) => format === 'name' && type === 'string')
    : -1;
  const prefix = formatCell(`${kindOf(resource)}/`);
  return page.rows.map(({ cells, object }) => {
    const item = isCustom || order ? asItem(object, origin) : object;
    const texts = columns.map((_, index) => (index === nameIndex ? prefix : '') + formatCell(cells?.[index]));
    for (const column of objectColumns) texts.push(formatCell(column.cell(item)));
    return {
      source,
      namespace: formatCell(object.metadata.namespace),
      cells: texts,
      key: order?.keyOf(item),
    };
  });
}

/** Chooses the columns for rows from these sources, whose clusters may print different ones. */
export function layOutTable(sources: Source[], options: TableOptions, marks: Marks[] = []): TableLayout {
  const { wide = false, objectColumns = [], allNamespaces, isCustom } = options;
  const merged = mergeColumns(
    sources.map(({ columns }) => columns),
    wide,
  );
  const withNamespace = allNamespaces && !isCustom && sources.some(({ resource }) => resource.namespaced);
  const indexes = new Map(
    sources.map((source, layout) => [
      source,
      [
        ...merged.map((column) => column.sources[layout]),
        ...objectColumns.map((_, index) => source.columns.length + index),
      ],
    ]),
  );
  return {
    headers: [
      ...(options.isBare ? [] : ['CLUSTER']),
      ...(options.clusterColumns?.headers ?? []),
      ...(withNamespace ? ['NAMESPACE'] : []),
      ...[...merged, ...objectColumns].map(({ header }) => formatCell(header)),
      ...(marks.some(({ asOf }) => asOf) ? ['AS-OF'] : []),
      ...(marks.some(({ staleAge }) => staleAge) ? ['STALE'] : []),
    ],
    cellsOf({ source, namespace, cells }, { asOf, staleAge } = {}) {
      const row = withNamespace ? [...source.cluster, namespace] : [...source.cluster];
      for (const index of indexes.get(source) ?? [])
        row.push(index === undefined ? noSuchColumn : (cells[index] ?? ''));
      if (asOf) row.push(asOf);
      if (staleAge) row.push(staleAge);
      return row;
    },
  };
}

/** The user's own columns keep their order, so a terminal does not move and wrap a message among them. */
export function lookOf({ isCustom }: TableOptions): Look {
  return isCustom ? { wrap: false } : {};
}

/** `pod` or `deployment.apps`, as kubectl puts it before a name. */
export function kindOf({ kind, group }: ApiResource): string {
  return (group === '' ? kind : `${kind}.${group}`).toLowerCase();
}
