import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { parseDuration } from '../../shared/base/duration.ts';
import { RateLimiter } from '../../shared/base/limiters.ts';
import { listenOnAll, parseAddress, parseAddresses } from '../../shared/base/listen.ts';
import { createLogger } from '../../shared/base/logger.ts';
import { LoopDelay } from '../../shared/base/loop-delay.ts';
import { serveMetrics } from '../../shared/base/metrics-server.ts';
import { type Runtime, Scope, systemClock } from '../../shared/base/runtime.ts';
import { version } from '../../shared/base/version.ts';
import { ApiClient } from '../../shared/kube/client.ts';
import { podConnection } from '../../shared/kube/kubeconfig/context.ts';
import { createApiServer } from './apiserver/index.ts';
import { LastKnownCache } from './cache/index.ts';
import { ClusterRegistry, createEventRecorder, HubMetrics } from './clusters/index.ts';
import { Config } from './config/index.ts';
import {
  createControllers,
  type FrontProxy,
  loadCertificates,
  startRotationController,
  withdrawAtStop,
} from './controllers/index.ts';
import { provideDiagnoses } from './diagnose/index.ts';
import { Admission, createLinks, LinkHost, Shedder } from './links/index.ts';
import {
  createPeerServer,
  describeSelf,
  Gossip,
  listenForPeers,
  Membership,
  Peers,
  prepareDrain,
} from './peers/index.ts';
import { openStore, readStoreSettings, type StoreFlags } from './store/index.ts';

interface HubFlags extends StoreFlags {
  kubeconfig?: string;
  apiListen: string;
  agentListen: string;
  peerListen?: string;
  metricsListen?: string;
  name: string;
  shutdownDelay: string;
  remember?: string;
  cacheSize?: string;
}

export async function runHub(flags: HubFlags, stop: AbortSignal): Promise<void> {
  const { apiListen, agentListen, peerListen, metricsListen } = flags;
  const apiAddresses = parseAddresses(apiListen, '--api-listen');
  const agentAddresses = parseAddresses(agentListen, '--agent-listen');
  // The Lease tells other replicas the port, so any free one will do.
  const peerAddress =
    peerListen === undefined ? { ...apiAddresses[0], port: 0 } : parseAddress(peerListen, '--peer-listen');
  const metricsAddress =
    metricsListen === undefined ? undefined : parseAddress(metricsListen, '--metrics-listen');
  const shutdownDelayMs = parseDuration(flags.shutdownDelay, '--shutdown-delay');
  // A bad flag is refused before anything connects.
  readStoreSettings(flags);
  // Left alone, V8 lets the heap grow to four times what is in use before it collects.
  setFlagsFromString('--heap-growing-percent=20');
  const self = describeSelf(flags.name);
  const cache = new LastKnownCache(flags);
  using scope = new Scope();
  // Until the hub serves, there is nothing to drain.
  const stopAtOnce = (): void => scope.abort(stop.reason);
  stop.addEventListener('abort', stopAtOnce);
  stop.throwIfAborted();
  const { signal } = scope;
  const runtime: Runtime = { clock: systemClock, log: createLogger(), signal };
  const controlPlane = new ApiClient(await podConnection(flags.kubeconfig));
  signal.addEventListener('abort', () => void controlPlane.close());

  const certificates = await loadCertificates(controlPlane, runtime);
  const settings = new Config();
  const { store, start: startStore } = openStore(flags, settings, controlPlane, runtime);
  const membership = new Membership(self, controlPlane, runtime);
  const loop = new LoopDelay(runtime.clock, signal);
  const peers = new Peers(membership, () => certificates.peerTls, loop.deadlines, runtime);
  const admission = new Admission(runtime.clock);
  const gossip = new Gossip(
    peers,
    () => ({ tunnels: host.needed.size, isOverloaded: loop.isOverloaded || admission.isTurningAway }),
    runtime,
  );
  const host: LinkHost = new LinkHost(peers, gossip);
  const recordEvent = createEventRecorder(controlPlane, self.name);
  const registry = new ClusterRegistry({ peers, gossip, host, recordEvent }, runtime);
  const { enrolments, server: agents } = createLinks(controlPlane, host, registry, admission, runtime);
  // Lists of last-known data and status writes can wait, and share whatever time the hub has to spare.
  const limiter = new RateLimiter(() => loop.isOverloaded || admission.isBusy);
  cache.watchSettings(settings, runtime);
  cache.attach({ registry, peers, store, limiter, loop }, runtime);
  const metrics = new HubMetrics({
    registry,
    peers,
    gossip,
    cache: cache.lists,
    store,
    loop,
    clock: runtime.clock,
  });
  provideDiagnoses(registry, peers, host, runtime);
  const controllers = createControllers(
    { api: controlPlane, registry, peers, caches: cache, store, recordEvent, limiter },
    runtime,
  );
  startRotationController({ api: controlPlane, registry, peers, certificates, enrolments }, runtime);
  const { placements, files } = controllers;

  // Nothing listens until these are loaded, or an early answer would leave clusters out.
  await Promise.all([
    // The Leases say since when a stored status has been unattended.
    membership.load().then(() => registry.load(controlPlane)),
    enrolments.load(),
    settings.load(controlPlane, runtime).then(startStore),
  ]);

  const watches = new Scope();
  const accepting = new Scope(signal);
  const frontProxy = (): FrontProxy => certificates.frontProxy;
  const api = createApiServer(
    {
      controlPlane,
      registry,
      peers,
      gossip,
      placements,
      metrics,
      settings,
      cache,
      store,
      frontProxy,
      stopping: watches.signal,
    },
    runtime,
  );
  const servers = { api, agents, peers: createPeerServer(peers) };
  const links = new Shedder(host, peers, gossip, runtime);
  const drain = prepareDrain({ api, peers, links, cache, files, watches, accepting }, runtime);
  await certificates.start(servers, registry, settings);
  await listenForPeers(servers.peers, peerAddress, membership, signal);
  await listenOnAll(api, apiAddresses, signal, watches.signal);
  await listenOnAll(agents, agentAddresses, signal, accepting.signal);

  // Only a replica that listens takes a share.
  using enrolled = new Scope(signal);
  const holding = membership.run(() => gossip.catchUp(), enrolled.signal);
  controllers.start();
  await Promise.race([holding, membership.changes.until(() => membership.holdsLease, signal)]);
  // Metrics come last, so that a hub that cannot start is absent to Prometheus, and never shows an empty fleet.
  const isReady = (): boolean => !stop.aborted && !gossip.isExcluded;
  if (metricsAddress) await serveMetrics(metricsAddress, { registry: metrics.registry, isReady }, runtime);
  runtime.log.info(
    { api: apiListen, agents: agentListen, peers: membership.self.address, version },
    'the hub is listening',
  );

  stop.removeEventListener('abort', stopAtOnce);
  if (!stop.aborted) await Promise.race([holding, once(stop, 'abort')]);
  await drain(stop.aborted ? shutdownDelayMs : 0);
  enrolled.abort();
  await holding;
  // This closes the first client too, so that nothing else in this process writes a status afterwards.
  scope.abort();
  await using lastClient = new ApiClient(await podConnection(flags.kubeconfig));
  await withdrawAtStop(self, lastClient, runtime);
}
