/** The pods of a simulated member in which rollouts go on. Every change is a function of its number, so none is stored. */
import { hash } from 'node:crypto';
import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { asTable, syntheticPod } from '../harness/synthetic-pods.ts';

const replicas = 10;
export const podsPerNamespace = 500;
/** One application in this many is rolled out, again and again. */
const changingShare = 5;
/** The pods that go through each stage together. */
const wavePods = 10 * replicas;
/** A container restarts, its pod is deleted, and one with the next image takes its place. */
const stages = ['restarted', 'terminating', 'deleted', 'pending', 'running'] as const;
const waveChanges = wavePods * stages.length;
/** This is far above the versions of the real API server behind the simulated pods. */
const firstVersion = 1e9;
const startedAt = Date.now();

type Stage = (typeof stages)[number];

const hex = (...seed: unknown[]) => hash('sha256', seed.join(' '));
const uuid = (digits: string) => digits.replace(/(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
const timeOf = (ms: number) => new Date(ms).toISOString().replace(/\.\d+/, '');
export const namespaceOf = (index: number) =>
  `team-${String(Math.floor(index / podsPerNamespace)).padStart(4, '0')}`;

/** About 3.5 kB without managed fields. Its IDs, addresses and times are its own, and its settings its application's. */
export function podAt(index: number, release: number, stage: Stage, version?: number) {
  const number = Math.floor(index / replicas);
  const pod = syntheticPod(20 * number + (index % replicas));
  const { metadata, spec, status } = pod;
  const { app } = metadata.labels;
  const [own, template, shared] = [hex(index, release), hex(app, release), hex(app)];
  const draw = (at: number, digits = 2) => parseInt(own.slice(at, at + digits), 16);
  const ageMs = release > 0 ? 0 : parseInt(shared.slice(0, 7), 16);
  const createdMs = startedAt - ageMs + (release > 0 ? 36 * index : 0) + 200 * draw(40);
  const after = (seconds: number) => timeOf(createdMs + 1000 * seconds);
  const image = `registry.example/${app}:v${41 + release}`;
  const owner = `${app}-${template.slice(0, 10)}`;
  const volume = `kube-api-access-${own.slice(32, 37)}`;
  const mount = { name: volume, readOnly: true, mountPath: '/var/run/secrets/kubernetes.io/serviceaccount' };
  const probe = (path: string) => ({
    httpGet: { path, port: 'http', scheme: 'HTTP' },
    timeoutSeconds: 1,
    periodSeconds: 10,
    successThreshold: 1,
    failureThreshold: 3,
  });
  const tolerate = (taint: string) => ({
    key: `node.kubernetes.io/${taint}`,
    operator: 'Exists',
    effect: 'NoExecute',
    tolerationSeconds: 300,
  });

  Object.assign(metadata, {
    name: `${owner}-${index % replicas}${own.slice(44, 48)}`,
    generateName: `${owner}-`,
    namespace: namespaceOf(index),
    uid: uuid(own),
    resourceVersion: `${version ?? firstVersion - draw(48, 6)}`,
    creationTimestamp: after(0),
    annotations: { 'checksum/config': hex(template), 'prometheus.io/scrape': 'true' },
  });
  metadata.labels['pod-template-hash'] = template.slice(0, 10);
  Object.assign(metadata.ownerReferences[0]!, { name: owner, uid: uuid(template.slice(10)) });
  Object.assign(spec.containers[0]!, {
    image,
    env: [
      { name: 'DATABASE_URL', value: `postgres://${app}:${shared.slice(8, 32)}@db-${number % 97}/app` },
      { name: 'LOG_LEVEL', value: 'info' },
      { name: 'POD_NAME', valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath: 'metadata.name' } } },
    ],
    livenessProbe: probe('/healthz'),
    readinessProbe: probe('/ready'),
    volumeMounts: [mount],
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
    imagePullPolicy: 'IfNotPresent',
  });
  const sources = [
    { serviceAccountToken: { expirationSeconds: 3607, path: 'token' } },
    { configMap: { name: 'kube-root-ca.crt', items: [{ key: 'ca.crt', path: 'ca.crt' }] } },
    { downwardAPI: { items: [{ path: 'namespace', fieldRef: { fieldPath: 'metadata.namespace' } }] } },
  ];
  Object.assign(spec, {
    nodeName: `ip-10-0-${draw(54, 1)}-${draw(55)}.ec2.internal`,
    volumes: [{ name: volume, projected: { sources, defaultMode: 420 } }],
    tolerations: [tolerate('not-ready'), tolerate('unreachable')],
    terminationGracePeriodSeconds: 30,
    dnsPolicy: 'ClusterFirst',
    serviceAccountName: app,
    schedulerName: 'default-scheduler',
  });

  const [hostIP, podIP] = [
    `10.0.${draw(54, 1)}.${draw(55)}`,
    `10.${64 + draw(54, 1)}.${draw(55)}.${draw(57)}`,
  ];
  Object.assign(status, { hostIP, hostIPs: [{ ip: hostIP }], podIP, podIPs: [{ ip: podIP }] });
  Object.assign(status, { startTime: after(0), qosClass: 'Burstable' });
  for (const condition of status.conditions)
    condition.lastTransitionTime = after(condition.type.endsWith('Ready') ? 5 + draw(59, 1) : 0);
  const container = Object.assign(status.containerStatuses[0]!, {
    image,
    imageID: `registry.example/${app}@sha256:${template}`,
    containerID: `containerd://${hex(own)}`,
    state: { running: { startedAt: after(2 + (draw(60, 1) >> 2)) } },
    volumeMounts: [mount],
  });

  if (stage === 'pending') return { ...pod, status: { phase: 'Pending', qosClass: 'Burstable' } };
  if (stage === 'running') return pod;
  const [{ containerID, state }, endedAt] = [container, timeOf(startedAt + 36 * index + 200 * draw(61))];
  Object.assign(container, {
    restartCount: 1,
    containerID: `containerd://${hex(own, 'again')}`,
    state: { running: { startedAt: endedAt } },
    lastState: {
      terminated: { exitCode: 137, reason: 'OOMKilled', ...state.running, finishedAt: endedAt, containerID },
    },
  });
  if (stage !== 'restarted')
    Object.assign(metadata, { deletionTimestamp: endedAt, deletionGracePeriodSeconds: 30 });
  return pod;
}

/** As many changes as there are pods roll out each changing application once, in a scattered order. */
export class ChangingPods {
  /** How many changes may happen. It is a whole number of waves. */
  allowed = 0;
  #happened = 0;
  readonly #count: number;
  /** The changing applications, in the order of their rollouts, and the place of each in that order. */
  readonly #order: number[];
  readonly #places: Map<number, number>;

  constructor(count: number) {
    this.#count = count;
    this.#order = Array.from({ length: count / replicas / changingShare }, (_, at) => at * changingShare)
      .map((app) => ({ app, key: hex(app) }))
      .sort((a, b) => (a.key < b.key ? -1 : 1))
      .map(({ app }) => app);
    this.#places = new Map(this.#order.map((app, place) => [app, place]));
  }

  change(number: number) {
    const inRelease = number % this.#count;
    const place = Math.floor(inRelease / waveChanges) * wavePods + (inRelease % wavePods);
    const index = this.#order[Math.floor(place / replicas)]! * replicas + (place % replicas);
    const stage = stages[Math.floor((inRelease % waveChanges) / wavePods)]!;
    const isNew = stage === 'pending' || stage === 'running';
    const release = Math.floor(number / this.#count) + Number(isNew);
    const type = { deleted: 'DELETED', pending: 'ADDED' }[stage as string] ?? 'MODIFIED';
    return { type, pod: podAt(index, release, stage, firstVersion + number + 1) };
  }

  serve(url: URL, response: ServerResponse): unknown {
    response.writeHead(200, { 'content-type': 'application/json' });
    return url.searchParams.has('watch') ? this.#watch(url, response) : this.#list(url, response);
  }

  #list(url: URL, response: ServerResponse): void {
    const query = url.searchParams;
    if (query.has('fieldSelector')) {
      const metadata = { resourceVersion: `${firstVersion + this.#happened}` };
      return void response.end(JSON.stringify({ metadata, items: [] }));
    }
    this.#happened = Math.ceil(this.#happened / waveChanges) * waveChanges;
    const [from = 0, happened = this.#happened] = query.get('continue')?.split(' ').map(Number) ?? [];
    const to = Math.min(from + Number(query.get('limit')), this.#count);
    const pods = Array.from({ length: to - from }, (_, offset) => this.#after(happened, from + offset));
    const metadata = {
      resourceVersion: `${firstVersion + happened}`,
      continue: to < this.#count ? `${to} ${happened}` : undefined,
    };
    response.end(JSON.stringify(asTable(pods as never, metadata, url)));
  }

  /** The pod at this index after a whole number of waves. */
  #after(happened: number, index: number) {
    const place = this.#places.get(Math.floor(index / replicas));
    if (place === undefined) return podAt(index, 0, 'running');
    const isDone = place * replicas * stages.length < happened % this.#count;
    return podAt(index, Math.floor(happened / this.#count) + Number(isDone), 'running');
  }

  async #watch(url: URL, response: ServerResponse): Promise<void> {
    const endsAt = Date.now() + 1000 * Number(url.searchParams.get('timeoutSeconds'));
    const closed = once(response, 'close');
    response.flushHeaders();
    let next = Number(url.searchParams.get('resourceVersion')) - firstVersion;
    while (Date.now() < endsAt && !response.destroyed) {
      let text = '';
      for (const end = Math.min(next + wavePods, this.allowed); next < end; next++) {
        const { type, pod } = this.change(next);
        const object = asTable([pod as never], { resourceVersion: pod.metadata.resourceVersion }, url);
        text += `${JSON.stringify({ type, object })}\n`;
      }
      this.#happened = Math.max(this.#happened, next);
      const sent = new Promise((resolve) => (text ? response.write(text, resolve) : setTimeout(resolve, 50)));
      await Promise.race([sent, closed]);
    }
    response.end();
  }
}
