import { once } from 'node:events';
import { createServer } from 'node:https';
import type { Authority } from './authority.ts';
import type { Api } from './create-api.ts';
import { reservePort } from './reserve-port.ts';
import type { Sandbox } from './sandbox.ts';
import { waitFor } from './wait-for.ts';

export interface Subject {
  name: string;
  /** A node has neither. */
  namespace?: string;
  container?: string;
}

/** Returns quantities, or nothing for a container or a node that has not been measured. */
export type UsageRule = (subject: Subject) => { cpu: string; memory: string } | undefined;

interface Measured {
  metadata: { name: string; namespace?: string; labels?: object };
  spec: { containers: { name: string }[] };
  status?: { phase?: string };
}

const [group, version] = ['metrics.k8s.io', 'v1beta1'];
const apiVersion = `${group}/${version}`;
const kinds = { pods: 'PodMetrics', nodes: 'NodeMetrics' };
const service = { namespace: 'kube-system', name: 'metrics-server' };
const route = /^(?:\/namespaces\/[^/]+)?\/(pods|nodes)(?:\/([^/]+))?$/;

/** Gives each name a steady usage of its own, in the units that metrics-server uses. */
export const usageByName: UsageRule = ({ name, container }) => {
  const seed = Buffer.from(`${name}/${container}`).reduce((sum, byte) => (sum * 131 + byte) % 99_991, 7);
  const scale = container === undefined ? 8 : 1;
  return { cpu: `${scale * (seed * 2503 + 1)}n`, memory: `${scale * (20_000 + ((seed * 37) % 200_000))}Ki` };
};

/**
 * A stand-in for metrics-server, behind the cluster's real aggregator. It reports the nodes and the running pods that
 * the cluster has. It checks no login, and unlike metrics-server it adds nothing to the `view` role.
 */
export async function startMetrics(
  sandbox: Sandbox,
  { api, authority }: { api: Api; authority: Authority },
  rule: UsageRule = usageByName,
) {
  function measure({ metadata: { name, namespace, labels }, spec, status }: Measured): object | undefined {
    const common = { metadata: { name, namespace, labels }, timestamp: new Date(), window: '15s' };
    if (namespace === undefined) {
      const usage = metrics.rule({ name });
      return usage && { ...common, usage };
    }
    const containers = spec.containers.map((container) => ({
      name: container.name,
      usage: metrics.rule({ name, namespace, container: container.name }),
    }));
    const isMeasured = status?.phase === 'Running' && containers.every(({ usage }) => usage);
    return isMeasured ? { ...common, containers } : undefined;
  }

  async function answer({ pathname, searchParams }: URL): Promise<[status: number, body: object]> {
    const path = pathname.replace(`/apis/${apiVersion}`, '');
    if (path === '') return [200, discovery];
    const [, resource, name] = route.exec(path) ?? [];
    if (resource !== 'pods' && resource !== 'nodes') return notFound();
    // Like metrics-server, it sends a list in one page.
    searchParams.delete('limit');
    const { status, body } = await api.request('GET', `/api/v1${path}?${searchParams.toString()}`);
    if (status !== 200) return [status, body];
    if (name === undefined) {
      const items = body.items.flatMap((item: Measured) => measure(item) ?? []);
      return [200, { apiVersion, kind: `${kinds[resource]}List`, metadata: {}, items }];
    }
    const item = measure(body);
    // metrics-server puts the namespace into the name of a pod that it has not measured.
    const reported = [body.metadata.namespace, name].filter(Boolean).join('/');
    return item ? [200, { apiVersion, kind: kinds[resource], ...item }] : notFound(reported);
  }

  const { cert, key } = await authority.issue(service.name, {
    hosts: [`${service.name}.${service.namespace}.svc`],
  });
  const server = createServer({ cert, key }, (request, response) => {
    answer(new URL(request.url!, 'https://127.0.0.1')).then(
      ([status, body]) =>
        response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body)),
      () => response.destroy(),
    );
  });
  const port = await reservePort(sandbox);
  const metrics = {
    /** A test may replace it at any time. */
    rule,
    /** Leaves the API registered, with nothing behind it. */
    stop(): void {
      server.close().closeAllConnections();
    },
  };
  sandbox.defer(() => metrics.stop());

  await api.post(`/api/v1/namespaces/${service.namespace}/services`, {
    metadata: { name: service.name },
    spec: { type: 'ExternalName', externalName: 'localhost' },
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  await api.post(apiServices, {
    metadata: { name: `${version}.${group}` },
    spec: {
      group,
      version,
      groupPriorityMinimum: 100,
      versionPriority: 100,
      service: { ...service, port },
      caBundle: Buffer.from(authority.cert).toString('base64'),
    },
  });
  await waitFor(() => isDiscovered(api), { what: 'the metrics API', signal: sandbox.signal });
  return metrics;
}

const apiServices = '/apis/apiregistration.k8s.io/v1/apiservices';

const discovery = {
  apiVersion: 'v1',
  kind: 'APIResourceList',
  groupVersion: apiVersion,
  resources: Object.entries(kinds).map(([name, kind]) => ({
    name,
    singularName: '',
    kind,
    namespaced: name === 'pods',
    verbs: ['get', 'list'],
  })),
};

function notFound(name?: string): [number, object] {
  const message = name ? `metrics "${name}" not found` : 'the server could not find the requested resource';
  const failure = { status: 'Failure', reason: 'NotFound', code: 404, message, details: { name } };
  return [404, { apiVersion: 'v1', kind: 'Status', ...failure }];
}

async function isDiscovered(api: Api): Promise<boolean> {
  await api.get(`/apis/${apiVersion}`);
  const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
  const { body } = await api.request('GET', '/apis', undefined, { accept });
  const groups: { metadata: { name: string }; versions: { freshness: string }[] }[] = body.items;
  return groups.find(({ metadata }) => metadata.name === group)?.versions[0]?.freshness === 'Current';
}
