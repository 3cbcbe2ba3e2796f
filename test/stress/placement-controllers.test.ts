import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { appsPath, createPlacement, workload } from '../e2e/support/placements.ts';
import { byImage, type PodDriver } from '../harness/drive-pods.ts';
import { memberClustersPath, placementPath } from '../harness/paths.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// The members run their real controllers, and only the kubelet is a stand-in.
const names = ['m1', 'm2'];
const pods: Record<string, PodDriver> = {};
/** The pods of these workloads do not start in m2. */
const heldInM2 = new Set<string>();
let fleet: Fleet;

beforeAll(async () => {
  const joinFlags = ['--interval=1s', '--edit-namespaces=default'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: 'workloads', joinFlags })),
  });
  pods.m1 = fleet.member('m1').drivePods();
  pods.m2 = fleet
    .member('m2')
    .drivePods((pod) => (heldInM2.has(pod.metadata.labels?.app) ? undefined : byImage(pod)));
});
afterAll(() => fleet?.stop());

const m1 = () => fleet.member('m1').api;
const podSpec = (image: string, rest = {}) => ({ containers: [{ name: 'main', image }], ...rest });
const deployment = (name: string, image: string, { replicas = 1, pod = {}, ...rest } = {}) =>
  workload(replicas, {
    name,
    template: { metadata: { labels: { app: name } }, spec: podSpec(image, pod) },
    ...rest,
  });
const job = (name: string, image: string, rest = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: { backoffLimit: 0, template: { spec: podSpec(image, { restartPolicy: 'Never' }) }, ...rest },
});
const configMap = (name: string, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});
const autoscaler = (name: string, minReplicas: number) => ({
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name },
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, minReplicas, maxReplicas: 9 },
});
const exists = async (path: string, api = m1()) => (await api.request('GET', path)).status === 200;
const configMapPath = (name: string) => `/api/v1/namespaces/default/configmaps/${name}`;
const jobPath = (name: string) => `/apis/batch/v1/namespaces/default/jobs/${name}`;

async function place(name: string, manifests: object[], clusters: object = { names: ['m1'] }) {
  const { api } = fleet.controlPlane;
  const path = placementPath('default', name);
  await createPlacement(api, 'default', name, { manifests, clusters });
  const readyOf = ({ status }) => status?.conditions.find(({ type }) => type === 'Ready');
  /** Waits until the condition Ready is about the current spec and has this reason. */
  const reach = async (reason: string, check = (_status) => true) =>
    (
      await waitFor(() => api.get(path), {
        until: (seen) =>
          seen.status?.observedGeneration === seen.metadata.generation &&
          readyOf(seen).reason === reason &&
          check(seen.status),
        what: `${name} to be ${reason}`,
      })
    ).status;
  return { path, reach, edit: (spec: object) => api.patch(path, { spec }) };
}

describe.concurrent('beside real controllers', () => {
  test('a Job is in progress until it ends, is replaced only after that, and a failed one is failed', async () => {
    const placement = await place('task', [job('task', 'stuck:1')]);
    await placement.reach('ReplicasNotReady');
    await placement.edit({ manifests: [job('task', 'fail:2')] });
    const { clusters } = await placement.reach('NotApplied', (status) => status.clusters[0].needsAction);
    expect(clusters[0].message).toContain('kubectl --context m1 delete jobs.batch/task -n default');
    await m1().delete(jobPath('task'), { propagationPolicy: 'Background' });
    await placement.reach('Failed');
    await placement.edit({ manifests: [job('task', 'task:3')] });
    await placement.reach('Ready');
    expect(pods.m1.runsOf('task')).toBe(3);
  });

  test.for([
    ['in the Placement', 'own', true],
    ['that only the member has', 'other', false],
  ])('the count of an autoscaler %s stands through a new version', async ([, name, isPlaced]) => {
    const scaler = autoscaler(name, 4);
    const manifests = (image: string) => [
      deployment(name, image, { replicas: 2 }),
      ...(isPlaced ? [scaler] : []),
    ];
    const placement = await place(name, manifests('web:1'));
    if (!isPlaced)
      await m1().post('/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers', scaler);
    await placement.reach('Ready', ({ clusters }) => clusters[0].readyReplicas === 4);
    await placement.edit({ manifests: manifests('web:2') });
    expect((await placement.reach('Ready')).clusters).toMatchObject([{ replicas: 4, readyReplicas: 4 }]);
    const rescales = await m1().get(
      `/api/v1/namespaces/default/events?fieldSelector=reason=SuccessfulRescale,involvedObject.name=${name}`,
    );
    expect(rescales.items.map(({ count }) => count)).toEqual([1]);
  });

  test('a renamed ConfigMap stays through a rollout that fails, and a rollback is not called failed', async () => {
    const version = (settings: string, image: string) => [
      configMap(settings),
      deployment('renamed', image, {
        progressDeadlineSeconds: 3,
        pod: { volumes: [{ name: 'settings', configMap: { name: settings } }] },
      }),
    ];
    const placement = await place('renamed', version('settings-1', 'web:1'));
    await placement.reach('Ready');
    await placement.edit({ manifests: version('settings-2', 'stuck:2') });
    await placement.reach('Failed');
    expect(await exists(configMapPath('settings-1'))).toBe(true);

    const { metadata } = await placement.edit({ manifests: version('settings-1', 'web:1') });
    await placement.reach('Ready');
    expect(await exists(configMapPath('settings-2'))).toBe(false);
    const query = `watch=1&timeoutSeconds=1&fieldSelector=metadata.name=renamed&resourceVersion=${metadata.resourceVersion}`;
    const history = await fleet.controlPlane.kubectl([
      'get',
      '--raw',
      `${placementPath('default')}?${query}`,
    ]);
    expect(history.stdout).toContain('"reason":"Ready"');
    expect(history.stdout).not.toContain('"reason":"Failed"');
  });

  test('a change that an apply alone cannot make lands, and its repair is an Event', async () => {
    const service = (spec: object) => ({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'mixed' },
      spec,
    });
    const probed = (readinessProbe: object) => ({
      containers: [{ name: 'main', image: 'web:1', readinessProbe }],
    });
    const pod = probed({ httpGet: { port: 80 } });
    const placement = await place('mixed', [
      service({ ports: [{ port: 80 }] }),
      deployment('mixed', 'web:1', { pod: { ...pod, nodeSelector: { disk: 'ssd' } } }),
    ]);
    await placement.reach('Ready');
    await m1().patch(`${appsPath('default')}/mixed`, {
      spec: {
        strategy: { rollingUpdate: { maxSurge: 3 } },
        template: { spec: probed({ tcpSocket: { port: 80 } }) },
      },
    });
    const events =
      '/api/v1/namespaces/default/events?fieldSelector=reason=DriftRepaired,involvedObject.name=mixed';
    const { items } = await waitFor(() => fleet.controlPlane.api.get(events), {
      until: (list) => list.items.length > 0,
    });
    expect(items).toMatchObject([
      { message: expect.stringContaining('Deployment/mixed in m1 was changed by local-fleet') },
    ]);

    const strategy = { type: 'Recreate' };
    await placement.edit({
      manifests: [
        service({ type: 'ExternalName', externalName: 'db.example' }),
        deployment('mixed', 'web:1', { pod, strategy }),
      ],
    });
    await placement.reach('Ready');
    const { spec } = await m1().get(`${appsPath('default')}/mixed`);
    expect([spec.strategy, spec.template.spec.nodeSelector]).toEqual([strategy, undefined]);
  });

  test('a ReplicaSet that moves keeps its pods until those of the new cluster are ready', async () => {
    heldInM2.add('moved');
    const path = `${appsPath('default', 'replicasets')}/moved`;
    const placement = await place('moved', [workload(2, { name: 'moved', kind: 'ReplicaSet' })]);
    await placement.reach('Ready');
    await placement.edit({ clusters: { names: ['m2'] } });
    const { oldCopies } = await placement.reach('ReplicasNotReady');
    expect([oldCopies, (await m1().get(path)).status.readyReplicas]).toMatchObject([[{ name: 'm1' }], 2]);
    heldInM2.delete('moved');
    await placement.reach('Ready');
    expect(await exists(path)).toBe(false);
  });

  test('a custom resource is ready by its kind, its condition or its author', async () => {
    const define = (kind: string, subresources?: object) =>
      m1().post('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
        metadata: { name: `${kind.toLowerCase()}s.example.com` },
        spec: {
          group: 'example.com',
          scope: 'Namespaced',
          names: { kind, plural: `${kind.toLowerCase()}s` },
          versions: [
            {
              name: 'v1',
              served: true,
              storage: true,
              subresources,
              schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
            },
          ],
        },
      });
    await Promise.all([define('Rule'), define('Database', { status: {} })]);
    const rbac = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
    const rules = [{ apiGroups: ['example.com'], resources: ['*'], verbs: ['*'] }];
    const labels = { 'rbac.authorization.k8s.io/aggregate-to-edit': 'true' };
    await m1().post(rbac, { metadata: { name: 'examples', labels }, rules });
    await waitFor(() => m1().get(`${rbac}/edit`), {
      until: (role) => JSON.stringify(role).includes('example.com'),
    });
    await waitFor(() => m1().get('/apis/example.com/v1'), {
      until: ({ resources }) => resources.length === 3,
    });

    const custom = (kind: string) => ({ apiVersion: 'example.com/v1', kind, metadata: { name: 'one' } });
    const placement = await place('custom', [custom('Rule'), custom('Database')]);
    const { clusters } = await placement.reach('ReadinessUnknown');
    expect(clusters[0].message).toMatch(/Database\/one is unknown.*ready-when/);
    await m1().patch('/apis/example.com/v1/namespaces/default/databases/one/status', {
      status: { conditions: [{ type: 'Ready', status: 'True' }] },
    });
    await placement.reach('Ready');
  });
});

test('a Job with a TTL runs once in each cluster, through a new version and a new hub', async () => {
  const once = job('once', 'migrate:1', { ttlSecondsAfterFinished: 0 });
  const placement = await place('once', [once], { names });
  await placement.reach('Ready');
  await waitFor(async () => !(await exists(jobPath('once'))));
  await fleet.hub.stop('SIGKILL');
  await placement.edit({ manifests: [once, configMap('later')] });
  await fleet.hub.start();
  expect((await placement.reach('Ready')).runs).toMatchObject([
    { clusters: { m1: 'Succeeded', m2: 'Succeeded' } },
  ]);
  expect(names.map((name) => pods[name].runsOf('once'))).toEqual([1, 1]);
});

test('a Placement whose old value is put back in etcd rolls nothing back when its binding changes', async () => {
  const { api } = fleet.controlPlane;
  const label = (name: string, value: string) =>
    api.patch(`${memberClustersPath}/${name}`, { metadata: { labels: { restored: value } } });
  await label('m1', 'yes');
  const settings = (version: string) => [configMap('restored', { version })];
  const placement = await place('restored', settings('1'), {
    selector: { matchLabels: { restored: 'yes' } },
  });
  await placement.reach('Ready');
  const key = btoa(`${fleet.controlPlane.roots.etcdPrefix}/kubectl-fed.dev/placements/default/restored`);
  const [{ value }] = (await fleet.controlPlane.etcd.api.post('/v3/kv/range', { key })).kvs;
  await placement.edit({ manifests: settings('2') });
  await placement.reach('Ready');

  await fleet.controlPlane.etcd.api.post('/v3/kv/put', { key, value });
  await label('m2', 'yes');
  const { clusters } = await placement.reach('NotApplied', (status) => status.clusters[1]?.applied);
  expect(clusters[0]).toMatchObject({ name: 'm1', newerRevision: 2, needsAction: true });
  expect((await m1().get(configMapPath('restored'))).data).toEqual({ version: '2' });

  await placement.edit({ manifests: settings('3') });
  await placement.reach('Ready');
  expect((await m1().get(configMapPath('restored'))).data).toEqual({ version: '3' });
});
