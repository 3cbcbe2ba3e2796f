import { FedError } from '../../../shared/base/errors.ts';
import { stringifyJson } from '../../../shared/base/json.ts';
import type { ApiResource } from '../../../shared/member/catalogue.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { apiVersionOf } from '../api-version-of.ts';
import type { FleetCall, Subject } from './fleet-call.ts';
import { gather, type Gathered } from './gather.ts';
import { isNamespaces } from './merged-namespace.ts';
import { definitionsOf, metaVersion, shaped, tableRows, type View } from './view.ts';
import { someNames } from './warnings.ts';

/** A list's JSON, in pieces. It is always whole, as the API allows whatever the `limit`. */
export async function listObjects(
  call: FleetCall,
  subject: Subject,
  view: View,
): Promise<AsyncIterable<string>> {
  const gathered = await gather(call, subject, view);
  if (subject.name !== undefined) requireProof(gathered, subject);
  if (view.isWaiting && gathered.layout.hasStale)
    throw new FedError(
      'Unavailable',
      'the selector matches last-known objects, which prove nothing about now',
    );
  if (view.bareName !== undefined) requireOneHolder(gathered, subject);
  return encodeList(gathered, subject.resource, view, call.cursors.issue(subject, gathered.holdings));
}

/** One object's JSON. A bare name will do if only one cluster has it. */
export async function getObject(
  call: FleetCall,
  subject: Subject,
  view: View,
): Promise<AsyncIterable<string>> {
  const { resource } = subject;
  const gathered = await gather(call, subject, view, subject.name);
  requireProof(gathered, subject);
  if (!isNamespaces(resource)) requireOneHolder(gathered, subject);
  if (gathered.clusters.every(({ items }) => items === 0))
    throw new FedError('NotFound', `${describe(subject)} not found`);
  return view.table ? encodeList(gathered, resource, view) : encodeOne(gathered, view);
}

/** A name that last-known rows lack may have been created since, so only fresh clusters prove it absent. */
function requireProof({ clusters }: Gathered, subject: Subject): void {
  const silent = clusters.filter(({ state }) => state !== 'fresh').map(({ name }) => name);
  if (silent.length > 0 && clusters.every(({ items }) => items === 0))
    throw new FedError('Unavailable', `${describe(subject)} may exist: ${someNames(silent)} did not answer`);
}

function requireOneHolder({ clusters }: Gathered, subject: Subject): void {
  const holders = clusters.filter(({ items }) => items > 0);
  if (holders.length <= 1) return;
  const names = someNames(holders.map((holder) => `${subject.name}@${holder.name}`));
  throw new FedError(
    'Conflict',
    `${describe(subject)} is in ${holders.length} clusters; name one of: ${names}`,
  );
}

function describe({ resource, name, cluster }: Subject): string {
  return `${qualifiedName(resource)} "${name}${cluster === undefined ? '' : `@${cluster}`}"`;
}

async function* encodeOne(gathered: Gathered, view: View): AsyncGenerator<string, void, void> {
  for await (const { rows } of gathered.pages()) {
    if (rows[0]) return yield stringifyJson(shaped(rows[0].object, view));
  }
  throw new FedError('ProtocolError', 'an agent counted an object that it did not send');
}

async function* encodeList(
  gathered: Gathered,
  resource: ApiResource,
  view: View,
  resourceVersion?: string,
): AsyncGenerator<string, void, void> {
  const head = view.table
    ? { kind: 'Table', apiVersion: metaVersion, columnDefinitions: definitionsOf(gathered.layout) }
    : view.include === 'Object'
      ? { kind: `${resource.kind}List`, apiVersion: apiVersionOf(resource) }
      : { kind: 'PartialObjectMetadataList', apiVersion: metaVersion };
  const opened = JSON.stringify({ ...head, metadata: { resourceVersion } }).slice(0, -1);
  yield `${opened},"${view.table ? 'rows' : 'items'}":[`;
  let separator = '';
  for await (const { columns, rows } of gathered.pages()) {
    if (rows.length === 0) continue;
    const values = view.table
      ? rows.map(tableRows(gathered.layout, columns, view))
      : rows.map(({ object }) => shaped(object, view));
    yield separator + stringifyJson(values).slice(1, -1);
    separator = ',';
  }
  yield ']}\n';
}
