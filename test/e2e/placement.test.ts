import { once } from 'node:events';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { rankReplicas } from '../../agent/hub/peers/membership.ts';
import { queryPath } from '../../shared/api/endpoints.ts';
import {
  cleanUpFinalizer,
  leaveAnnotation,
  placementLabel,
  placementPolicy,
  rebalanceAnnotation,
  revisionAnnotation,
  rollbackPrefix,
} from '../../shared/api/placement.ts';
import { readyAnnotation } from '../../shared/kube/readiness.ts';
import { memberClustersPath, placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { appsPath, createPlacement, markReady, workload } from './support/placements.ts';

const names = ['a', 'b', 'c'];
const namespaces = [
  'split',
  'drift',
  'repair',
  'foreign',
  'claims',
  'fence',
  'cut',
  'down',
  'leave',
  'guard',
];
const divided = { mode: 'Divided' };
let fleet: Fleet;

beforeAll(async () => {
  fleet = await startFleet({ controlPlane: { controllers: false }, members: [], hub: { startBalancer } });
  const createNamespaces = ({ api }) =>
    Promise.all(namespaces.map((name) => api.post('/api/v1/namespaces', { metadata: { name } })));
  const joinFlags = ['--interval', '1s', '--edit-namespaces', namespaces.join()];
  await createNamespaces(fleet.controlPlane);
  await Promise.all(
    names.map(async (name) => {
      const member = await fleet.addCluster({ name, controllers: false, labels: { env: 'prod' }, joinFlags });
      await createNamespaces(member);
      outputOf(await member.join(), 'kubectl fed join');
      await member.startAgent();
      await fleet.waitForState(name, 'Ready');
    }),
  );
});
afterAll(() => fleet?.stop());

const hubApi = () => fleet.controlPlane.api;
const apiOf = (name: string) => fleet.member(name).api;
const eventually = (check: () => Promise<unknown>) =>
  waitFor(() => check().then(() => true), { timeoutMs: 25_000, intervalMs: 150 });
const configMap = (name: string, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});
const configMapPath = (namespace: string, name = '') => `/api/v1/namespaces/${namespace}/configmaps/${name}`;
const expectAnswer = (api, path: string, status: number) =>
  eventually(async () => expect((await api.request('GET', path)).status).toBe(status));
const condition = (type: string, status: string, reason?: string) => ({
  conditions: expect.arrayContaining([expect.objectContaining({ type, status, ...(reason && { reason }) })]),
});

/** Makes a Placement whose workload has its name. */
async function place(namespace: string, spec: object, { name = 'web', resource = 'deployments' } = {}) {
  await createPlacement(hubApi(), namespace, name, spec);
  const path = placementPath(namespace, name);
  const workloads = appsPath(namespace, resource);
  async function copies() {
    const answers = await Promise.all(
      names.map((member) => apiOf(member).request('GET', `${workloads}/${name}`)),
    );
    return answers.flatMap(({ status, body }, index) => (status === 404 ? [] : [[names[index], body]]));
  }
  const running = async () =>
    Object.fromEntries((await copies()).map(([member, copy]) => [member, copy.spec.replicas]));
  const status = async () => (await hubApi().get(path)).status;
  const ready = async () =>
    Promise.all((await copies()).map(([member, copy]) => markReady(apiOf(member), workloads, copy)));
  return {
    path,
    status,
    running,
    ready,
    edit: (change: object) => hubApi().patch(path, { spec: change }),
    rebalance: (token: string) =>
      hubApi().patch(path, { metadata: { annotations: { [rebalanceAnnotation]: token } } }),
  };
}

const expectRunning = ({ running }, counts: object) =>
  eventually(async () => expect(await running()).toEqual(counts));
const expectStatus = ({ status }, part: object) =>
  eventually(async () => {
    const seen = await status();
    try {
      expect(seen).toMatchObject(part);
    } catch {
      throw new Error(`${JSON.stringify(seen)} is not like ${JSON.stringify(part)}`);
    }
  });
/** Lets pods get ready until the members run these counts, and the status says so. */
const expectSettled = ({ ready, running, status }, counts: object) =>
  eventually(async () => {
    await ready();
    expect(await running()).toEqual(counts);
    expect(await status()).toMatchObject({ ...condition('Ready', 'True'), oldCopies: [] });
  });

describe.concurrent('in a healthy fleet', () => {
  test('replicas are split by weight, stay when labels change, and move on rebalance once the new ones are ready', async () => {
    const weights = [
      { names: ['a'], weight: 1 },
      { names: ['b'], weight: 2 },
    ];
    const clusters = { selector: { matchExpressions: [{ key: 'closed', operator: 'DoesNotExist' }] } };
    const web = await place('split', {
      manifests: [workload(9)],
      clusters,
      replicas: { ...divided, weights },
    });
    await expectRunning(web, { a: 3, b: 6 });
    await expectStatus(web, condition('Ready', 'False', 'ReplicasNotReady'));
    await expectSettled(web, { a: 3, b: 6 });

    await web.edit({
      replicas: {
        weights: [
          { names: ['a'], weight: 2 },
          { names: ['b'], weight: 1 },
        ],
      },
    });
    await expectStatus(web, { observedGeneration: 2, ...condition('Applied', 'True') });
    await expectRunning(web, { a: 6, b: 6 });
    await expectSettled(web, { a: 6, b: 3 });

    await hubApi().patch(`${memberClustersPath}/b`, { metadata: { labels: { closed: 'yes' } } });
    const witness = await place(
      'split',
      { manifests: [workload(1, { name: 'witness' })], clusters },
      { name: 'witness' },
    );
    await expectSettled(witness, { a: 1, c: 1 });
    await expectSettled(web, { a: 6, b: 3 });
    await web.rebalance('1');
    await expectStatus(web, { rebalanced: '1', oldCopies: [{ name: 'b' }], ...condition('Applied', 'True') });
    await expectRunning(web, { a: 9, b: 3 });
    await expectSettled(web, { a: 9 });
  });

  test('drift is repaired, what left the spec is pruned, and deletion cleans up', async () => {
    const web = await place('drift', {
      manifests: [workload(2), configMap('old'), configMap('settings', { a: '1', b: '2' })],
    });
    await expectSettled(web, { a: 2, b: 2, c: 2 });
    await apiOf('a').patch(`${appsPath('drift')}/web`, { spec: { replicas: 7 } });
    await apiOf('b').delete(`${appsPath('drift')}/web`);
    await expectSettled(web, { a: 2, b: 2, c: 2 });
    const { labels, annotations } = (await apiOf('a').get(configMapPath('drift', 'old'))).metadata;
    await apiOf('a').post(configMapPath('drift'), { metadata: { name: 'backup', labels, annotations } });
    await apiOf('a').post(configMapPath('foreign'), { metadata: { name: 'old', labels, annotations } });

    await web.edit({ manifests: [workload(2), configMap('settings', { a: '1' })] });
    await expectStatus(web, { observedGeneration: 2 });
    await expectSettled(web, { a: 2, b: 2, c: 2 });
    await expectAnswer(apiOf('a'), configMapPath('drift', 'old'), 404);
    expect((await apiOf('a').get(configMapPath('drift', 'settings'))).data).toEqual({ a: '1' });
    await hubApi().delete(web.path);
    await expectAnswer(hubApi(), web.path, 404);
    await expectRunning(web, {});
    const { items } = await apiOf('a').get(configMapPath('drift'));
    expect(items.map(({ metadata }) => metadata.name)).toEqual(['backup']);
    await expectAnswer(apiOf('a'), configMapPath('foreign', 'old'), 200);
  });

  test('drift that an apply cannot undo is repaired or reported, and each repair is an Event', async () => {
    const text = 'a\u0085b\u0080c\u2028d\ufffe\u007f\u0000😀\r\n';
    const service = {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'edge' },
      spec: { ports: [{ name: 'http', port: 80 }] },
    };
    const manifests = [service, configMap('edge', { text }), workload(1, { name: 'edge' })];
    const edge = await place('repair', { manifests, clusters: { names: ['a'] } }, { name: 'edge' });
    await expectSettled(edge, { a: 1 });
    expect((await apiOf('a').get(configMapPath('repair', 'edge'))).data).toEqual({ text });

    const servicePath = '/api/v1/namespaces/repair/services/edge';
    const { metadata, spec } = await apiOf('a').get(servicePath);
    await apiOf('a').patch(`${servicePath}?fieldManager=by-hand`, {
      spec: { ports: [{ name: 'http', port: 81 }] },
    });
    await eventually(async () =>
      expect(await apiOf('a').get(servicePath)).toMatchObject({ metadata: { uid: metadata.uid }, spec }),
    );
    await edge.edit({
      manifests: manifests.with(2, workload(1, { name: 'edge', strategy: { type: 'Recreate' } })),
    });
    await expectStatus(edge, { observedGeneration: 2, ...condition('Applied', 'True') });
    expect((await apiOf('a').get(`${appsPath('repair')}/edge`)).spec.strategy).toEqual({ type: 'Recreate' });

    // As `kubectl replace` does, this drops the hub's label.
    await apiOf('a').put(`${appsPath('repair')}/edge?fieldManager=replacer`, workload(3, { name: 'edge' }));
    await expectSettled(edge, { a: 1 });

    await apiOf('a').patch(configMapPath('repair', 'edge'), { data: { text: 'other' }, immutable: true });
    const command = 'run: kubectl --context a delete configmaps/edge -n repair';
    await expectStatus(edge, {
      clusters: [{ needsAction: true, message: expect.stringContaining(command) }],
    });
    await apiOf('a').delete(configMapPath('repair', 'edge'));
    await expectSettled(edge, { a: 1 });
    await eventually(async () => {
      const { items } = await hubApi().get(
        '/api/v1/namespaces/repair/events?fieldSelector=involvedObject.kind=Placement,involvedObject.name=edge',
      );
      expect(items.map(({ message }) => message).sort((x, y) => x.localeCompare(y))).toEqual([
        'ConfigMap/edge in a was deleted, and has been repaired',
        'Deployment/edge in a was changed by replacer, and has been repaired',
        'Service/edge in a was changed by by-hand, and has been repaired',
      ]);
    });
  });

  test('a count of zero goes with the share that asked for it', async () => {
    const manifests = [workload(undefined, { name: 'unset' })];
    const unset = await place(
      'repair',
      { manifests, clusters: { names: ['a', 'b'] }, replicas: divided },
      { name: 'unset' },
    );
    await expectSettled(unset, { a: 1, b: 0 });
    await unset.edit({ replicas: null });
    await expectSettled(unset, { a: 1, b: 1 });
  });

  test("somebody else's object is never adopted, overwritten or deleted", async () => {
    const theirs = await apiOf('a').post(appsPath('foreign'), workload(5));
    const web = await place('foreign', { manifests: [workload(1)] });
    const refused = { applied: false, message: expect.stringContaining('was not made by this Placement') };
    await expectStatus(web, {
      clusters: [refused, { applied: true }, { applied: true }],
      ...condition('Applied', 'False'),
    });
    await hubApi().delete(web.path);
    await expectAnswer(hubApi(), web.path, 404);
    await expectRunning(web, { a: 5 });
    expect(await apiOf('a').get(`${appsPath('foreign')}/web`)).toEqual(theirs);
  });

  test('claims outlive their Placement, and a StatefulSet that owns one is not deleted', async () => {
    const claim = {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      // No controller here binds it.
      metadata: { name: 'data', annotations: { [readyAnnotation]: 'applied' } },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    };
    const persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete', whenScaled: 'Delete' };
    const manifests = [workload(1, { kind: 'StatefulSet', persistentVolumeClaimRetentionPolicy }), claim];
    const web = await place(
      'claims',
      { manifests, clusters: { names: ['a'] } },
      { resource: 'statefulsets' },
    );
    await expectSettled(web, { a: 1 });
    const { metadata, spec } = await apiOf('a').get(`${appsPath('claims', 'statefulsets')}/web`);
    expect(spec.persistentVolumeClaimRetentionPolicy).toEqual({
      whenDeleted: 'Retain',
      whenScaled: 'Retain',
    });

    const claimPath = '/api/v1/namespaces/claims/persistentvolumeclaims/data';
    const owner = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'web', uid: metadata.uid };
    await apiOf('a').patch(claimPath, { metadata: { ownerReferences: [owner] } });
    await hubApi().delete(web.path);
    await expectStatus(web, { oldCopies: [{ message: expect.stringContaining('owns the claim data') }] });
    await apiOf('a').patch(claimPath, { metadata: { ownerReferences: null } });
    await expectAnswer(hubApi(), web.path, 404);
    await expectRunning(web, {});
    expect((await apiOf('a').get(claimPath)).metadata.deletionTimestamp).toBeUndefined();
  });

  test('--cascade=orphan leaves the copies, and a Placement made anew, as by a restore, takes only those handed over', async () => {
    const spec = { manifests: [workload(1, { name: 'orphan' })], clusters: { names: ['a', 'b'] } };
    const web = await place('fence', spec, { name: 'orphan' });
    await expectSettled(web, { a: 1, b: 1 });
    await hubApi().delete(web.path, { propagationPolicy: 'Orphan' });
    await eventually(async () =>
      expect((await hubApi().get(web.path)).metadata.finalizers).toEqual(['orphan']),
    );
    // The garbage collector's part.
    await hubApi().patch(web.path, { metadata: { finalizers: [] } });

    await place('fence', { ...spec, manifests: [workload(2, { name: 'orphan' })] }, { name: 'orphan' });
    const refused = { applied: false, message: expect.stringContaining('belongs to another Placement') };
    await expectStatus(web, { clusters: [refused, refused] });
    const labels = { [placementLabel]: (await hubApi().get(web.path)).metadata.uid };
    await apiOf('a').patch(`${appsPath('fence')}/orphan`, { metadata: { labels } });
    await web.rebalance('1');
    await expectRunning(web, { a: 2, b: 1 });
    await hubApi().delete(web.path);
    await expectAnswer(hubApi(), web.path, 404);
    await expectRunning(web, { b: 1 });
  });

  test('a kind that can be read only in the edit namespaces is placed and repaired too', async () => {
    const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'lock' } };
    const web = await place('fence', { manifests: [lease], clusters: { names: ['a'] } }, { name: 'lock' });
    await expectStatus(web, condition('Ready', 'True'));
    const path = '/apis/coordination.k8s.io/v1/namespaces/fence/leases/lock';
    await apiOf('a').delete(path);
    await expectAnswer(apiOf('a'), path, 200);
  });

  test('a copy of a newer revision is not overwritten until a rebalance asks to roll back', async () => {
    const web = await place('fence', { manifests: [workload(1)], clusters: { names: ['a'] } });
    await expectSettled(web, { a: 1 });
    const newer = { metadata: { annotations: { [revisionAnnotation]: '50' } }, spec: { replicas: 4 } };
    await apiOf('a').patch(`${appsPath('fence')}/web`, newer);
    await expectStatus(web, {
      clusters: [{ applied: false, message: expect.stringContaining('revision 50') }],
    });
    await web.rebalance('1');
    await expectStatus(web, { rebalanced: '1', clusters: [{ newerRevision: 50, needsAction: true }] });
    await expectRunning(web, { a: 4 });
    await web.rebalance(`${rollbackPrefix}2`);
    await expectSettled(web, { a: 1 });
  });

  test('nothing is placed outside the namespaces and kinds that a member allows', async () => {
    const outside = await place('default', { manifests: [workload(1)] });
    await expectStatus(outside, condition('Scheduled', 'False', 'NoClusterFits'));
    await expectRunning(outside, {});
    const quota = { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'all' } };
    const above = await place('guard', { manifests: [quota], clusters: { names: ['a'] } }, { name: 'quota' });
    await expectStatus(above, {
      clusters: [{ applied: false, message: expect.stringContaining('forbidden') }],
    });
    await expectAnswer(apiOf('a'), '/api/v1/namespaces/guard/resourcequotas/all', 404);
  });
});

test('a broken tunnel only delays changes, while a cluster that is down fails over, but for StatefulSets', async () => {
  const spec = (clusters: string[], manifest: object) => ({
    manifests: [manifest],
    clusters: { names: clusters },
    replicas: divided,
    failoverAfter: '1s',
  });
  const cut = await place('cut', spec(['a', 'b'], workload(4)));
  const down = await place('down', spec(['a', 'c'], workload(4)));
  const stateful = await place('down', spec(['a', 'c'], workload(4, { name: 'db', kind: 'StatefulSet' })), {
    name: 'db',
    resource: 'statefulsets',
  });
  const patient = await place(
    'down',
    { ...spec(['a', 'c'], workload(4, { name: 'patient' })), failoverAfter: undefined },
    { name: 'patient' },
  );
  await Promise.all([
    expectSettled(cut, { a: 2, b: 2 }),
    ...[down, stateful, patient].map((each) => expectSettled(each, { a: 2, c: 2 })),
  ]);

  fleet.member('b').relays.tunnel.refuse();
  fleet.member('c').relays.api.refuse();
  await Promise.all([fleet.waitForState('b', 'TunnelDown'), fleet.waitForState('c', 'APIServerDown')]);
  await expectStatus(cut, {
    clusters: [{}, { stale: true, readyReplicas: 2 }],
    ...condition('Ready', 'Unknown'),
  });
  await cut.edit({ manifests: [workload(6)] });
  await expectRunning(down, { a: 4, c: 2 });
  await expectStatus(down, { clusters: [{ name: 'a' }], oldCopies: [{ name: 'c', reason: 'FailedOver' }] });
  await expectStatus(cut, { clusters: [{ applied: true }, { replicas: 3, applied: false, stale: true }] });
  await expectRunning(cut, { a: 3, b: 2 });
  await expectStatus(stateful, {
    clusters: [{ replicas: 2 }, { message: expect.stringContaining('never fails over') }],
  });
  await expectStatus(patient, { clusters: [{ replicas: 2 }, { replicas: 2, stale: true }] });

  await fleet.heal();
  await Promise.all([
    expectSettled(cut, { a: 3, b: 3 }),
    expectSettled(stateful, { a: 2, c: 2 }),
    expectSettled(patient, { a: 2, c: 2 }),
  ]);
  await expectRunning(down, { a: 4, c: 2 });
  await expectSettled(down, { a: 4 });
  for (const { path } of [cut, down, stateful, patient]) await hubApi().delete(path);
});

async function settleOnAAndC(name: string) {
  const spec = { manifests: [workload(4, { name })], clusters: { names: ['a', 'c'] }, replicas: divided };
  const web = await place('down', spec, { name });
  await expectSettled(web, { a: 2, c: 2 });
  return web;
}

test('failover pauses while most of the fleet is down', async () => {
  const web = await settleOnAAndC('paused');
  for (const name of ['b', 'c']) fleet.member(name).relays.api.refuse();
  await Promise.all(['b', 'c'].map((name) => fleet.waitForState(name, 'APIServerDown')));
  await web.edit({ failoverAfter: '1h' });
  const paused = { clusters: [{ replicas: 2 }, { replicas: 2, message: expect.stringContaining('paused') }] };
  await expectStatus(web, paused);
  await web.edit({ failoverAfter: '1ms' });
  await expectStatus(web, { observedGeneration: 3, ...paused });

  await fleet.member('b').heal();
  await expectRunning(web, { a: 4, c: 2 });
  await fleet.heal();
  await expectSettled(web, { a: 4 });
  await hubApi().delete(web.path);
});

test('a cluster that recovered while no hub ran does not fail over on its old verdict', async () => {
  const web = await settleOnAAndC('recovered');
  const { relays } = fleet.member('c');
  relays.api.refuse();
  await waitFor(() => hubApi().get(`${memberClustersPath}/c`), {
    until: ({ status }) => status.state === 'APIServerDown',
  });
  await fleet.hub.stop();
  await web.edit({ failoverAfter: '1ms' });
  // With no tunnel, the new hub keeps the old verdict for as long as it waits for agents.
  relays.tunnel.refuse();
  await relays.api.heal();
  await fleet.hub.start();
  await fleet.waitForState('c', 'TunnelDown');
  await expectStatus(web, { observedGeneration: 2, clusters: [{ replicas: 2 }, { replicas: 2 }] });

  relays.api.refuse();
  await expectRunning(web, { a: 4, c: 2 });
  await fleet.heal();
  await expectSettled(web, { a: 4 });
  await hubApi().delete(web.path);
});

test('a Placement that was stored while the policy was absent waits for a rebalance', async () => {
  const bindings = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings';
  const { spec } = await hubApi().get(`${bindings}/${placementPolicy}`);
  await hubApi().delete(`${bindings}/${placementPolicy}`);
  const web = await place('guard', { manifests: [workload(1)], clusters: { names: ['a'] } });
  await expectStatus(web, condition('Scheduled', 'False', 'PolicyMissing'));
  await hubApi().post(bindings, { metadata: { name: placementPolicy }, spec });
  await expectStatus(web, condition('Scheduled', 'False', 'NotAdmitted'));
  await expectRunning(web, {});
  await web.rebalance('1');
  await expectSettled(web, { a: 1 });
});

test('a hub that was away during a --cascade=orphan leaves the copies too', async () => {
  const spec = { manifests: [workload(1, { name: 'unseen' })], clusters: { names: ['a'] } };
  const web = await place('fence', spec, { name: 'unseen' });
  await expectSettled(web, { a: 1 });
  fleet.hub.relays.controlPlane.refuse();
  await hubApi().delete(web.path, { propagationPolicy: 'Orphan' });
  const collect = (finalizers: string[]) => hubApi().patch(web.path, { metadata: { finalizers } });
  await expect(collect([cleanUpFinalizer])).rejects.toThrow('the finalizer orphan keeps the copies');
  await fleet.heal();
  await eventually(async () =>
    expect((await hubApi().get(web.path)).metadata.finalizers).toEqual(['orphan']),
  );
  await collect([]);
  await expectRunning(web, { a: 1 });
});

test('clusters leave, though a replica is killed in the middle, and one that rejoins takes up what had no place', async () => {
  await fleet.hub.addReplica('second');
  const ownerOf = (key: string) => rankReplicas(fleet.hub.replicas, key)[0]!;
  const keys = [...names, ...['web', 'only', 'each'].map((name) => `placement/leave/${name}`)];
  expect(new Set(keys.map(ownerOf)).size).toBe(2);
  for (const name of names) {
    const owned = { state: 'Ready', owner: ownerOf(name).name };
    await eventually(async () => expect(await fleet.clusterState(name)).toMatchObject(owned));
  }
  const witness = placementPath('split', 'witness');
  await hubApi().delete(witness);
  const web = await place('leave', { manifests: [workload(6)], replicas: divided });
  const only = await place(
    'leave',
    { manifests: [workload(2, { name: 'only' })], clusters: { names: ['c'] }, replicas: divided },
    { name: 'only' },
  );
  const each = await place('leave', { manifests: [workload(1, { name: 'each' })] }, { name: 'each' });
  await Promise.all([
    expectSettled(web, { a: 2, b: 2, c: 2 }),
    expectSettled(only, { c: 2 }),
    expectSettled(each, { a: 1, b: 1, c: 1 }),
  ]);

  const watch = fleet.sandbox.spawn(
    fleet.binaries.kubectl,
    ['get', '--raw', `${queryPath}/clusters/c/proxy${appsPath('leave')}?watch=true`],
    { env: { KUBECONFIG: fleet.kubeconfig } },
  );
  await once(watch.stdout!, 'data');
  const watchEnded = once(watch, 'exit');

  // The owner stores the binding, and dies before b has heard of it.
  fleet.member('b').relays.tunnel.blackHoleOpen();
  await hubApi().delete(`${memberClustersPath}/c`);
  await expectStatus(web, {
    clusters: [{ replicas: 3 }, { replicas: 3 }],
    oldCopies: [{ name: 'c', reason: 'Unjoined' }],
  });
  await expectStatus(only, {
    clusters: [],
    leftBehind: [{ name: 'c', reason: 'NoReplacement' }],
    ...condition('Scheduled', 'False'),
  });
  expect(await fleet.clusterState('c')).toBeUndefined();
  await watchEnded;
  await expectRunning(web, { a: 3, b: 2, c: 2 });
  const killed = ownerOf('placement/leave/web');
  await killed.stop('SIGKILL');
  // Spares the ten seconds in which its Lease would expire.
  await hubApi().delete(`/apis/coordination.k8s.io/v1/namespaces/fed-system/leases/replica-${killed.name}`);
  fleet.member('b').relays.tunnel.cut();
  await expectRunning(web, { a: 3, b: 3, c: 2 });
  await expectAnswer(hubApi(), `${memberClustersPath}/c`, 200);
  await Promise.all([expectSettled(web, { a: 3, b: 3 }), expectSettled(each, { a: 1, b: 1 })]);
  await expectAnswer(hubApi(), `${memberClustersPath}/c`, 404);
  await expectAnswer(hubApi(), '/api/v1/namespaces/fed-system/secrets/member-c', 404);
  await expectRunning(only, { c: 2 });
  const events = await hubApi().get(
    '/api/v1/namespaces/default/events?fieldSelector=reason=CopiesLeftBehind',
  );
  expect(events.items).toMatchObject([{ message: expect.stringContaining('leave/only') }]);

  await killed.start();
  expect(await fleet.member('c').join()).toMatchObject({ code: 0 });
  await fleet.member('c').agent.restart();
  await Promise.all([expectSettled(only, { c: 2 }), expectSettled(each, { a: 1, b: 1, c: 1 })]);
  await expectStatus(only, { leftBehind: [] });
  await expectSettled(web, { a: 3, b: 3 });

  await hubApi().patch(`${memberClustersPath}/b`, {
    metadata: { annotations: { [leaveAnnotation]: 'keep-workloads' } },
  });
  await hubApi().delete(`${memberClustersPath}/b`);
  await expectAnswer(hubApi(), `${memberClustersPath}/b`, 404);
  await expectSettled(web, { a: 3, b: 3, c: 3 });
  await expectStatus(web, { leftBehind: [{ name: 'b', reason: 'KeepWorkloads' }] });

  fleet.member('c').relays.tunnel.refuse();
  await hubApi().delete(`${memberClustersPath}/c`);
  await expectAnswer(hubApi(), `${memberClustersPath}/c`, 404);
  await expectSettled(web, { a: 6, b: 3, c: 3 });
  await expectStatus(web, { leftBehind: [{ name: 'b' }, { name: 'c', reason: 'Unreachable' }] });
});

test('removing the CRD leaves workloads running', async () => {
  const web = await place(
    'cut',
    { manifests: [workload(1, { name: 'last' })], clusters: { names: ['a'] } },
    { name: 'last' },
  );
  await expectSettled(web, { a: 1 });
  const path = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/placements.kubectl-fed.dev';
  await hubApi().delete(path);
  await expectAnswer(hubApi(), web.path, 404);
  await expectRunning(web, { a: 1 });
});
