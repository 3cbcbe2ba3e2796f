import { createHash } from 'node:crypto';
import type { ServerResponse } from 'node:http';

/** Pods for a simulated member, at sizes that etcd here could not be filled to in time. */

const columnDefinitions = ['Name', 'Ready', 'Status', 'Restarts', 'Age', 'IP', 'Node'].map((name, index) => ({
  name,
  type: 'string',
  format: index === 0 ? 'name' : '',
  priority: index > 4 ? 1 : 0,
}));
const createdAt = new Date(Date.now() - 30 * 3_600_000).toISOString().replace(/\.\d+/, '');
const hex = (seed: string) => createHash('sha256').update(seed).digest('hex');

function fieldsOf(value: unknown): object {
  if (typeof value !== 'object' || value === null) return {};
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [`f:${key}`, fieldsOf(inner)]));
}

/** About 3 kB. As in a real cluster, its IDs do not compress, and twenty replicas share the rest. */
export function syntheticPod(index: number, resourceVersion = '1') {
  const app = `web-${String(Math.floor(index / 20)).padStart(5, '0')}`;
  const [own, shared] = [hex(`${index}`), hex(app)];
  const image = `registry.example/${app}:${shared.slice(0, 7)}`;
  const resources = { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } };
  const spec = {
    nodeName: `node-${parseInt(own.slice(0, 2), 16)}`,
    restartPolicy: 'Always',
    containers: [
      { name: 'web', image, resources, ports: [{ name: 'http', containerPort: 8080, protocol: 'TCP' }] },
    ],
  };
  const status = {
    phase: 'Running',
    podIP: `10.${index >> 16}.${(index >> 8) & 255}.${index & 255}`,
    startTime: createdAt,
    conditions: ['Initialized', 'Ready', 'ContainersReady', 'PodScheduled'].map((type) => ({
      type,
      status: 'True',
      lastTransitionTime: createdAt,
    })),
    containerStatuses: [
      {
        name: 'web',
        image,
        imageID: `registry.example/${app}@sha256:${shared}`,
        containerID: `containerd://${hex(own)}`,
        ready: true,
        restartCount: 0,
        state: { running: { startedAt: createdAt } },
      },
    ],
  };
  const manager = (name: string, fields: object) => ({
    manager: name,
    operation: 'Update',
    time: createdAt,
    fieldsType: 'FieldsV1',
    fieldsV1: fieldsOf(fields),
  });
  const labels = { app, 'pod-template-hash': shared.slice(8, 18) };
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: app, uid: shared.slice(20, 56), controller: true },
  ];
  const metadata = {
    name: `${app}-${String(index % 20).padStart(2, '0')}${own.slice(40, 44)}`,
    namespace: 'shop',
    uid: own.slice(0, 36),
    resourceVersion,
    creationTimestamp: createdAt,
    labels,
    ownerReferences,
    managedFields: [
      manager('kube-controller-manager', { metadata: { labels, ownerReferences }, spec }),
      manager('kubelet', { status }),
    ],
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec, status };
}

export function asTable(pods: ReturnType<typeof syntheticPod>[], metadata: object, url: URL) {
  const isWhole = url.searchParams.get('includeObject') === 'Object';
  const rows = pods.map((pod) => ({
    cells: [pod.metadata.name, '1/1', 'Running', '0', '30h', pod.status.podIP, pod.spec.nodeName],
    object: isWhole ? pod : { metadata: pod.metadata },
  }));
  return { kind: 'Table', apiVersion: 'meta.k8s.io/v1', metadata, columnDefinitions, rows };
}

/** Answers a list of pods with one page of `count`, and a watch with silence until its timeout. */
export function serveSyntheticPods(url: URL, response: ServerResponse, count: number): void {
  const query = url.searchParams;
  response.writeHead(200, { 'content-type': 'application/json' });
  if (query.has('watch')) {
    response.flushHeaders();
    const timer = setTimeout(() => response.end(), Number(query.get('timeoutSeconds')) * 1000);
    response.once('close', () => clearTimeout(timer));
    return;
  }
  response.end(JSON.stringify(syntheticPodList(url, count)));
}

/** The page that `url` asks for, of `count` pods. */
export function syntheticPodList(url: URL, count: number): object {
  const query = url.searchParams;
  const from = Number(query.get('continue'));
  const to = query.has('fieldSelector')
    ? from
    : Math.min(from + (Number(query.get('limit')) || count), count);
  const pods = Array.from({ length: to - from }, (_, offset) => syntheticPod(from + offset));
  const metadata = { resourceVersion: '1', continue: to > from && to < count ? `${to}` : undefined };
  return query.has('includeObject')
    ? asTable(pods, metadata, url)
    : { kind: 'PodList', metadata, items: pods };
}
