import { FedError } from '../../../shared/fed-error.ts';
import { stringifyJson } from '../../../shared/json.ts';
import type { ApiResource } from '../../../shared/member/catalogue.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { apiVersionOf } from '../api-version-of.ts';
import type { FleetCall, Subject } from './fleet-call.ts';
import { gather, type Gathered } from './gather.ts';
import { isNamespaces } from './merged-namespace.ts';
import { splitName } from './split-name.ts';
import { definitionsOf, metaVersion, shaped, tableRows, type View } from './view.ts';
import { someNames } from './warnings.ts';

/** A list's JSON, in pieces. It is always whole, as the API allows whatever the `limit`. */
export async function listObjects(
  call: FleetCall,
  subject: Subject,
  view: View,
): Promise<AsyncIterable<string>> {
  const gathered = await gather(call, subject, view);
  return encodeList(gathered, subject.resource, view, call.cursors.issue(subject, gathered.holdings));
}

/** One object's JSON. A bare name will do if only one cluster has it. */
export async function getObject(
  call: FleetCall,
  subject: Subject,
  view: View,
  typed: string,
): Promise<AsyncIterable<string>> {
  const { resource } = subject;
  const { name, cluster } = isNamespaces(resource) ? { name: typed, cluster: undefined } : splitName(typed);
  const gathered = await gather(call, { ...subject, cluster }, view, name);
  const what = `${qualifiedName(resource)} "${typed}"`;
  const holders = gathered.clusters.filter(({ items }) => items > 0);
  if (holders.length > 1 && !isNamespaces(resource)) {
    const names = someNames(holders.map((holder) => `${name}@${holder.name}`));
    throw new FedError('Conflict', `${what} is in ${holders.length} clusters; name one of: ${names}`);
  }
  if (holders.length > 0)
    return view.table ? encodeList(gathered, resource, view) : encodeOne(gathered, view);
  const silent = gathered.clusters.filter(({ state }) => state !== 'fresh').map((gap) => gap.name);
  if (silent.length === 0) throw new FedError('NotFound', `${what} not found`);
  throw new FedError('Unavailable', `${what} may exist: ${someNames(silent)} did not answer`);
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
    ? { kind: 'Table', apiVersion: metaVersion, columnDefinitions: definitionsOf(gathered.columns) }
    : view.include === 'Object'
      ? { kind: `${resource.kind}List`, apiVersion: apiVersionOf(resource) }
      : { kind: 'PartialObjectMetadataList', apiVersion: metaVersion };
  const opened = JSON.stringify({ ...head, metadata: { resourceVersion } }).slice(0, -1);
  yield `${opened},"${view.table ? 'rows' : 'items'}":[`;
  let separator = '';
  for await (const { columns, rows } of gathered.pages()) {
    if (rows.length === 0) continue;
    const values = view.table
      ? rows.map(tableRows(gathered.columns, columns, view))
      : rows.map(({ object }) => shaped(object, view));
    yield separator + stringifyJson(values).slice(1, -1);
    separator = ',';
  }
  yield ']}\n';
}
