import { setTimeout as sleep } from 'node:timers/promises';
import type { ResourceRef } from '../../shared/kube/objects.ts';
import { ResourceClient } from '../../shared/kube/resource-client.ts';
import type { ApiRequest, ApiResponse } from '../../shared/kube/transport.ts';
import { syntheticPodList } from './synthetic-pods.ts';

const kindsByGroup = {
  '': ['Pod', 'Node', 'Namespace', 'Service', 'Event', 'PersistentVolumeClaim'],
  apps: ['Deployment', 'StatefulSet', 'DaemonSet'],
  batch: ['Job'],
};

function discovery(groups: (keyof typeof kindsByGroup)[]) {
  const resourceOf = (kind: string) => ({
    resource: `${kind.toLowerCase()}s`,
    singularResource: kind.toLowerCase(),
    scope: kind === 'Node' || kind === 'Namespace' ? 'Cluster' : 'Namespaced',
    responseKind: { kind },
  });
  const items = groups.map((name) => ({
    metadata: { name },
    versions: [{ version: 'v1', resources: kindsByGroup[name].map(resourceOf) }],
  }));
  return { kind: 'APIGroupDiscoveryList', items };
}

function namespaceList({ searchParams }: URL): object {
  const metadata = { resourceVersion: '1' };
  const object = {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { ...metadata, name: 'shop', uid: 'shop' },
  };
  if (!searchParams.has('includeObject')) return { kind: 'NamespaceList', metadata, items: [object] };
  const columnDefinitions = [{ name: 'Name', type: 'string', format: 'name' }];
  return { kind: 'Table', metadata, columnDefinitions, rows: [{ cells: ['shop'], object }] };
}

/**
 * In place of an agent's client of its API server, without sockets. It has the resources that a hub remembers, and claims,
 * all empty but for one namespace and its `pods` pods, and nothing ever changes. Answers are made once, so one serves a whole fleet.
 */
export function createSimulatedApi(pods: number) {
  const answers = new Map<string, Buffer>();
  function answer(url: URL): object {
    if (url.pathname === '/api') return discovery(['']);
    if (url.pathname === '/apis') return discovery(['apps', 'batch']);
    if (url.pathname === '/api/v1/namespaces/kube-system') return { metadata: { uid: 'simulated' } };
    if (url.pathname === '/api/v1/namespaces' && !url.searchParams.has('fieldSelector'))
      return namespaceList(url);
    return syntheticPodList(url, url.pathname.endsWith('/pods') ? pods : 0);
  }
  return {
    connection: { server: new URL('https://simulated.invalid') },
    dropConnections() {},
    resource(resource: ResourceRef, namespace?: string) {
      return new ResourceClient(this, resource, namespace);
    },
    async close() {},
    /** The agent asks this way only for its Leases. */
    json: async () => ({ items: [{ metadata: { name: 'fed-agent-1', resourceVersion: '1' } }] }),
    async request({ path, query = {}, signal }: ApiRequest): Promise<ApiResponse> {
      async function* body() {
        if (query.watch) return await sleep(Number(query.timeoutSeconds) * 1000, undefined, { signal });
        const key = path + JSON.stringify(query);
        if (!answers.has(key)) {
          const given = Object.entries(query).flatMap(([name, value]) =>
            value === undefined ? [] : [[name, `${value}`]],
          );
          const url = new URL(`https://simulated.invalid${path}?${new URLSearchParams(given).toString()}`);
          answers.set(key, Buffer.from(JSON.stringify(answer(url))));
        }
        yield answers.get(key)!;
      }
      return { status: 200, headers: {}, body: body() };
    },
  };
}
