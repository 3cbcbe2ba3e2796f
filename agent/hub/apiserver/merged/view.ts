import { formatAge } from '../../../../shared/base/duration.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { asItem, mergeColumns, type Origin } from '../../../../shared/fleet/rows.ts';
import { apiVersionOf, type KubeObject } from '../../../../shared/kube/objects.ts';
import type { ApiResource, ListRequest } from '../../../../shared/member/member.ts';
import type { Column, Row } from '../../../../shared/member/page.ts';
import { link, type Links } from './links.ts';
import { isNamespaces } from './namespaces.ts';

export interface View {
  table: boolean;
  /** How much of each object it gets, in the words of `includeObject`. */
  include: 'None' | 'Metadata' | 'Object';
  /** Set for `kubectl wait`, which takes any listed object as proof for `--for=create`. */
  isWaiting?: boolean;
  /** Set if the client will look for its one object under this name, which has no `@CLUSTER`. */
  bareName?: string;
  /** Set if the client follows references by itself. */
  links?: Links;
}

export interface FleetRow extends Row {
  cluster: string;
  /** Set if the row is a last-known one. */
  asOf: string | undefined;
}

export interface Layout {
  /** The members' own columns. */
  columns: Column[];
  hasStale: boolean;
}

const metaVersion = 'meta.k8s.io/v1';

const clusterColumn: Column = { name: 'Cluster', type: 'string' };
/** It comes last, so the other cells keep their places when it appears in the middle of a watch. */
const staleColumn: Column = { name: 'Stale', type: 'string' };

/** Picks the first form in `accept` that the hub speaks. Clients that prefer protobuf also take JSON. */
export function readView(accept: string | undefined, parameters: URLSearchParams): View {
  for (const choice of (accept || '*/*').split(',')) {
    const [type = '', ...options] = choice.split(';').map((part) => part.trim());
    if (!['application/json', 'application/*', '*/*'].includes(type)) continue;
    const as = options.find((option) => option.startsWith('as='));
    if (!as) return { table: false, include: 'Object' };
    if (!options.includes('v=v1')) continue;
    if (as.startsWith('as=PartialObjectMetadata')) return { table: false, include: 'Metadata' };
    if (as !== 'as=Table') continue;
    const include = parameters.get('includeObject') || 'Metadata';
    if (include === 'None' || include === 'Metadata' || include === 'Object') return { table: true, include };
    throw new FedError('BadRequest', 'includeObject must be None, Metadata or Object');
  }
  throw new FedError('BadRequest', 'the fleet context answers in JSON only; accept application/json');
}

export function needsOf(
  { table, include }: View,
  resource: ApiResource,
): Pick<ListRequest, 'table' | 'detail'> {
  if (isNamespaces(resource)) return { table: false, detail: 'object' };
  return { table, detail: table && include !== 'Object' ? 'metadata' : 'object' };
}

/** Returns the kind and API version of an event's object, or with the suffix `List` those of a list. */
export function typeMetaOf(resource: ApiResource, { table, include }: View, suffix = ''): object {
  if (table) return { kind: 'Table', apiVersion: metaVersion };
  if (include === 'Object') return { kind: resource.kind + suffix, apiVersion: apiVersionOf(resource) };
  return { kind: `PartialObjectMetadata${suffix}`, apiVersion: metaVersion };
}

export function renamed(
  { cells, object }: Row,
  origin: Origin,
  resource: ApiResource,
  { links }: View,
): FleetRow {
  const item = asItem(object, origin);
  if (links) link(item, resource, origin.name, links);
  else item.metadata.name = `${object.metadata.name}@${origin.name}`;
  return {
    cells,
    object: item,
    cluster: origin.name,
    asOf: origin.state === 'stale' ? origin.asOf : undefined,
  };
}

export function shaped(item: KubeObject, { include, bareName }: View): KubeObject | undefined {
  const object = bareName === undefined ? item : { ...item, metadata: { ...item.metadata, name: bareName } };
  if (include === 'Metadata')
    return { apiVersion: metaVersion, kind: 'PartialObjectMetadata', metadata: object.metadata };
  return include === 'Object' ? object : undefined;
}

/** Merges the members' columns. Each gets the lowest priority that any member gives it. */
export function unionOf(layouts: Column[][]): Column[] {
  return mergeColumns(layouts, true).flatMap(({ sources }) =>
    layouts
      .flatMap((layout, index) => layout[sources[index] ?? -1] ?? [])
      .sort((a, b) => (a.priority ?? 0) - (b.priority ?? 0))
      .slice(0, 1),
  );
}

/** Clients take a first column of names for the row's key, so Cluster comes after it. */
function withCluster<T>(values: T[], cluster: T, [first]: Column[]): T[] {
  const at = first?.format === 'name' ? 1 : 0;
  return [...values.slice(0, at), cluster, ...values.slice(at)];
}

export function definitionsOf({ columns, hasStale }: Layout): object[] {
  const all = [...withCluster(columns, clusterColumn, columns), ...(hasStale ? [staleColumn] : [])];
  return all.map(({ name, type, format = '', priority = 0 }) => ({
    name,
    type,
    format,
    description: '',
    priority,
  }));
}

/** Makes Table rows in the columns of a layout from those of a member that prints `own`. */
export function tableRows(
  { columns: union, hasStale }: Layout,
  own: Column[],
  view: View,
): (row: FleetRow) => object {
  const headers: (string | undefined)[] = own.map(({ name }) => name.toUpperCase());
  const sources = union.map(({ name, format }) => {
    const index = headers.indexOf(name.toUpperCase());
    // Repeated headers match in order.
    if (index >= 0) headers[index] = undefined;
    return { index, isName: format === 'name' };
  });
  return ({ cells = [], object, cluster, asOf }) => {
    const placed = sources.map(({ index, isName }) =>
      isName ? object.metadata.name : (cells[index] ?? null),
    );
    if (hasStale) placed.push(asOf ? formatAge(Math.max(0, Date.now() - Date.parse(asOf))) : '');
    return { cells: withCluster<unknown>(placed, cluster, union), object: shaped(object, view) };
  };
}
