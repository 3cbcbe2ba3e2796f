import { clusterNamePattern } from '../../../../shared/api/names.ts';
import { formatAge } from '../../../../shared/base/duration.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { asItem, mergeColumns, type Origin } from '../../../../shared/fleet/rows.ts';
import { apiVersionOf, type KubeObject } from '../../../../shared/kube/objects.ts';
import { escapeFieldValue, type FieldTerm, parseLabelSelector } from '../../../../shared/kube/selectors.ts';
import type { ApiResource, ListRequest } from '../../../../shared/member/member.ts';
import type { Column, Row } from '../../../../shared/member/page.ts';
import { parseFieldSelector } from '../../cache/index.ts';
import { isNamespaces } from './namespaces.ts';

export interface Subject {
  resource: ApiResource;
  /** Set when a name ended in `@CLUSTER`. */
  cluster?: string;
  /** The name without `@CLUSTER`, when one object is asked for in the path or by `metadata.name`. */
  name?: string;
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

/** Splits `NAME@CLUSTER` at the last `@`. A name like `ann@example.com` is bare, as no cluster has such a name. */
export function splitName(typed: string): { name: string; cluster?: string } {
  const at = typed.lastIndexOf('@');
  const cluster = typed.slice(at + 1);
  return at > 0 && clusterNamePattern.test(cluster) ? { name: typed.slice(0, at), cluster } : { name: typed };
}

export function useOwnContext(typed = 'NAME'): string {
  const { name, cluster = 'CLUSTER' } = splitName(typed);
  return `use --context ${cluster} and the name "${name}" (kubectl fed kubeconfig prints that context)`;
}

/** These fields hold an object's name, as `spec.nodeName` does. A node's events have its name as their UID too. */
const nameField = /(\.name|Name|^involvedObject\.uid)$/;

/**
 * Returns the selectors as members must get them. No member knows a name with `@CLUSTER`, so a term that must equal one
 * confines the request to that cluster. Any other `@` is refused, as it would match nothing and pass for an answer.
 */
export function readSelectors(
  parameters: URLSearchParams,
  { warn }: { warn: (lines: string[]) => void },
): Pick<Subject, 'cluster' | 'name' | 'labelSelector' | 'fieldSelector'> {
  function refusal(term: string, value: string): FedError {
    const message = `the selector "${term}" holds "@", which members do not know; ${useOwnContext(value)}`;
    // `kubectl describe` drops the error, and would show an object as if nothing were related to it.
    warn([message]);
    return new FedError('BadRequest', message);
  }

  let cluster: string | undefined;
  function withoutCluster(value: string): string {
    const split = splitName(value);
    if (cluster !== undefined && (split.cluster ?? cluster) !== cluster)
      throw new FedError('BadRequest', `the selectors name two clusters, ${cluster} and ${split.cluster}`);
    cluster ??= split.cluster;
    return split.name;
  }

  const labelSelector =
    parameters
      .get('labelSelector')
      ?.replaceAll(
        /(?<!!)=(\s*)([^\s=!(),]+)/g,
        (_, space: string, value: string) => `=${space}${withoutCluster(value)}`,
      ) || undefined;
  const labelValue = labelSelector?.split(/[\s=!(),]/).find((word) => word.includes('@'));
  if (labelSelector && labelValue) throw refusal(labelSelector, labelValue);
  parseLabelSelector(labelSelector ?? '');

  let name: string | undefined;
  const terms = termsOf(parameters.get('fieldSelector') ?? '').map(({ field, equal, value }) => {
    const operator = equal ? '=' : '!=';
    const isName = equal && nameField.test(field);
    if (!isName && value.includes('@')) throw refusal(field + operator + value, value);
    const own = isName ? withoutCluster(value) : value;
    if (equal && field === 'metadata.name') name ??= own;
    return field + operator + escapeFieldValue(own);
  });
  return { cluster, name, labelSelector, fieldSelector: terms.join(',') || undefined };
}

function termsOf(selector: string): FieldTerm[] {
  try {
    return parseFieldSelector(selector);
  } catch (cause) {
    const { message } = FedError.from(cause);
    throw new FedError('BadRequest', `${message}; write it like status.phase=Running`, { cause });
  }
}

export interface View {
  table: boolean;
  /** How much of each object it gets, in the words of `includeObject`. */
  include: 'None' | 'Metadata' | 'Object';
  /** Set for `kubectl wait`, which takes any listed object as proof for `--for=create`. */
  isWaiting?: boolean;
  /** Set if the client will look for its one object under this name, which has no `@CLUSTER`. */
  bareName?: string;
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

export function renamed({ cells, object }: Row, origin: Origin): FleetRow {
  const item = asItem(object, origin);
  item.metadata.name = `${object.metadata.name}@${origin.name}`;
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
