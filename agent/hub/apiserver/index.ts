import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import { pipeline } from 'node:stream/promises';
import { fleetContextAt, pluginPath, queryGroup, queryPath } from '../../../shared/api/endpoints.ts';
import { encodeRecord, recordsMediaType } from '../../../shared/base/byte-streams.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Runtime, Scope } from '../../../shared/base/runtime.ts';
import { version } from '../../../shared/base/version.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { checkSelectorLength } from '../../../shared/kube/selectors.ts';
import type { HubMetrics } from '../clusters/metrics.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import type { Settings } from '../config/index.ts';
import type { FrontProxy } from '../controllers/certificates.ts';
import type { PlacementController } from '../controllers/placement/controller.ts';
import { diagnoseClusters } from '../diagnose/index.ts';
import { sendJson } from '../links/responses.ts';
import type { Peers } from '../peers/peers.ts';
import { callerOf } from './auth/front-proxy.ts';
import { RbacAuthorizer } from './auth/rbac.ts';
import { Sessions } from './auth/sessions.ts';
import { createMergedApi } from './merged/index.ts';
import { clusterReviewer } from './proxy/access.ts';
import { proxyCluster } from './proxy/cluster-proxy.ts';
import { acceptUpgrades, dropStalled, sendFailure } from './proxy/responses.ts';
import { answerSelfReview, isSelfReview } from './proxy/self-review.ts';
import { listClusters, listObjects, listResources, watchObjects } from './query/endpoints.ts';
import { createHubLister } from './query/hubs.ts';
import { accountOf, UserQuotas } from './query/quotas.ts';
import type { ProxyCall } from './query/request.ts';

/** As much as the API server in front accepts: a query may name a thousand clusters, and a user have many groups. */
export const maxHeaderSize = 1 << 20;
/** Longer than the aggregator keeps an idle connection, so that it never sends on one that we are closing. */
const keepAliveTimeout = 120_000;
/** A quiet stream may stay open for hours, so TCP must notice an API server that has vanished. */
const tcpKeepAlive = { keepAlive: true, keepAliveInitialDelay: 60_000 };

/** Only subresources are listed, so that `kubectl get clusters` still means what it did before. */
const resourceList = {
  kind: 'APIResourceList',
  apiVersion: 'v1',
  groupVersion: `${queryGroup}/v1alpha1`,
  resources: [
    {
      name: 'fleets/proxy',
      singularName: '',
      namespaced: false,
      kind: 'FleetProxyOptions',
      verbs: ['get', 'create'],
    },
    {
      name: 'clusters/proxy',
      singularName: '',
      namespaced: false,
      kind: 'ClusterProxyOptions',
      verbs: ['get', 'create', 'update', 'patch', 'delete'],
    },
  ],
};

const proxyRoute = /^\/(?:clusters\/([^/]+)|fleets\/([^/]+))\/proxy(\/.*)?$/;

export interface ApiServerOptions {
  controlPlane: ApiClient;
  fleet: ClusterRegistry;
  peers: Peers;
  placements: PlacementController;
  metrics: HubMetrics;
  settings: Settings;
  /** Aborts when a hub that drains wants its watches to go on elsewhere. */
  stopping: AbortSignal;
  frontProxy(): FrontProxy;
}

/** The aggregated API. The TLS handshake already fails without a certificate of the front proxy's CA. */
export function createApiServer(options: ApiServerOptions, runtime: Runtime): Server {
  const { clock, log, signal } = runtime;
  const serveFleet = createMergedApi(options.controlPlane, options.peers);
  const listHubs = createHubLister(options.peers, options.fleet);
  const quotas = new UserQuotas();
  const sessions = new Sessions(options.controlPlane, options.settings, runtime);
  const serving = new Scope();
  signal.addEventListener('abort', () => serving.abort(new FedError('Unavailable', 'the hub is stopping')));
  // Not a listener with `{ signal }` for each watch: Node.js 20 forgets to remove those after a garbage collection.
  const watches = new Scope(serving.signal);
  options.stopping.addEventListener('abort', () => watches.abort());

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const caller = callerOf(request, options.frontProxy());
    // Not by `URL`, which resolves dot segments: the path must stay the one that the control plane authorised.
    const [, pathname = '', query] = /^([^?]*)(.*)$/.exec(request.url ?? '') ?? [];
    const parameters = new URLSearchParams(query);
    const route = pathname.startsWith(queryPath) ? pathname.slice(queryPath.length) : '';
    const [, cluster, fleetName, path = '/'] = proxyRoute.exec(route) ?? [];
    const context = fleetContextAt(fleetName);
    const isWatch = pathname === `${pluginPath}/watch` || (context && parameters.has('watch'));
    using scope = new Scope(isWatch ? watches.signal : serving.signal);
    // Outlasts `scope` while a slow reader has yet to take the report of why its stream ended.
    using connection = new Scope();
    response.once('close', () => connection.abort());
    connection.signal.addEventListener('abort', () => scope.abort());
    quotas.admit(caller.user, connection.signal);
    for (const name of ['labelSelector', 'fieldSelector'])
      checkSelectorLength(parameters.get(name) ?? undefined, name);
    const rights = new RbacAuthorizer(options.controlPlane, caller, scope.signal);
    sessions.supervise(rights, scope, Boolean(isWatch || cluster));
    const call: ProxyCall = {
      request,
      response,
      path,
      parameters,
      rights,
      limitNotice: sessions.limitNotice,
      fleet: options.fleet,
      account: accountOf(caller.user),
      metered: (member) => quotas.meter(caller.user, member),
      clock,
      signal: scope.signal,
    };
    if (cluster && isSelfReview(call)) return await answerSelfReview(call, clusterReviewer(call, cluster));
    if (cluster) return await proxyCluster(call, cluster, options.placements);
    if (context && !pathname.startsWith(pluginPath)) return await serveFleet(call, context);
    switch (request.method === 'GET' && pathname) {
      case queryPath:
        return sendJson(response, 200, resourceList);
      case `${pluginPath}/version`:
        return sendJson(response, 200, { version });
      case `${pluginPath}/clusters`:
        return sendJson(response, 200, await listClusters(call));
      case `${pluginPath}/hubs`:
        return sendJson(response, 200, await listHubs(call));
      case `${pluginPath}/diagnose`:
        return sendJson(
          response,
          200,
          await diagnoseClusters(await listClusters(call), call.fleet, call.signal),
        );
      case `${pluginPath}/resources`:
        return sendJson(response, 200, await listResources(call));
      case `${pluginPath}/list`:
      case `${pluginPath}/watch`: {
        const events = pathname.endsWith('/list')
          ? options.metrics.observeList(listObjects(call))
          : watchObjects(call);
        response.writeHead(200, { 'content-type': recordsMediaType });
        return await pipeline(dropStalled(encode(events), response, clock), response);
      }
      default:
        throw new FedError('NotFound', "the hub has no such path; its version may differ from the plugin's");
    }
  }

  const serverOptions = { requestCert: true, maxHeaderSize, keepAliveTimeout, ...tcpKeepAlive };
  const server = createServer(serverOptions, (request, response) => {
    serve(request, response).catch((cause: unknown) => {
      // The reader has gone, or sees a stream without its end.
      if (response.headersSent) return void response.destroy();
      const error = FedError.from(cause);
      if (error.code === 'Internal') log.error({ err: cause }, 'a request failed');
      sendFailure(response, error);
    });
  });
  return acceptUpgrades(server);
}

async function* encode(events: AsyncIterable<{ type: string }>): AsyncGenerator<Buffer> {
  for await (const event of events) yield encodeRecord(event);
}
