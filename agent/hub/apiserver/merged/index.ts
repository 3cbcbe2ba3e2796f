/**
 * The fleet contexts: one read-only Kubernetes API over all members, for kubectl, k9s and informers.
 *
 * Objects are named `NAME@CLUSTER`. A stale or missing cluster is never left out silently: it is named in a warning, or
 * fails the request, as the context demands. A watch continues exactly or fails with 410, and an outage deletes nothing.
 * The clusters' answers are not from one instant, and their events come in no order across clusters.
 */
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import type { FleetContext } from '../../../../shared/api/endpoints.ts';
import { FedError, ignoring } from '../../../../shared/base/errors.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import { apiVersionOf } from '../../../../shared/kube/objects.ts';
import {
  type Attributes,
  parseRequestInfo,
  type ResourceInfo,
} from '../../../../shared/kube/request-info.ts';
import { escapeFieldValue } from '../../../../shared/kube/selectors.ts';
import { type ApiResource, pathSegment } from '../../../../shared/member/member.ts';
import { sendJson } from '../../links/index.ts';
import type { Peers } from '../../peers/index.ts';
import { clusterReviewer } from '../proxy/access.ts';
import { warningHeader } from '../proxy/headers.ts';
import { dropStalled } from '../proxy/responses.ts';
import { answerSelfReview, type Decision, isSelfReview } from '../proxy/self-review.ts';
import type { ProxyCall } from '../query/request.ts';
import { reviewAccess } from './access-review.ts';
import { Cursors, shareCursors } from './cursors.ts';
import {
  aggregatedDiscovery,
  aggregatedType,
  plainDiscovery,
  unionOfCatalogues,
  visibleResources,
} from './discovery.ts';
import { requiredFreshness } from './freshness.ts';
import { type Links, linksFor, standardName } from './links.ts';
import { getObject, listObjects, readMerged } from './list.ts';
import { type ClusterProxy, isLog, proxyLog } from './logs.ts';
import { isNamespaces } from './namespaces.ts';
import { openApiPathOf, openApiRoot, readOpenApi } from './openapi.ts';
import type { MergedRequest } from './request.ts';
import { readSelectors, requireScope, splitName, type Subject, useOwnContext } from './subject.ts';
import { readView, type View } from './view.ts';
import { sendWatch } from './watch.ts';

type Call = ProxyCall & MergedRequest & { links: Links | undefined };

export function createMergedApi(
  controlPlane: ApiClient,
  peers: Peers,
  proxy: ClusterProxy,
): (proxied: ProxyCall, context: FleetContext) => Promise<void> {
  const cursors = new Cursors();
  const resume = shareCursors(cursors, peers);
  return async (proxied, context) => {
    const { request, response, registry, signal } = proxied;
    const call: Call = {
      ...proxied,
      context,
      links: linksFor(request.headers),
      cursors,
      resume,
      changes: registry.changes,
      clusters: () =>
        new Map(
          [...registry.entries].map(([name, { member, object }]) => [
            name,
            { member: proxied.metered(member), uid: object.metadata.uid },
          ]),
        ),
      warn(lines) {
        for (const line of lines) response.appendHeader('warning', warningHeader(line));
      },
    };
    if (isSelfReview(proxied)) {
      return answerSelfReview(proxied, {
        resource: (attempt) => reviewAttempt(call, attempt),
        path: (path) => servesPath(call, path),
      });
    }
    const info = parseRequestInfo(request.method ?? '', proxied.path, proxied.parameters);
    if (request.method !== 'GET') {
      const name = (info.type === 'resource' && info.name) || undefined;
      const message = `the fleet context is read-only; ${useOwnContext(name)}`;
      const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', reason: 'MethodNotAllowed' };
      return sendJson(response, 405, { ...status, code: 405, message }, { allow: 'GET' });
    }
    if (info.type === 'resource' && isLog(info)) return proxyLog(proxied, info, proxy);
    if (info.type === 'resource') return serveResource(call, info);
    // The members' versions differ, and clients such as k9s do not start without one.
    if (info.path === '/version')
      return sendJson(response, 200, await controlPlane.json({ path: '/version', signal }));
    if (info.path.startsWith(openApiRoot)) return serveOpenApi(call, info.path);
    return serveDiscovery(call, info.path);
  };
}

function reviewAttempt(call: Call, attempt: Attributes): Promise<Decision> {
  const typed = standardName(attempt.name ?? '', call.links);
  const { name, cluster } = splitName(typed);
  if (isLog(attempt) && cluster) return clusterReviewer(call, cluster).resource({ ...attempt, name });
  return reviewAccess(call, { ...attempt, name: typed });
}

async function servesPath(call: MergedRequest, path: string): Promise<boolean> {
  if (path === '/version') return true;
  const isOpenApi = path.startsWith(openApiRoot);
  if (!isOpenApi && !/^\/(api(\/[^/]+)?|apis(\/[^/]+){0,2})\/?$/.test(path)) return false;
  const resources = await visibleResources(call, false).catch(ignoring('Forbidden', 'Unavailable'));
  if (!resources) return false;
  if (isOpenApi) return path === openApiRoot || resources.map(openApiPathOf).includes(path);
  return Boolean(plainDiscovery(resources, path.split('/').filter(Boolean)));
}

function noSuchPath(path: string): FedError {
  return new FedError('NotFound', `the fleet context has no ${path}; a cluster's own context may`);
}

async function serveOpenApi(call: Call, path: string): Promise<void> {
  const document = await readOpenApi(call, path);
  if (!document) throw noSuchPath(path);
  sendJson(call.response, 200, document);
}

async function serveDiscovery(call: Call, path: string): Promise<void> {
  const { request, response } = call;
  const absent = noSuchPath(path);
  const segments = path.split('/').slice(1);
  if (segments[0] !== 'api' && segments[0] !== 'apis') throw absent;
  const isRoot = segments.length === 1;
  const resources = await visibleResources(call, isRoot).catch((error: unknown) => {
    // kubectl drops the Status of a failed discovery, but it prints warnings.
    call.warn([FedError.from(error).message]);
    throw error;
  });
  if (isRoot && request.headers.accept?.includes(aggregatedType))
    return sendJson(response, 200, aggregatedDiscovery(resources, path === '/api'), {
      'content-type': aggregatedType,
    });
  const document = plainDiscovery(resources, segments);
  if (!document) throw absent;
  sendJson(response, 200, document);
}

async function serveResource(call: Call, info: ResourceInfo): Promise<void> {
  const { request, response, parameters, links } = call;
  const { verb } = info;
  const name = info.name && standardName(info.name, links);
  if (info.subresource || verb === 'proxy') {
    const what = `${info.resource}/${info.subresource ?? verb}`;
    throw new FedError('BadRequest', `the fleet context does not serve ${what}; ${useOwnContext(name)}`);
  }
  for (const segment of [name, info.namespace]) {
    const { error } = pathSegment.optional().safeParse(segment);
    if (error) throw new FedError('BadRequest', error.issues[0]?.message ?? 'bad name');
  }
  const view: View = { ...readView(request.headers.accept, parameters), links };
  const isMerged = isNamespaces({ group: info.group, plural: info.resource });
  const namespace = isMerged ? undefined : info.namespace;
  const isGet = verb === 'get' && name !== undefined;
  // The old form of a watch has the name in its path.
  if (!isGet && name !== undefined)
    parameters.set('fieldSelector', `metadata.name=${escapeFieldValue(name)}`);
  const selection = { namespace, ...(isGet ? splitName(name) : readSelectors(parameters, call)) };
  if (isMerged && selection.cluster)
    throw new FedError('BadRequest', 'Namespaces are merged and keep their names; leave out the @CLUSTER');
  const resource = await findResource(call, info, selection, view);
  requireScope(resource, name, namespace);

  const subject: Subject = { resource, ...selection };
  view.isWaiting = request.headers['kubectl-command'] === 'kubectl wait';
  // kubectl wait looks for the name as it was typed, and takes an object under any other name for deleted.
  if (view.isWaiting && !isGet && !isMerged && subject.cluster === undefined) view.bareName = subject.name;

  const read = { ...call, subject, view };
  if (verb === 'watch') return sendWatch(read, response, parameters);
  if (!isGet && (parameters.get('continue') || parameters.get('resourceVersionMatch') === 'Exact'))
    throw new FedError('Expired', 'the fleet context lists only the present, in one piece; list again');
  const body = await (isGet ? getObject(read) : listObjects(read));
  const isGzipped = /\bgzip\b(?!;\s*q=0(?![.\d]*[1-9]))/.test(String(request.headers['accept-encoding']));
  response.writeHead(200, {
    'content-type': 'application/json',
    ...(isGzipped && { 'content-encoding': 'gzip' }),
  });
  const bytes = dropStalled(body, response, call.clock);
  await (isGzipped ? pipeline(bytes, createGzip({ level: 1 }), response) : pipeline(bytes, response));
}

async function findResource(
  call: MergedRequest,
  info: ResourceInfo,
  selection: Omit<Subject, 'resource'>,
  view: View,
): Promise<ApiResource> {
  const { group, version, resource: plural } = info;
  const isIt = (resource: ApiResource): boolean =>
    resource.group === group && resource.version === version && resource.plural === plural;
  const known = (): ApiResource | undefined =>
    unionOfCatalogues([...call.clusters().values()].map(({ member }) => member)).find(isIt);
  let found = known() ?? (await visibleResources(call, true)).find(isIt);
  const { isLive } = requiredFreshness(call.context, selection, view.table);
  if (!found && (selection.name !== undefined || isLive)) {
    // A 404 says that the object is absent, but a cluster that is down may serve the resource. If so, this read fails.
    const unknown = { singular: '', kind: '', shortNames: [], categories: [] };
    const resource = { ...unknown, group, version, plural, namespaced: selection.namespace !== undefined };
    const subject = { ...selection, resource };
    await readMerged({ ...call, subject, view }, info.verb === 'get' ? 'get' : 'list');
    found = known();
  }
  if (found) return found;
  throw new FedError('NotFound', `no cluster is known to serve ${plural} in ${apiVersionOf(info)}`);
}
