/**
 * The hub's aggregated API. `auth/` finds the caller and checks fleet rights, `query/` serves the plugin, `proxy/` serves
 * each cluster's own context, `merged/` serves the fleet contexts, and `read-only/` serves `describe`.
 *
 * Only the control plane's API server may call it. Rights are checked for every cluster that a request touches, and
 * again while the request is open. It does not log users in, and a revoked login ends no open stream by itself.
 */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import { pipeline } from 'node:stream/promises';
import {
  earlyHeadHeader,
  fleetContextAt,
  pluginPath,
  queryGroup,
  queryPath,
} from '../../../shared/api/endpoints.ts';
import { encodeRecord, recordsMediaType } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import { version } from '../../../shared/base/version.ts';
import { waitingEveryMs } from '../../../shared/fleet/answer.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { APIResource } from '../../../shared/kube/objects.ts';
import { checkSelectorLength } from '../../../shared/kube/selectors.ts';
import type { LastKnownCache } from '../cache/index.ts';
import type { ClusterRegistry, HubMetrics } from '../clusters/index.ts';
import type { Config } from '../config/index.ts';
import type { FrontProxy, PlacementController } from '../controllers/index.ts';
import { diagnoseClusters } from '../diagnose/index.ts';
import { sendJson } from '../links/index.ts';
import type { Gossip, Peers } from '../peers/index.ts';
import type { Store } from '../store/index.ts';
import { RequestAudit } from './auth/audit.ts';
import { callerOf } from './auth/front-proxy.ts';
import { logFailedHandshakes } from './auth/handshakes.ts';
import { RbacAuthorizer } from './auth/rbac.ts';
import { Sessions } from './auth/sessions.ts';
import { createMergedApi } from './merged/index.ts';
import type { ClusterProxy } from './merged/logs.ts';
import { clusterReviewer } from './proxy/access.ts';
import { proxyCluster } from './proxy/cluster-proxy.ts';
import { acceptUpgrades, dropStalled, failureStatus, sendFailure } from './proxy/responses.ts';
import { answerSelfReview, isSelfReview } from './proxy/self-review.ts';
import { listChanges } from './query/changes.ts';
import { listClusters, listObjects, listResources, watchObjects } from './query/endpoints.ts';
import { createHubLister } from './query/hubs.ts';
import { accountOf, UserQuotas } from './query/quotas.ts';
import type { ProxyCall } from './query/request.ts';
import { createStoreCheck } from './query/store-report.ts';
import { serveReadOnly, splitMoment } from './read-only/index.ts';

/** This matches the API server in front. A query may name a thousand clusters, and a user may have many groups. */
export const maxHeaderSize = 1 << 20;
/** The aggregator drops an idle connection sooner, so it never sends on one that the hub is closing. */
const keepAliveTimeout = 120_000;
/** A quiet stream may stay open for hours, so TCP must notice an API server that has vanished. */
const tcpKeepAlive = { keepAlive: true, keepAliveInitialDelay: 60_000 };

/** Only subresources are listed, so that `kubectl get clusters` still finds other projects' resources of that name. */
const resourceList = {
  kind: 'APIResourceList',
  apiVersion: 'v1',
  groupVersion: `${queryGroup}/v1alpha1`,
  resources: [
    subresource('fleets/proxy', 'FleetProxyOptions', ['get', 'create']),
    subresource('clusters/proxy', 'ClusterProxyOptions', ['get', 'create', 'update', 'patch', 'delete']),
  ],
};

const earlyHead = new Map(Object.entries({ 'content-type': 'application/json', [earlyHeadHeader]: 'true' }));

const proxyRoute = /^\/(?:clusters\/([^/]+)|fleets\/([^/]+))\/proxy(\/.*)?$/;

interface ApiServerOptions {
  controlPlane: ApiClient;
  registry: ClusterRegistry;
  peers: Peers;
  gossip: Gossip;
  placements: PlacementController;
  metrics: HubMetrics;
  settings: Config;
  cache: LastKnownCache;
  store: Store;
  /** Aborts when the hub drains, so that watches move to another replica. */
  stopping: AbortSignal;
  frontProxy(): FrontProxy;
}

/** The TLS handshake already fails without a certificate of the front proxy's CA. */
export function createApiServer(options: ApiServerOptions, runtime: Runtime): Server {
  const { clock, log, signal } = runtime;
  const { membership } = options.peers;
  const serveCluster: ClusterProxy = (call, cluster) => proxyCluster(call, cluster, options.placements);
  const serveMerged = createMergedApi(options.controlPlane, options.peers, serveCluster);
  const endpoints = pluginEndpoints(options);
  const quotas = new UserQuotas();
  const sessions = new Sessions(options.controlPlane, options.settings, runtime);
  const audits = new WeakMap<ServerResponse, RequestAudit>();
  const serving = new Scope();
  signal.addEventListener('abort', () => serving.abort(new FedError('Unavailable', 'the hub is stopping')));
  // Watches share one scope, as Node.js 20 forgets to remove listeners with `{ signal }` after a garbage collection.
  const watches = new Scope(serving.signal);
  options.stopping.addEventListener('abort', () => watches.abort());

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const caller = callerOf(request, options.frontProxy());
    // `URL` would resolve dot segments, and the path must stay the one that the control plane authorised.
    const [, pathname = '', query] = /^([^?]*)(.*)$/.exec(request.url ?? '') ?? [];
    const parameters = new URLSearchParams(query);
    const route = pathname.startsWith(queryPath) ? pathname.slice(queryPath.length) : '';
    const [, cluster, fleetName, rest = '/'] = proxyRoute.exec(route) ?? [];
    const { moment, path } = cluster ? splitMoment(rest) : { path: rest };
    const context = fleetContextAt(fleetName);
    const isContext = context && !pathname.startsWith(pluginPath);
    const isQuestion = moment === undefined && isSelfReview({ request, path });
    const audit = new RequestAudit(
      { request, user: caller.user, cluster, path, parameters, isQuestion },
      runtime,
    );
    audits.set(response, audit);
    response.once('close', () => audit.answered(response.headersSent ? response.statusCode : undefined));
    const isWatch = pathname === `${pluginPath}/watch` || (context && parameters.has('watch'));
    using scope = new Scope(isWatch ? watches.signal : serving.signal);
    // This outlasts `scope` while a slow reader has yet to receive the reason why its stream ended.
    using connection = new Scope();
    response.once('close', () => connection.abort());
    connection.signal.addEventListener('abort', () => scope.abort());
    quotas.admit(caller.user, connection.signal);
    await membership.changes.until(() => membership.hasJoined, scope.signal);
    // An answer must not leave out a cluster that another replica already serves. The wait outlasts `scope`, so
    // that a watch which reaches a stopping replica is ended cleanly, and does not fail.
    if (cluster || fleetName) await options.registry.catchUp(connection.signal);
    if (cluster || fleetName) await options.cache.awaitCatalogues(connection.signal);
    for (const name of ['labelSelector', 'fieldSelector'])
      checkSelectorLength(parameters.get(name) ?? undefined, name);
    const rights = new RbacAuthorizer(options.controlPlane, caller, scope.signal, (name, access) =>
      audit.refused(name, access, 'hub'),
    );
    scope.signal.addEventListener(
      'abort',
      () => hasCode(scope.signal.reason, 'Forbidden') && audit.revoked(),
    );
    sessions.supervise(rights, scope, Boolean(isWatch || cluster || isContext));
    const call: ProxyCall = {
      request,
      response,
      path,
      parameters,
      rights,
      audit,
      limitNotice: sessions.limitNotice,
      registry: options.registry,
      account: accountOf(caller.user),
      metered: (member) => quotas.meter(caller.user, audit.attributed(member)),
      clock,
      signal: scope.signal,
    };
    if (cluster && moment !== undefined) return await serveReadOnly(call, cluster, moment, serveCluster);
    if (cluster && isQuestion) return await answerSelfReview(call, clusterReviewer(call, cluster));
    if (cluster) return await serveCluster(call, cluster);
    if (isContext) return await serveMerged(call, context);
    const endpoint = request.method === 'GET' ? endpoints.get(pathname) : undefined;
    if (!endpoint)
      throw new FedError('NotFound', "the hub has no such path; its version may differ from the plugin's");
    await endpoint(call);
  }

  const serverOptions = { requestCert: true, maxHeaderSize, keepAliveTimeout, ...tcpKeepAlive };
  const server = createServer(serverOptions, (request, response) => {
    serve(request, response).catch((cause: unknown) => {
      // The reader has gone, or sees a stream without its end.
      if (response.headersSent && !response.hasHeader(earlyHeadHeader)) return void response.destroy();
      const error = FedError.from(cause);
      audits.get(response)?.failed(error);
      if (error.code === 'Internal') log.error({ err: cause }, 'a request failed');
      if (response.headersSent) response.end(JSON.stringify(failureStatus(error)));
      else sendFailure(response, error);
    });
  });
  // Each of a user's groups is a header, and Node.js would silently drop all past 1,000. Their size is still bounded.
  server.maxHeadersCount = 0;
  logFailedHandshakes(server, runtime);
  return acceptUpgrades(server);
}

type Endpoint = (call: ProxyCall) => Promise<void>;

/** The GET requests that are not for a kubeconfig context, by path. */
function pluginEndpoints({
  peers,
  gossip,
  registry,
  metrics,
  cache,
  store,
}: ApiServerOptions): Map<string, Endpoint> {
  const checkStore = createStoreCheck(peers, store);
  async function diagnose(call: ProxyCall): Promise<unknown> {
    const selected = await listClusters(call);
    const [diagnosis, storeCheck] = await Promise.all([
      diagnoseClusters(selected, registry, peers, call.signal),
      checkStore(call),
    ]);
    const clusters = diagnosis.clusters.map((each) => ({ ...each, checks: [storeCheck, ...each.checks] }));
    return { ...diagnosis, clusters };
  }
  return new Map([
    [queryPath, asJson(() => resourceList)],
    [`${pluginPath}/version`, asJson(() => ({ version }))],
    [`${pluginPath}/time`, asJson(() => ({ nowMs: Date.now() }))],
    [`${pluginPath}/clusters`, asJson(listClusters)],
    [`${pluginPath}/hubs`, asJson(createHubLister(peers, gossip, registry, store))],
    [`${pluginPath}/diagnose`, asJson(diagnose)],
    [`${pluginPath}/resources`, asJson(listResources)],
    [`${pluginPath}/remembered`, asJson(() => ({ items: cache.remembered }))],
    [`${pluginPath}/list`, asRecords((call) => metrics.observeList(listObjects(call)))],
    [`${pluginPath}/changes`, asRecords(listChanges)],
    [`${pluginPath}/watch`, asRecords(watchObjects)],
  ]);
}

/** A slow answer is kept alive with blanks, which JSON allows, if the plugin can then take a failure from the body. */
function asJson(answer: (call: ProxyCall) => unknown): Endpoint {
  return async (call) => {
    const { request, response, clock } = call;
    using waiting = new Scope(call.signal);
    async function keepAlive(): Promise<void> {
      for (;;) {
        await sleep(clock, waitingEveryMs, waiting.signal);
        if (waiting.signal.aborted) return;
        if (!response.headersSent) response.setHeaders(earlyHead);
        response.write(' ');
      }
    }
    if (request.headers[earlyHeadHeader]) void keepAlive();
    const value = await answer(call);
    if (response.headersSent) response.end(JSON.stringify(value));
    else sendJson(response, 200, value);
  };
}

/** `open` is called before the head is sent, so that bad input gets a status code of its own. */
function asRecords(open: (call: ProxyCall) => AsyncIterable<{ type: string }>): Endpoint {
  return async (call) => {
    const { response, clock } = call;
    const events = open(call);
    async function* records(): AsyncGenerator<Buffer> {
      for await (const event of events) yield encodeRecord(event);
    }
    response.writeHead(200, { 'content-type': recordsMediaType }).flushHeaders();
    await pipeline(dropStalled(records(), response, clock), response);
  };
}

function subresource(name: string, kind: string, verbs: string[]): APIResource {
  return { name, singularName: '', namespaced: false, kind, verbs };
}
