import { FedError } from '../../../../shared/base/errors.ts';
import { stringifyJson } from '../../../../shared/base/json.ts';
import type { Change } from '../../../../shared/member/page.ts';
import type { Batch } from './client-store.ts';
import type { CursorEntry, CursorLog, VersionVector } from './cursors.ts';
import { copyOf, isNamespaces, mergeNamespace, namespaceColumns } from './namespaces.ts';
import type { ObjectRequest } from './request.ts';
import {
  definitionsOf,
  type FleetRow,
  type Layout,
  renamed,
  shaped,
  tableRows,
  typeMetaOf,
  unionOf,
} from './view.ts';

type FleetChange = FleetRow & Pick<Change, 'change'>;

/** Writes the lines of one watch. Each event's resource version is a cursor that resumes exactly after it. */
export class EventWriter implements Disposable {
  readonly #call: ObjectRequest;
  readonly #vector: VersionVector;
  readonly #log: CursorLog;
  /** The layout only grows, and starts with `STALE` if the client's list had that column. */
  readonly #layout: Layout;
  /** kubectl prints its header again whenever it gets other columns. */
  #sentColumns = '';

  constructor(call: ObjectRequest, vector: VersionVector) {
    this.#call = call;
    this.#vector = vector;
    const hasStale = [...vector.positions.values()].some(({ isStale, checksum }) => isStale && checksum);
    this.#layout = { columns: [], hasStale };
    this.#log = call.cursors.open(call.subject, vector);
  }

  write(cluster: string, uid: string | undefined, batch: Batch): string {
    const { subject, view } = this.#call;
    const { asOf } = batch;
    const layout = this.#layout;
    const isMerged = isNamespaces(subject.resource);
    const own = isMerged ? namespaceColumns : batch.columns;
    layout.columns = unionOf([layout.columns, own]);
    layout.hasStale ||= asOf !== undefined;
    const tableRow = tableRows(layout, own, view);
    const origin = { name: cluster, state: asOf ? 'stale' : 'fresh', asOf } as const;
    let lines = '';
    for (const row of batch.rows) {
      if (view.bareName !== undefined) this.#requireOnlyHolder(cluster);
      this.#record({ cluster, position: { ...row.progress, uid } });
      const event = isMerged
        ? this.#merge(cluster, row, asOf)
        : { ...renamed(row, origin, subject.resource, view), change: row.change };
      const resourceVersion = this.#log.cursor();
      event.object.metadata.resourceVersion = resourceVersion;
      const object = view.table ? this.#table(resourceVersion, tableRow(event)) : shaped(event.object, view);
      lines += `${stringifyJson({ type: event.change, object })}\n`;
    }
    this.#record({ cluster, position: { ...batch.progress, uid } });
    return lines;
  }

  bookmark(): string {
    const { subject, view } = this.#call;
    const metadata = { resourceVersion: this.#log.cursor() };
    const type = { ...typeMetaOf(subject.resource, view), ...(view.table && { rows: [] }) };
    return `${JSON.stringify({ type: 'BOOKMARK', object: { ...type, metadata } })}\n`;
  }

  [Symbol.dispose](): void {
    this.#call.cursors.close(this.#log);
  }

  #record(entry: CursorEntry): void {
    this.#vector.apply(entry);
    this.#log.add(entry);
  }

  /** Under one bare name, a client would take the objects of two clusters for one. */
  #requireOnlyHolder(cluster: string): void {
    for (const [other, { checksum }] of this.#vector.positions) {
      if (other !== cluster && checksum)
        throw new FedError(
          'Conflict',
          `"${this.#call.view.bareName}" is in ${other} and ${cluster}; add @CLUSTER`,
        );
    }
  }

  /** A Namespace is added with its first cluster, and deleted with its last. */
  #merge(cluster: string, { change, object }: Change, asOf: string | undefined): FleetChange {
    const { name } = object.metadata;
    const existed = this.#vector.namespaces.has(name);
    const copy = copyOf(object, asOf);
    this.#record({ cluster, namespace: name, copy: change === 'DELETED' ? undefined : copy });
    const copies = this.#vector.namespaces.get(name);
    if (!copies) return { ...mergeNamespace(name, new Map([[cluster, copy]])), change: 'DELETED' };
    return { ...mergeNamespace(name, copies), change: existed ? 'MODIFIED' : 'ADDED' };
  }

  #table(resourceVersion: string, row: object): object {
    const columns = JSON.stringify(this.#layout);
    const columnDefinitions = columns === this.#sentColumns ? undefined : definitionsOf(this.#layout);
    this.#sentColumns = columns;
    const type = typeMetaOf(this.#call.subject.resource, this.#call.view);
    return { ...type, metadata: { resourceVersion }, columnDefinitions, rows: [row] };
  }
}
