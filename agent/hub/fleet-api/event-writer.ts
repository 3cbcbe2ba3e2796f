import { stringifyJson } from '../../../shared/json.ts';
import type { ApiResource } from '../../../shared/member/catalogue.ts';
import type { Change, Column } from '../../../shared/member/page.ts';
import { apiVersionOf } from '../api-version-of.ts';
import type { Cursors } from './cursors.ts';
import type { Subject } from './fleet-call.ts';
import type { Update } from './follow-cluster.ts';
import type { Holdings, Step } from './holdings.ts';
import { copyOf, isNamespaces, mergeNamespace, namespaceColumns } from './merged-namespace.ts';
import type { Trail } from './trail.ts';
import {
  definitionsOf,
  type FleetRow,
  metaVersion,
  renamed,
  shaped,
  tableRows,
  unionOf,
  type View,
} from './view.ts';

type FleetChange = FleetRow & Pick<Change, 'change'>;

/** The lines of one watch. Each event's resource version is a cursor that resumes exactly after it. */
export class EventWriter implements Disposable {
  readonly #resource: ApiResource;
  readonly #view: View;
  readonly #holdings: Holdings;
  readonly #cursors: Cursors;
  readonly #trail: Trail;
  #columns: Column[] = [];
  /** kubectl prints its header again whenever it gets other columns. */
  #sentColumns = '';

  constructor(subject: Subject, view: View, holdings: Holdings, cursors: Cursors) {
    this.#resource = subject.resource;
    this.#view = view;
    this.#holdings = holdings;
    this.#cursors = cursors;
    this.#trail = cursors.open(subject, holdings);
  }

  write(cluster: string, uid: string | undefined, update: Extract<Update, { type: 'moved' }>): string {
    const isMerged = isNamespaces(this.#resource);
    const own = isMerged ? namespaceColumns : update.columns;
    this.#columns = unionOf([this.#columns, own]);
    const tableRow = tableRows(this.#columns, own, this.#view);
    let lines = '';
    for (const row of update.rows) {
      this.#take({ cluster, position: { uid, at: row.at } });
      const event = isMerged
        ? this.#merge(cluster, row)
        : { ...renamed(row, { name: cluster, state: 'fresh' }), change: row.change };
      const resourceVersion = this.#trail.cursor();
      event.object.metadata.resourceVersion = resourceVersion;
      const object = this.#view.table
        ? this.#table(resourceVersion, tableRow(event))
        : shaped(event.object, this.#view);
      lines += `${stringifyJson({ type: event.change, object })}\n`;
    }
    this.#take({ cluster, position: { uid, at: update.at } });
    return lines;
  }

  bookmark(): string {
    const metadata = { resourceVersion: this.#trail.cursor() };
    const type = this.#view.table
      ? { kind: 'Table', apiVersion: metaVersion, rows: [] }
      : this.#view.include === 'Object'
        ? { kind: this.#resource.kind, apiVersion: apiVersionOf(this.#resource) }
        : { kind: 'PartialObjectMetadata', apiVersion: metaVersion };
    return `${JSON.stringify({ type: 'BOOKMARK', object: { ...type, metadata } })}\n`;
  }

  [Symbol.dispose](): void {
    this.#cursors.close(this.#trail);
  }

  #take(step: Step): void {
    this.#holdings.apply(step);
    this.#trail.add(step);
  }

  /** A Namespace is added with its first cluster, and deleted with its last. */
  #merge(cluster: string, { change, object }: Change): FleetChange {
    const { name } = object.metadata;
    const existed = this.#holdings.namespaces.has(name);
    const copy = copyOf(object);
    this.#take({ cluster, namespace: name, copy: change === 'DELETED' ? undefined : copy });
    const copies = this.#holdings.namespaces.get(name);
    if (!copies) return { ...mergeNamespace(name, new Map([[cluster, copy]])), change: 'DELETED' };
    return { ...mergeNamespace(name, copies), change: existed ? 'MODIFIED' : 'ADDED' };
  }

  #table(resourceVersion: string, row: object): object {
    const columns = JSON.stringify(this.#columns);
    const columnDefinitions = columns === this.#sentColumns ? undefined : definitionsOf(this.#columns);
    this.#sentColumns = columns;
    const metadata = { resourceVersion };
    return { kind: 'Table', apiVersion: metaVersion, metadata, columnDefinitions, rows: [row] };
  }
}
