import type { AgentOptions, Server } from 'node:https';
import { createSecureContext } from 'node:tls';
import { apiServicePath } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { sleep } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { retryForever, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { bareHost } from '../../../shared/kube/connection.ts';
import { type DataObject, dataPath } from '../../../shared/kube/objects.ts';
import { ensureSecret } from '../../../shared/kube/secrets.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import type { Settings } from '../config/index.ts';
import { peerName } from '../peers/peer-link.ts';
import { certificateDays, createAuthority, issueCertificate, type KeyPair } from './x509.ts';

/** Three small reads. `init` registers the APIService after the hub has started, and waits for this. */
const refreshEveryMs = 3000;
const renewAfterMs = (certificateDays / 3) * 86_400_000;

type Servers = Record<'api' | 'agents' | 'peers', Server>;

/** Keeps the listeners' TLS true to the control plane: the hub's URLs, and the front proxy's CA. */
export class Certificates {
  frontProxy: FrontProxy;
  /** For connections to other replicas. */
  peerTls: AgentOptions = {};
  readonly #api: ApiClient;
  readonly #authority: KeyPair;
  readonly #runtime: Runtime;
  readonly #issued = new Map<Server, string>();

  private constructor(api: ApiClient, authority: KeyPair, frontProxy: FrontProxy, runtime: Runtime) {
    this.#api = api;
    this.#authority = authority;
    this.frontProxy = frontProxy;
    this.#runtime = runtime;
  }

  static async load(api: ApiClient, runtime: Runtime): Promise<Certificates> {
    const authority = await retryForever(runtime, 'reading the CA', () => ensureAuthority(api));
    const frontProxy = await retryForever(runtime, "reading the front proxy's CA", () => readFrontProxy(api));
    return new Certificates(api, authority, frontProxy, runtime);
  }

  /** Resolves once each server has a certificate, and goes on until the runtime's signal aborts. */
  async maintain(servers: Servers, fleet: ClusterRegistry, settings: Settings): Promise<void> {
    const { clock, signal } = this.#runtime;
    const refresh = (): Promise<void> =>
      retryForever(this.#runtime, 'refreshing the certificates', () =>
        this.#refresh(servers, fleet, settings),
      );
    const repeat = async (): Promise<void> => {
      for (;;) {
        using wait = new Scope(signal);
        // A new member's URL is needed at once.
        for (const { changes } of [fleet, settings]) changes.listen(() => wait.abort(), wait.signal);
        await refresh();
        await sleep(clock, refreshEveryMs, wait.signal);
      }
    };
    await refresh();
    // It rejects only when the hub stops.
    repeat().catch(() => {});
  }

  async #refresh(servers: Servers, fleet: ClusterRegistry, settings: Settings): Promise<void> {
    const api = this.#api;
    const specs = [...fleet.entries.values()].map(({ object }) => object.spec);
    const urls = [settings.current.hubUrl, ...specs.flatMap((spec) => [spec?.hubUrl, spec?.tunnelUrl])];
    const hosts = urls.flatMap((url) => (url && URL.canParse(url) ? bareHost(new URL(url)) : []));
    await this.#issue(servers.agents, [`${hub.name}-agents.${hub.namespace}.svc`, ...new Set(hosts.sort())]);
    await this.#issue(servers.peers, [peerName], this.#authority.cert);
    this.frontProxy = await readFrontProxy(api);
    await this.#issue(servers.api, [`${hub.name}.${hub.namespace}.svc`], this.frontProxy.ca);
    await publishToConfigMap(api, this.#authority.cert);
    await publishToApiService(api, this.#authority.cert);
  }

  async #issue(server: Server, hosts: string[], clientCA?: string): Promise<void> {
    const wanted = JSON.stringify([hosts, clientCA, Math.floor(Date.now() / renewAfterMs)]);
    if (this.#issued.get(server) === wanted) return;
    const isPeer = clientCA === this.#authority.cert;
    const tls = { ...(await issueCertificate(this.#authority, hosts, isPeer)), ca: clientCA };
    server.setSecureContext(tls);
    if (isPeer) this.peerTls = { servername: peerName, secureContext: createSecureContext(tls) };
    this.#issued.set(server, wanted);
  }
}

/** The hub's CA, made on its first start and never replaced. */
export async function ensureAuthority(api: ApiClient): Promise<KeyPair> {
  const data = await ensureSecret(api, hub.namespace, hub.ca, async () => {
    const { cert, key } = await createAuthority();
    return { 'tls.crt': cert, 'tls.key': key };
  });
  return { cert: data['tls.crt'] ?? '', key: data['tls.key'] ?? '' };
}

/** Puts the CA's certificate where `join` reads it, without the right to read its key. */
export async function publishToConfigMap(api: ApiClient, cert: string): Promise<void> {
  const path = dataPath('configmaps', hub.namespace, hub.ca);
  const stored = await api.find<DataObject>(path);
  if (stored?.data?.['ca.crt'] === cert) return;
  const body = { metadata: stored?.metadata ?? { name: hub.ca }, data: { 'ca.crt': cert } };
  await api.json(
    stored
      ? { method: 'PUT', path, body }
      : { method: 'POST', path: dataPath('configmaps', hub.namespace), body },
  );
}

/** Lets the control plane verify the hub. */
export async function publishToApiService(api: ApiClient, cert: string): Promise<void> {
  const caBundle = Buffer.from(cert).toString('base64');
  const stored = await api.find<{ spec: { caBundle?: string } }>(apiServicePath);
  if (!stored || stored.spec.caBundle === caBundle) return;
  const headers = { 'content-type': 'application/merge-patch+json' };
  await api.json({ method: 'PATCH', path: apiServicePath, headers, body: { spec: { caBundle } } });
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

export async function readFrontProxy(api: ApiClient): Promise<FrontProxy> {
  const path = dataPath('configmaps', 'kube-system', 'extension-apiserver-authentication');
  const { data = {} } = await api.json<DataObject>({ path });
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
    ca,
    allowedNames: list('allowed-names'),
    userHeaders: headers('username-headers'),
    uidHeaders: headers('uid-headers'),
    groupHeaders: headers('group-headers'),
    extraPrefixes: headers('extra-headers-prefix'),
  };
}
