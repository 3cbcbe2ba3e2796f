/**
 * Answers from the hub's memory, or with `at` from its history. Each answer has a warning with its age, and what is not
 * remembered is an error, never an empty list. The caller has checked the rights.
 */
import { pipeline } from 'node:stream/promises';
import { formatRecall, warningsOnly } from '../../../../shared/api/read-only-path.ts';
import { processBudget } from '../../../../shared/base/budget.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { stringifyJson } from '../../../../shared/base/json.ts';
import type { ClusterAnswer } from '../../../../shared/fleet/answer.ts';
import { allowAll } from '../../../../shared/fleet/authorizer.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import { apiVersionOf } from '../../../../shared/kube/objects.ts';
import type { RequestInfo, ResourceInfo } from '../../../../shared/kube/request-info.ts';
import type { ApiResource, Member } from '../../../../shared/member/member.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import { overrideMember } from '../../../../shared/member/wrappers.ts';
import { sendJson } from '../../links/index.ts';
import { aggregatedDiscovery, aggregatedType, plainDiscovery } from '../merged/discovery.ts';
import { isNamespaces } from '../merged/namespaces.ts';
import { collectWithin, openPage, queryOf } from '../merged/pages.ts';
import { requireScope } from '../merged/subject.ts';
import { inCluster } from '../proxy/access.ts';
import { warningHeader } from '../proxy/headers.ts';
import { dropStalled } from '../proxy/responses.ts';
import { notJoined, type ProxyCall } from '../query/request.ts';

export async function serveLastKnown(
  call: ProxyCall,
  cluster: string,
  info: RequestInfo,
  at: number | undefined,
): Promise<void> {
  const member = call.registry.entries.get(cluster)?.member;
  if (!member) throw new FedError('UnknownCluster', notJoined(cluster));
  const resources = member.knownCatalogue?.resources;
  if (!resources) throw inCluster(cluster, 'Unavailable', 'the hub has not learned what it serves');
  if (info.type !== 'resource') return sendDiscovery(call, resources, info.path);
  const resource = resources.find(
    ({ group, version, plural }) =>
      group === info.group && version === info.version && plural === info.resource,
  );
  if (!resource) throw notRemembered(cluster, info, `it did not serve ${info.resource} when last asked`);
  // Rights were checked for the path's namespace, which must therefore hold all that is sent. A Namespace is in itself.
  const isOwnNamespace = isNamespaces(resource) && info.name === info.namespace;
  if (!isOwnNamespace) requireScope(resource, info.name, info.namespace);
  if (at !== undefined) call.audit.readHistory(cluster, info, at);
  await sendObjects(call, member, resource, info, at);
}

function sendDiscovery({ request, response }: ProxyCall, resources: ApiResource[], path: string): void {
  if (/^\/apis?$/.test(path) && request.headers.accept?.includes(aggregatedType)) {
    const document = aggregatedDiscovery(resources, path === '/api');
    return sendJson(response, 200, document, { 'content-type': aggregatedType });
  }
  const document = /^\/apis?(\/|$)/.test(path) && plainDiscovery(resources, path.split('/').slice(1));
  if (!document) throw new FedError('NotFound', `the hub does not remember ${path}`);
  sendJson(response, 200, document);
}

/**
 * A 404 for a list makes kubectl's describers leave that section out, where another error would end them. For an object
 * it would say that there is none, which memory cannot prove.
 */
function notRemembered(cluster: string, { verb }: ResourceInfo, why: string): FedError {
  return inCluster(cluster, verb === 'list' ? 'NotFound' : 'Unavailable', why);
}

async function sendObjects(
  call: ProxyCall,
  member: Member,
  resource: ApiResource,
  info: ResourceInfo,
  at: number | undefined,
): Promise<void> {
  const { response, parameters, clock, signal } = call;
  const { name, namespace } = info;
  const what = qualifiedName(resource);
  const hold = processBudget.hold(call.account, signal);
  // With its outage left in, the engine would name that, and not why the rows are absent.
  const members = [{ member: overrideMember(member, { outage: undefined }), exact: true }];

  async function recall(only?: string): Promise<ClusterAnswer | undefined> {
    const labelSelector = parameters.get('labelSelector') ?? undefined;
    const fieldSelector = [parameters.get('fieldSelector'), only].filter(Boolean).join() || undefined;
    const asked = queryOf({
      resource,
      namespace,
      name,
      labelSelector,
      fieldSelector,
      table: false,
      detail: 'object',
    });
    // The answer states its age, and the client decides what is too old.
    const query = { ...asked, cached: true, at, maxStaleMs: Infinity };
    const read = { members, query, authorizer: allowAll, clock, signal };
    return (await collectWithin(hold, () => readFleet(read))).clusters[0];
  }

  let answer = await recall();
  const only = what === 'events' && answer?.coverage.reason === 'NotRemembered' ? warningsOnly : undefined;
  if (only) answer = await recall(only);
  const { reason, message = '', asOf, ageSeconds = 0, items } = answer?.coverage ?? {};
  if (!answer || !asOf) {
    if (reason === 'NotRemembered') throw notRemembered(member.name, info, message);
    throw inCluster(member.name, 'Unavailable', message);
  }
  if (name !== undefined && items === 0)
    throw notRemembered(member.name, info, `${what} "${name}" is not in its last-known rows`);

  const pages = answer.parts.flatMap((part) => part.pages);
  const head = { apiVersion: apiVersionOf(resource), kind: `${resource.kind}List`, metadata: {} };
  async function* body(): AsyncGenerator<string> {
    if (name === undefined) yield `${JSON.stringify(head).slice(0, -1)},"items":[`;
    let separator = '';
    for (const bytes of pages) {
      const { rows } = await openPage(bytes);
      if (rows.length === 0) continue;
      yield separator + rows.map(({ object }) => stringifyJson(object)).join();
      separator = ',';
    }
    if (name === undefined) yield ']}';
  }
  const gap = at !== undefined && reason !== 'Past' ? reason : undefined;
  response.writeHead(200, {
    'content-type': 'application/json',
    warning: warningHeader(formatRecall({ resource: what, asOf, ageSeconds, gap, only })),
  });
  await pipeline(dropStalled(body(), response, clock), response);
}
