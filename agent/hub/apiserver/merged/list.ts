import { processBudget } from '../../../../shared/base/budget.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { stringifyJson } from '../../../../shared/base/json.ts';
import { type ClusterCoverage, missingCluster } from '../../../../shared/fleet/coverage.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import type { Column } from '../../../../shared/member/page.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import { limitList } from '../../../../shared/member/wrappers.ts';
import { unknownMember } from '../query/request.ts';
import { checksumOf, type CursorEntry, VersionVector } from './cursors.ts';
import {
  describeGaps,
  describeHidden,
  requiredFreshness,
  requireEnough,
  someNames,
  versionGap,
} from './freshness.ts';
import { copyOf, isNamespaces, mergeNamespace, namespaceColumns } from './namespaces.ts';
import { collectWithin, openPage, queryOf } from './pages.ts';
import { maxStaleMs, type ObjectRequest } from './request.ts';
import type { Subject } from './subject.ts';
import {
  definitionsOf,
  type FleetRow,
  type Layout,
  needsOf,
  renamed,
  shaped,
  tableRows,
  typeMetaOf,
  unionOf,
  type View,
} from './view.ts';

/** Returns a list's JSON, in pieces. It is always whole, as the API allows whatever the `limit`. */
export async function listObjects(call: ObjectRequest): Promise<AsyncIterable<string>> {
  const { subject, view } = call;
  const list = await readMerged(call, 'list');
  if (subject.name !== undefined || subject.cluster !== undefined) requireProofOfAbsence(list, subject);
  if (view.isWaiting && list.layout.hasStale)
    throw new FedError(
      'Unavailable',
      'the selector matches last-known objects, which prove nothing about now',
    );
  if (view.bareName !== undefined) requireOneHolder(list, subject);
  return encodeList(list, call, call.cursors.issue(subject, list.vector));
}

/** Returns one object's JSON. A name needs no `@CLUSTER` if only one cluster has it. */
export async function getObject(call: ObjectRequest): Promise<AsyncIterable<string>> {
  const { subject, view } = call;
  const list = await readMerged(call, 'get');
  requireProofOfAbsence(list, subject);
  if (!isNamespaces(subject.resource)) requireOneHolder(list, subject);
  if (list.clusters.every(({ items }) => items === 0))
    throw new FedError('NotFound', `${describe(subject)} not found`);
  return view.table ? encodeList(list, call) : encodeOne(list, view);
}

/** What last-known rows lack may have been created since, so only fresh clusters prove it absent. */
function requireProofOfAbsence({ clusters }: MergedList, subject: Subject): void {
  const notFresh = clusters.filter(({ state }) => state !== 'fresh').map(({ name }) => name);
  if (notFresh.length > 0 && clusters.every(({ items }) => items === 0))
    throw new FedError(
      'Unavailable',
      `${describe(subject)} may exist: ${someNames(notFresh)} did not answer`,
    );
}

function requireOneHolder({ clusters }: MergedList, subject: Subject): void {
  const holders = clusters.filter(({ items }) => items > 0);
  if (holders.length <= 1) return;
  const names = someNames(holders.map((holder) => `${subject.name}@${holder.name}`));
  throw new FedError(
    'Conflict',
    `${describe(subject)} is in ${holders.length} clusters; name one of: ${names}`,
  );
}

function describe({ resource, name, cluster }: Subject): string {
  if (name === undefined) return `matching ${qualifiedName(resource)}`;
  return `${qualifiedName(resource)} "${name}${cluster === undefined ? '' : `@${cluster}`}"`;
}

async function* encodeOne(list: MergedList, view: View): AsyncGenerator<string, void, void> {
  for await (const { rows } of list.pages()) {
    if (rows[0]) return yield stringifyJson(shaped(rows[0].object, view));
  }
  throw new FedError('ProtocolError', 'an agent counted an object that it did not send');
}

async function* encodeList(
  list: MergedList,
  { subject, view }: ObjectRequest,
  resourceVersion?: string,
): AsyncGenerator<string, void, void> {
  const columnDefinitions = view.table ? definitionsOf(list.layout) : undefined;
  const head = { ...typeMetaOf(subject.resource, view, 'List'), columnDefinitions };
  const opened = JSON.stringify({ ...head, metadata: { resourceVersion } }).slice(0, -1);
  yield `${opened},"${view.table ? 'rows' : 'items'}":[`;
  let separator = '';
  for await (const { columns, rows } of list.pages()) {
    if (rows.length === 0) continue;
    const values = view.table
      ? rows.map(tableRows(list.layout, columns, view))
      : rows.map(({ object }) => shaped(object, view));
    yield separator + stringifyJson(values).slice(1, -1);
    separator = ',';
  }
  yield ']}\n';
}

interface MergedList {
  clusters: ClusterCoverage[];
  /** What a client has once it has read the pages. */
  vector: VersionVector;
  layout: Layout;
  pages(): AsyncGenerator<{ columns: Column[]; rows: FleetRow[] }, void, void>;
}

/** Reads every cluster, and warns of the gaps. Fails if the request needs a cluster that is missing. */
export async function readMerged(call: ObjectRequest, verb: 'get' | 'list'): Promise<MergedList> {
  const { subject, view, rights, clock, signal } = call;
  const { resource, cluster: only } = subject;
  const freshness = requiredFreshness(call.context, subject, view.table);
  const joined = call.clusters();
  const members = (only === undefined ? [...joined.keys()] : [only]).map((cluster) => ({
    exact: only !== undefined,
    member: limitList(joined.get(cluster)?.member ?? unknownMember(cluster)),
  }));
  const maxStale = freshness.isLive ? 0 : maxStaleMs;
  const name = verb === 'get' ? subject.name : undefined;
  const query = { ...queryOf({ ...subject, ...needsOf(view, resource), name }), maxStaleMs: maxStale };
  // The pages stay in memory until the request ends.
  const answer = await collectWithin(processBudget.hold(call.account, signal), () =>
    readFleet({ members, query, authorizer: rights, clock, signal }),
  );
  if (answer.clusters.length === 0) {
    const access = { verb, resource: qualifiedName(resource), namespace: subject.namespace };
    throw new FedError('Forbidden', rights.refusal('', access));
  }

  const vector = new VersionVector();
  const layouts = new Map<string, Column[]>();
  // A bad page must make its cluster missing before the answer starts, so every page is opened once now.
  for (const cluster of answer.clusters) {
    const { name: from, reason, state, asOf } = cluster.coverage;
    const isStale = state === 'stale';
    const staleAsOf = isStale ? asOf : undefined;
    const { member, uid } = joined.get(from) ?? {};
    try {
      const gap = reason === 'NotServed' && member && versionGap(member, resource);
      if (gap) throw gap;
      const entries: CursorEntry[] = [];
      let checksum = 0;
      for (const bytes of cluster.parts.flatMap((part) => part.pages)) {
        const { columns = [], rows } = await openPage(bytes);
        signal.throwIfAborted();
        layouts.set(JSON.stringify(columns), columns);
        checksum += checksumOf(rows);
        for (const { object } of isNamespaces(resource) ? rows : [])
          entries.push({ cluster: from, namespace: object.metadata.name, copy: copyOf(object, staleAsOf) });
      }
      // Stale objects are replaced by a new list when their cluster is back, so no version continues them.
      const at = isStale ? undefined : cluster.parts.at(-1)?.resourceVersion;
      if (cluster.parts.length > 0) entries.push({ cluster: from, position: { uid, at, checksum, isStale } });
      for (const entry of entries) vector.apply(entry);
    } catch (error) {
      signal.throwIfAborted();
      cluster.coverage = missingCluster(from, FedError.from(error));
      cluster.parts = [];
    }
  }
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  call.warn([...describeGaps(clusters), ...describeHidden(answer.hidden)]);
  requireEnough(clusters, freshness);

  async function* pages(): ReturnType<MergedList['pages']> {
    if (isNamespaces(resource)) {
      const sorted = [...vector.namespaces].sort(([a], [b]) => (a < b ? -1 : 1));
      const rows = sorted.map(([namespace, copies]) => mergeNamespace(namespace, copies));
      return yield { columns: namespaceColumns, rows };
    }
    for (const { coverage, parts } of answer.clusters) {
      for (const bytes of parts.flatMap((part) => part.pages)) {
        const { columns = [], rows } = await openPage(bytes);
        yield { columns, rows: rows.map((row) => renamed(row, coverage, resource, view)) };
      }
    }
  }
  const columns = isNamespaces(resource) ? namespaceColumns : unionOf([...layouts.values()]);
  const hasStale = clusters.some(({ state, items }) => state === 'stale' && items > 0);
  return { clusters, vector, layout: { columns, hasStale }, pages };
}
