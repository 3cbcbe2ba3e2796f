import { LRUCache } from 'lru-cache';
import { FedError } from '../../../shared/base/errors.ts';
import type { Instant } from '../../../shared/base/instant.ts';
import { parseJson, stringifyJson } from '../../../shared/base/json.ts';
import type { KubeObject, ObjectMeta } from '../../../shared/kube/objects.ts';
import { type FieldTerm, labelMatcher, parseLabelSelector } from '../../../shared/kube/selectors.ts';
import { trim } from '../../../shared/member/decode.ts';
import type { ApiResource, ListRequest } from '../../../shared/member/member.ts';
import type { Change, Column, Page, Row } from '../../../shared/member/page.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { compileFieldSelector, covers, notRemembered, parseFieldSelector } from './field-selector.ts';
import { cellsAt, findOrigins, type TimeOrigin } from './relative-times.ts';
import { keyOf, RowStore, type RowUpdate, type StoredRow } from './row-store.ts';

type Head = [metadata: ObjectMeta, cells: unknown[], origins: TimeOrigin[]];

/** A change of a list. Its managed fields tell who made it, and are not kept in the list. */
export interface AppliedChange extends RowUpdate {
  managedFields?: unknown;
}

/** Pages are small, so that making one does not hold up the hub's other work. */
const pageRows = 500;
const pageBytes = 1 << 20;
/**
 * A page exists as its block's bytes, their text, the parsed rows, their JSON, its bytes, and those packed. Half of
 * these are soon garbage, but garbage stays resident under load.
 */
export const copiesOfPage = 6;

/** A fleet's lists have few different sets of columns, so equal ones share a copy. The size counts characters. */
const knownColumns = new LRUCache<string, Column[]>({
  maxSize: 1 << 20,
  sizeCalculation: (_, json) => json.length,
});

export function internColumns(columns: Column[]): Column[] {
  const json = JSON.stringify(columns);
  const known = knownColumns.get(json) ?? columns;
  knownColumns.set(json, known);
  return known;
}

export class CachedList {
  readonly resource: ApiResource;
  /** The selector that limits which objects are kept, if any. */
  readonly fieldSelector: string | undefined;
  /** When the rows were last known to be true. */
  asOf: Instant;
  /** The version from which a watch of the member continues these rows. */
  resourceVersion: string | undefined;
  columns: Column[] = [];
  readonly rows: RowStore;

  constructor(
    resource: ApiResource,
    fieldSelector: string | undefined,
    asOf: Instant,
    rows = new RowStore(),
  ) {
    this.rows = rows;
    this.resource = resource;
    this.fieldSelector = fieldSelector;
    this.asOf = asOf;
  }

  apply({ columns = this.columns, rows }: Page<Row & Partial<Change>>, nowMs: number): AppliedChange[] {
    if (this.columns.length > 0 && JSON.stringify(columns) !== JSON.stringify(this.columns)) {
      throw new FedError('Expired', 'its columns have changed');
    }
    this.columns = internColumns(columns);
    const changes = rows.map((row): [string, StoredRow | undefined] => {
      const { cells = [], change } = row;
      const key = keyOf(row.object.metadata);
      if (change === 'DELETED') return [key, undefined];
      const object = row.object.metadata.managedFields
        ? { ...row.object, metadata: { ...row.object.metadata, managedFields: undefined } }
        : row.object;
      const { metadata } = trim(object, { detail: 'metadata', resource: this.resource });
      const head: Head = [metadata, cells, findOrigins({ cells, object }, columns, nowMs)];
      return [key, { key, head: stringifyJson(head), body: stringifyJson(object) }];
    });
    const applied: AppliedChange[] = this.rows.update(changes);
    for (const [index, change] of applied.entries())
      change.managedFields = rows[index]?.object.metadata.managedFields;
    return applied;
  }

  /** Returns the pages that the member would have sent. Throws `NotRemembered` at once if it cannot be sure of them. */
  select(request: ListRequest, nowMs: number): Iterable<Page> {
    const { resource, name, table } = request;
    const terms = this.#termsOf(request);
    const hasFields = compileFieldSelector(terms, resource);
    const hasLabels = labelMatcher(parseLabelSelector(request.labelSelector ?? ''));
    const withBodies = needsBodies(request, terms);
    const blocks = this.rows.read(prefixOf(request), withBodies);
    const columns = table ? this.columns : undefined;
    return (function* () {
      let rows: Row[] = [];
      let bytes = 0;
      for (const block of blocks) {
        for (const { head, body } of block) {
          const [metadata, cells, origins] = parseJson(head) as Head;
          if ((name ?? metadata.name) !== metadata.name || !hasLabels(metadata.labels)) continue;
          const object = withBodies ? (parseJson(body) as KubeObject) : { metadata };
          if (!hasFields(object)) continue;
          bytes += head.length + (withBodies ? body.length : 0);
          rows.push({
            cells: table ? cellsAt(cells, origins, nowMs) : undefined,
            object: trim(object, request),
          });
        }
        if (rows.length < pageRows && bytes < pageBytes) continue;
        yield { columns, rows };
        [rows, bytes] = [[], 0];
      }
      if (rows.length > 0 || name === undefined) yield { columns, rows };
    })();
  }

  /** The most memory that a reader of `select` takes at a time. It throws as `select` does. */
  costOf(request: ListRequest): number {
    const withBodies = needsBodies(request, this.#termsOf(request));
    const { total, largest } = this.rows.measure(prefixOf(request), withBodies);
    return copiesOfPage * Math.min(total, pageBytes + largest);
  }

  #termsOf({ resource, namespace, name, detail, fieldSelector = '' }: ListRequest): FieldTerm[] {
    const what = qualifiedName(resource);
    // A name in `--remember` comes to mean another resource when a CRD of a preferred group takes it.
    if (what !== qualifiedName(this.resource)) throw notRemembered(`the hub has not listed ${what} yet`);
    if (resource.version !== this.resource.version)
      throw notRemembered(`${what} are remembered in ${this.resource.version}`);
    if (detail === 'full') throw notRemembered('managed fields are not remembered');
    if (resource.namespaced && name !== undefined && namespace === undefined)
      throw notRemembered('a name needs a namespace');
    if (covers(this.fieldSelector, fieldSelector)) return parseFieldSelector(fieldSelector);
    throw notRemembered(
      `only some ${what} are remembered; see them with --field-selector ${this.fieldSelector}`,
    );
  }
}

/** The part of a list that a request reads. */
export interface Extent {
  /** It is empty, a namespace with its slash, or the key of the one object that is asked for. */
  prefix: string;
  withBodies: boolean;
}

export function extentOf(request: ListRequest): Extent {
  const terms = parseFieldSelector(request.fieldSelector ?? '');
  return { prefix: prefixOf(request), withBodies: needsBodies(request, terms) };
}

function prefixOf({ resource, namespace, name = '' }: ListRequest): string {
  return keyOf({ namespace: resource.namespaced ? namespace : undefined, name });
}

function needsBodies({ detail }: ListRequest, terms: FieldTerm[]): boolean {
  return detail === 'object' || terms.some(({ field }) => !field.startsWith('metadata.'));
}
