/**
 * Keeps the certificates of the hub's three listeners valid for its current URLs, and publishes the CA that signs them.
 * The CA is created on the first start, and `rotation.ts` replaces it. Each replica issues its own certificates, in memory.
 */
import type { AgentOptions, Server } from 'node:https';
import { createSecureContext } from 'node:tls';
import { apiServiceName } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { type Authority, authorityOf, isRotating, trustedRoots } from '../../../shared/api/rotation.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { retryBackoff, retryForever } from '../../../shared/base/retry.ts';
import { Notifier, outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { bareHost } from '../../../shared/kube/connection.ts';
import { builtIn, type Secret } from '../../../shared/kube/objects.ts';
import { decodeSecret, ensureSecret } from '../../../shared/kube/secrets.ts';
import type { ClusterRegistry } from '../clusters/index.ts';
import type { Config } from '../config/index.ts';
import { peerName } from '../peers/index.ts';
import { asClientAnchors } from './client-anchors.ts';
import { certificateDays, createAuthority, issueCertificate } from './x509.ts';

/** A resync costs four small reads. `init` registers the APIService after the hub has started, and waits for one. */
const resyncMs = 3000;
/** One step of a rotation is usually soon followed by the next. */
const afterStep = { resyncMs: 500, forMs: 15_000 };
/** A certificate is renewed while about two thirds of its life are left. */
const renewAfterMs = (certificateDays / 3) * 86_400_000;
const onlyKey = 'certificates';

type Servers = Record<'api' | 'agents' | 'peers', Server>;

export interface Certificates {
  /** The version of the CA's Secret that this replica has issued from and published, and since when. */
  served?: { secret: Secret; authority: Authority; since: number };
  /** Notified after each resync. */
  resyncs: Notifier;
  resyncNow(): void;
  frontProxy: FrontProxy;
  /** The client side of connections to other replicas. */
  peerTls: AgentOptions;
  /** Resolves once each server has a certificate. The controller goes on until the runtime's signal aborts. */
  start(servers: Servers, registry: ClusterRegistry, settings: Config): Promise<void>;
}

export async function loadCertificates(api: ApiClient, runtime: Runtime): Promise<Certificates> {
  let authority = await retryForever(runtime, 'reading the CA', () => ensureAuthority(api));
  const frontProxy = await retryForever(runtime, "reading the front proxy's CA", () => readFrontProxy(api));
  const certificates: Certificates = {
    frontProxy,
    peerTls: {},
    resyncs: new Notifier(),
    resyncNow() {},
    start,
  };
  /** What each server's certificate was issued for. */
  const issued = new Map<Server, string>();
  /** The members' URLs. A change of the fleet clears them, so that a resync need not scan it. */
  let memberUrls: Set<string | undefined> | undefined;
  return certificates;

  async function start(servers: Servers, registry: ClusterRegistry, settings: Config): Promise<void> {
    const activity = 'refreshing the certificates';
    registry.changes.listen(() => (memberUrls = undefined), runtime.signal);
    await retryForever(runtime, activity, () => reconcile(servers, registry, settings));
    const logOutcome = outcomeLogger(runtime.log, activity);
    const queue: WorkQueue = new WorkQueue(
      async (key) => {
        await reconcile(servers, registry, settings);
        logOutcome();
        certificates.resyncs.notify();
        const ageMs = runtime.clock.now() - (certificates.served?.since ?? -Infinity);
        queue.addAfter(key, isRotating(authority) && ageMs < afterStep.forMs ? afterStep.resyncMs : resyncMs);
      },
      { ...runtime, workers: 1, backoff: retryBackoff, onError: logOutcome },
    );
    certificates.resyncNow = () => queue.add(onlyKey);
    // A new member's URL is needed at once.
    for (const { changes } of [registry, settings]) changes.listen(() => queue.add(onlyKey), runtime.signal);
    queue.add(onlyKey);
  }

  async function reconcile(servers: Servers, registry: ClusterRegistry, settings: Config): Promise<void> {
    // A CA that has been deleted stays in use, since a new one would lock every agent out.
    const secret = await api.resource(builtIn.secrets, hub.namespace).find(hub.ca);
    if (secret) authority = authorityOf(decodeSecret(secret));
    const roots = trustedRoots(authority);
    memberUrls ??= new Set(
      [...registry.entries.values()].flatMap(({ object: { spec } }) => [spec?.hubUrl, spec?.tunnelUrl]),
    );
    const urls = [settings.current.hubUrl, ...memberUrls];
    const hosts = urls.flatMap((url) => (url && URL.canParse(url) ? bareHost(new URL(url)) : []));
    const agentHosts = [`${hub.agentsService}.${hub.namespace}.svc`, ...new Set(hosts.sort())];
    await issue(servers.agents, agentHosts, { chain: authority['cross.crt'] });
    await issue(servers.peers, [peerName], { ca: roots, isPeer: true });
    certificates.frontProxy = await readFrontProxy(api);
    await issue(servers.api, [`${hub.name}.${hub.namespace}.svc`], { ca: certificates.frontProxy.ca });
    await publishToConfigMap(api, roots, authority.retired);
    await publishToApiService(api, roots);
    if (secret?.metadata.resourceVersion !== certificates.served?.secret.metadata.resourceVersion)
      certificates.served = secret && { secret, authority, since: runtime.clock.now() };
  }

  /** `ca` verifies clients, and `chain` is sent after the certificate. */
  async function issue(
    server: Server,
    hosts: string[],
    { ca, chain = '', isPeer }: { ca?: string; chain?: string; isPeer?: boolean },
  ): Promise<void> {
    const signer = { cert: authority['tls.crt'], key: authority['tls.key'] };
    const wanted = JSON.stringify([hosts, signer.cert, ca, chain, Math.floor(Date.now() / renewAfterMs)]);
    if (issued.get(server) === wanted) return;
    const { cert, key } = await issueCertificate(signer, hosts, isPeer);
    const tls = { cert: cert + chain, key, ca };
    server.setSecureContext(tls);
    if (isPeer) certificates.peerTls = { servername: peerName, secureContext: createSecureContext(tls) };
    issued.set(server, wanted);
  }
}

async function ensureAuthority(api: ApiClient): Promise<Authority> {
  const data = await ensureSecret(api, hub.namespace, hub.ca, async () => {
    const { cert, key } = await createAuthority();
    return { 'tls.crt': cert, 'tls.key': key };
  });
  return authorityOf(data);
}

/** Puts the trusted roots, and the fingerprints of the retired ones, where `join` reads them, without the right to read a key. */
async function publishToConfigMap(api: ApiClient, cert: string, retired: string | undefined): Promise<void> {
  const configMaps = api.resource(builtIn.configMaps, hub.namespace);
  const stored = await configMaps.find(hub.ca);
  if (stored?.data?.['ca.crt'] === cert && stored.data.retired === retired) return;
  const data = { 'ca.crt': cert, ...(retired && { retired }) };
  await configMaps.save({ metadata: stored?.metadata ?? { name: hub.ca }, data });
}

/** Lets the control plane verify the hub. */
async function publishToApiService(api: ApiClient, cert: string): Promise<void> {
  const caBundle = Buffer.from(cert).toString('base64');
  const apiServices = api.resource(builtIn.apiServices);
  const stored = await apiServices.find(apiServiceName);
  if (stored && stored.spec?.caBundle !== caBundle)
    await apiServices.patch(apiServiceName, { spec: { caBundle } });
}

/** How the control plane's API server tells an aggregated API who is calling. */
export interface FrontProxy {
  ca: string;
  /** Common names of its client certificate. As in Kubernetes, none means any that the CA signed. */
  allowedNames: string[];
  userHeaders: string[];
  uidHeaders: string[];
  groupHeaders: string[];
  extraPrefixes: string[];
}

async function readFrontProxy(api: ApiClient): Promise<FrontProxy> {
  const configMaps = api.resource(builtIn.configMaps, 'kube-system');
  const { data = {} } = await configMaps.get('extension-apiserver-authentication');
  const ca = data['requestheader-client-ca-file'];
  if (!ca) {
    throw new FedError(
      'BadConfig',
      'the API server has no aggregation layer; start it with the --requestheader-* and --proxy-client-* flags',
    );
  }
  const list = (key: string): string[] =>
    (JSON.parse(data[`requestheader-${key}`] ?? 'null') as string[] | null) ?? [];
  const headers = (key: string): string[] => list(key).map((name) => name.toLowerCase());
  return {
    ca: asClientAnchors(ca),
    allowedNames: list('allowed-names'),
    userHeaders: headers('username-headers'),
    uidHeaders: headers('uid-headers'),
    groupHeaders: headers('group-headers'),
    extraPrefixes: headers('extra-headers-prefix'),
  };
}
