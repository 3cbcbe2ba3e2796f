import { json } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { summarize } from '../../../../../../agent/hub/controllers/placement/caches.ts';
import { MemberClient } from '../../../../../../agent/hub/controllers/placement/member-client.ts';
import { MemberSync } from '../../../../../../agent/hub/controllers/placement/member-sync.ts';
import { planBinding } from '../../../../../../agent/hub/controllers/placement/plan.ts';
import { computeStatus } from '../../../../../../agent/hub/controllers/placement/status.ts';
import {
  pausedAnnotation,
  rebalanceAnnotation,
  rollbackPrefix,
} from '../../../../../../shared/api/placement.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { manifestHash, renderCopy } from '../../../../../../shared/placement/render.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

const admissionState = { policy: { id: 'policy', enforcedAtMs: 0 } };
const object = (apiVersion, kind, name, rest = {}) => ({ apiVersion, kind, metadata: { name }, ...rest });
const workload = (replicas, kind = 'Deployment', image = 'web:1') =>
  object('apps/v1', kind, 'web', { spec: { replicas, template: { image } } });
const configMap = (name, data = {}) => object('v1', 'ConfigMap', name, { data });
const job = (image = 'migrate:1') => object('batch/v1', 'Job', 'migrate', { spec: { template: { image } } });
const autoscaler = object('autoscaling/v2', 'HorizontalPodAutoscaler', 'web', {
  spec: { scaleTargetRef: { kind: 'Deployment', name: 'web' } },
});
const ended = (type) => ({ conditions: [{ type, status: 'True' }] });
const divided = { replicas: { mode: 'Divided' } };

/** A member whose objects are by `Kind/name`, and in which `readyReplicas` pods of each workload can get ready. */
function startMember(name, clock) {
  const objects = new Map();
  const deleted = [];
  const caches = new Map();
  const cluster = {
    name,
    status: { state: 'Ready' },
    object: { metadata: {}, spec: { editNamespaces: ['shop'] } },
  };
  const member = { objects, caches, cluster, readyReplicas: 100, claims: [], created: [], onWrite() {} };
  let version = 1;

  function read(key) {
    const stored = objects.get(key);
    const replicas = stored?.spec?.replicas;
    if (replicas === undefined) return stored;
    const ready = Math.min(replicas, member.readyReplicas);
    const status = {
      observedGeneration: 1,
      replicas,
      updatedReplicas: replicas,
      readyReplicas: ready,
      availableReplicas: ready,
      desiredNumberScheduled: replicas,
      updatedNumberScheduled: replicas,
      numberReady: ready,
      numberAvailable: ready,
    };
    return { ...stored, status };
  }
  function remove(key) {
    if (objects.has(key)) deleted.push(summarize(read(key)));
    objects.delete(key);
  }
  function cacheOf({ apiVersion, kind }) {
    const [apiVersionName, group = ''] = apiVersion.split('/').reverse();
    const ofKind = () => [...objects.keys()].filter((key) => key.startsWith(`${kind}/`));
    return {
      kind: { apiVersion, kind },
      state: { type: 'live', resource: { group, version: apiVersionName, plural: kind, namespaced: true } },
      get: (address) =>
        (objects.has(`${kind}/${address.name}`) && summarize(read(`${kind}/${address.name}`), true)) ||
        undefined,
      ownedBy: (uid) =>
        ofKind()
          .map((key) => summarize(read(key)))
          .filter(({ owner }) => owner === uid),
      takeDeletedRuns: () => (kind === 'Job' ? deleted.splice(0).filter(({ outcome }) => outcome) : []),
      summarize,
      recordWrite() {},
      markDeleted() {},
      release() {},
    };
  }
  async function send(method, url, body, type) {
    const [path, query = ''] = url.split('?');
    const key = path.split('/shop/')[1];
    if (key === 'persistentvolumeclaims') return { items: member.claims };
    if (key === 'horizontalpodautoscalers')
      return { items: [...objects.values()].filter(({ kind }) => kind === autoscaler.kind) };
    if (method === 'DELETE') return remove(key) ?? {};
    const old = objects.get(key);
    if (type === 'application/merge-patch+json') member.onWrite(key, 'merge');
    if (method === 'GET' || type === 'application/merge-patch+json')
      return read(key) ?? Promise.reject(new FedError('NotFound', 'not found'));
    if (old && body.metadata.uid !== old.metadata.uid) throw new FedError('Conflict', 'it has changed');
    if (query.includes('dryRun')) return body;
    member.onWrite(key, 'before');
    if (!old) member.created.push(key);
    const metadata = {
      ...body.metadata,
      uid: old?.metadata.uid ?? `${version}`,
      generation: 1,
      resourceVersion: `${++version}`,
    };
    objects.set(key, structuredClone({ ...body, metadata, status: old?.status }));
    member.onWrite(key, 'after');
    return read(key);
  }
  async function request({ method, path, headers, body }) {
    const answer = await send(method, path, body && (await json(body)), headers['content-type']);
    return { status: 200, body: [Buffer.from(JSON.stringify(answer))] };
  }
  const shared = {
    client: new MemberClient(
      { name, object: cluster.object, health: cluster, member: { request } },
      { clock, log: { info() {} } },
    ),
    acquire: (_, kind) => caches.get(kind.kind) ?? caches.set(kind.kind, cacheOf(kind)).get(kind.kind),
    queue: { add() {}, addAfter() {} },
    writers: new Set(),
  };
  return Object.assign(member, { shared, remove });
}

/** A Placement in the members a and b. */
function start(manifests, rest = {}) {
  const clock = new ManualClock();
  const members = { a: startMember('a', clock), b: startMember('b', clock) };
  const metadata = {
    name: 'web',
    namespace: 'shop',
    uid: 'web',
    generation: 1,
    creationTimestamp: '2026-01-01',
  };
  const placement = { metadata, spec: { manifests, ...rest } };
  const repairs = [];
  let syncs = {};
  let seconds = 0;
  const view = {
    syncOf: (uid) =>
      (syncs[uid] ??= new MemberSync(members[uid].shared, 'web', 'shop', ({ key }) => repairs.push(key))),
    departed() {},
  };
  function compute() {
    const fleet = Object.values(members).map(({ cluster: { name, status, object: record } }) => ({
      name,
      uid: name,
      labels: record.metadata.labels,
      ...status,
      ...record.spec,
    }));
    const newest = Math.max(0, ...Object.values(syncs).map(({ newestStamp }) => newestStamp));
    return computeStatus(placement, planBinding(placement, fleet, admissionState, newest), view);
  }
  async function pass() {
    const { status, work } = compute();
    placement.status = JSON.parse(JSON.stringify(status));
    for (const { sync, observed } of work) sync.act(observed, () => true);
    await clock.advance(0);
  }
  function noteWrite() {
    const time = new Date(Date.parse('2026-02-01') + ++seconds * 1000).toISOString();
    placement.metadata.managedFields = [{ time, fieldsV1: { 'f:spec': { 'f:manifests': {} } } }];
  }
  function change(spec) {
    placement.metadata.generation++;
    placement.spec = { ...placement.spec, ...spec };
    noteWrite();
  }
  noteWrite();
  return {
    ...members,
    clock,
    placement,
    repairs,
    compute,
    pass,
    change,
    /** Makes enough passes to come to rest, and gives the replicas that each member then runs. */
    settle: async (spec?) => {
      if (spec) change(spec);
      for (let count = 0; count < 10; count++) await pass();
      return Object.values(members).map(
        ({ objects }) =>
          [...objects.values()].find((each) => each.spec?.replicas !== undefined)?.spec.replicas,
      );
    },
    annotate: (name, value) => {
      placement.metadata.annotations = { ...placement.metadata.annotations, [name]: value };
      noteWrite();
    },
    restartHub: () => (syncs = {}),
    ready: ({ status } = placement) => status.conditions.find(({ type }) => type === 'Ready'),
  };
}
const keysOf = ({ objects }) => [...objects.keys()].sort((x, y) => x.localeCompare(y));
const weights = (a, b) => ({
  replicas: {
    mode: 'Divided',
    weights: [
      { names: ['a'], weight: a },
      { names: ['b'], weight: b },
    ],
  },
});
function scale({ objects }, replicas) {
  const { metadata, spec } = objects.get('Deployment/web');
  [spec.replicas, metadata.resourceVersion] = [replicas, `${metadata.resourceVersion}0`];
}
const onlyA = { clusters: { names: ['a'] } };

test("a manifest that was saved from a cluster does not fight over the Deployment controller's count", async () => {
  const annotations = { 'deployment.kubernetes.io/revision': '7', team: 'shop' };
  const { a, settle } = start([{ ...workload(1), metadata: { name: 'web', annotations } }]);
  await settle();
  const { metadata } = a.objects.get('Deployment/web');
  expect(Object.keys(annotations).filter((name) => name in metadata.annotations)).toEqual(['team']);
});

describe('Ready', () => {
  test.for(['DaemonSet', 'ReplicaSet'])('waits for a %s', async (kind) => {
    const { b, ready, settle } = start([workload(1, kind)]);
    b.readyReplicas = 0;
    await settle();
    expect(ready()).toMatchObject({
      status: 'False',
      message: expect.stringContaining(`b: ${kind}/web is not ready`),
    });
    b.readyReplicas = 1;
    await settle();
    expect(ready().status).toBe('True');
  });

  test('is not kept by a slow member when the pods of another fail', async () => {
    const { a, b, compute, settle } = start([workload(2)]);
    await settle();
    a.caches.get('Deployment').state = { type: 'loading' };
    expect(compute().isSettling).toBe(true);
    b.readyReplicas = 0;
    expect(compute().isSettling).toBe(false);
  });

  test('nor by a member that undoes every repair', async () => {
    const { a, compute, ready, settle } = start([workload(2)], divided);
    await settle();
    scale(a, 0);
    expect(await settle()).toEqual([1, 1]);
    scale(a, 0);
    expect(compute().isSettling).toBe(false);
    expect(ready(compute())).toMatchObject({
      status: 'False',
      message: expect.stringContaining('after its repair'),
    });
  });

  test('waits for an old copy that is out of reach, but not for a cluster that never got one', async () => {
    const { b, ready, settle } = start([workload(2)]);
    b.cluster.status.state = 'TunnelDown';
    await settle();
    await settle(onlyA);
    expect(ready().status).toBe('True');

    b.cluster.status.state = 'Ready';
    await settle({ clusters: {} });
    b.cluster.status.state = 'TunnelDown';
    await settle(onlyA);
    expect(ready()).toMatchObject({ status: 'False', reason: 'OldCopiesRemain' });
    b.cluster.status.state = 'Ready';
    expect([await settle(), ready().status]).toEqual([[2, undefined], 'True']);
  });

  test('waits for a chosen cluster, which gets its share once it allows the namespace', async () => {
    const { b, ready, settle } = start([workload(4)], { ...divided, clusters: { names: ['a', 'b'] } });
    b.cluster.object.spec.editNamespaces = [];
    expect([await settle(), ready().reason]).toEqual([[4, undefined], 'ClustersMissing']);
    b.cluster.object.spec.editNamespaces = ['shop'];
    expect([await settle(), ready().reason]).toEqual([[2, 2], 'Ready']);
  });
});

describe('what is replaced', () => {
  test('a move that is half taken back keeps the old replicas until the new ones are ready', async () => {
    const { b, settle } = start([workload(6)], { ...divided, ...onlyA });
    b.readyReplicas = 0;
    expect(await settle()).toEqual([6, undefined]);
    expect(await settle({ clusters: { names: ['b'] } })).toEqual([6, 6]);
    expect(await settle({ clusters: {} })).toEqual([6, 3]);
    b.readyReplicas = 3;
    expect(await settle()).toEqual([3, 3]);
  });

  test('an old copy stays while the readiness of its replacement is unknown, or a new cluster is missing', async () => {
    const database = object('example.com/v1', 'Database', 'db');
    const { a, ready, settle } = start([database], onlyA);
    await settle();
    await settle({ clusters: { names: ['b'] } });
    expect([keysOf(a), ready().status]).toEqual([['Database/db'], 'False']);
    const declared = {
      ...database,
      metadata: { name: 'db', annotations: { 'kubectl-fed.dev/ready-when': 'applied' } },
    };
    await settle({ manifests: [declared], clusters: { names: ['b', 'c'] } });
    expect(keysOf(a)).toEqual(['Database/db']);
    await settle({ clusters: { names: ['b'] } });
    expect([keysOf(a), ready().status]).toEqual([[], 'True']);
  });

  test('a renamed workload whose replicas also move stays until they are ready in their new cluster', async () => {
    const { a, b, ready, settle } = start([workload(1)], { ...divided, ...weights(9, 1) });
    await settle();
    b.readyReplicas = 0;
    await settle({ manifests: [{ ...workload(1), metadata: { name: 'next' } }], ...weights(1, 9) });
    expect(keysOf(a)).toEqual(['Deployment/next', 'Deployment/web']);
    b.readyReplicas = 1;
    await settle();
    expect([keysOf(a), ready().status]).toEqual([['Deployment/next'], 'True']);
  });

  test("a ConfigMap stays while a CronJob's pods may need it, and other objects do not", async () => {
    const cronJob = object('batch/v1', 'CronJob', 'nightly');
    const { a, ready, settle } = start([cronJob, configMap('one'), object('v1', 'Service', 'old')], onlyA);
    await settle();
    a.objects.get('CronJob/nightly').status = { active: [{ name: 'nightly-1' }] };
    await settle({ manifests: [cronJob, configMap('two')] });
    expect([keysOf(a), ready().status]).toEqual([
      ['ConfigMap/one', 'ConfigMap/two', 'CronJob/nightly'],
      'True',
    ]);
    a.objects.get('CronJob/nightly').status = {};
    await settle();
    expect(keysOf(a)).toEqual(['ConfigMap/two', 'CronJob/nightly']);
  });

  test('a renamed ConfigMap goes in each cluster when the rollout there ends', async () => {
    const { a, b, settle } = start([workload(1), configMap('one')]);
    await settle();
    b.readyReplicas = 0;
    await settle({ manifests: [workload(1, 'Deployment', 'web:2'), configMap('two')] });
    expect([a, b].map(({ objects }) => objects.has('ConfigMap/one'))).toEqual([false, true]);
    b.readyReplicas = 1;
    await settle();
    expect(keysOf(b)).toEqual(['ConfigMap/two', 'Deployment/web']);
  });

  test('a claim, and a custom resource that owns one, are shown as kept and do not block Ready', async () => {
    const claim = object('v1', 'PersistentVolumeClaim', 'data');
    const { a, clock, placement, ready, settle } = start(
      [object('example.com/v1', 'Database', 'db'), claim],
      onlyA,
    );
    await settle();
    a.claims = [{ metadata: { name: 'data', ownerReferences: [a.objects.get('Database/db').metadata] } }];
    await settle({ manifests: [configMap('rest')] });
    expect([ready().status, placement.status.clusters[0].kept]).toEqual([
      'True',
      ['Database/db', 'PersistentVolumeClaim/data'],
    ]);
    a.claims = [];
    await clock.advance(1000);
    await settle();
    expect(keysOf(a)).toEqual(['ConfigMap/rest', 'PersistentVolumeClaim/data']);
  });
});

describe('a Job', () => {
  function finish(member, type = 'Complete') {
    member.objects.get('Job/migrate').status = ended(type);
  }

  test('is recorded before it is created, and is not run again once it is gone', async () => {
    const { a, placement, ready, restartHub, settle } = start([job()], onlyA);
    const records = [];
    a.onWrite = (_, when) => when === 'before' && records.push(placement.status.runs[0]?.clusters);
    await settle();
    expect([records, ready().reason]).toEqual([[{ a: 'Started' }], 'ReplicasNotReady']);
    finish(a);
    a.remove('Job/migrate');
    await settle();
    restartHub();
    await settle({ manifests: [job(), configMap('other')] });
    expect([a.created, ready().status]).toEqual([['Job/migrate', 'ConfigMap/other'], 'True']);
  });

  test('runs once for each manifest, though an earlier one comes back or its cluster is chosen again', async () => {
    const { a, b, settle } = start([job()], onlyA);
    await settle();
    finish(a);
    await settle({ manifests: [job('migrate:2')] });
    finish(a);
    await settle({ manifests: [job()] });
    await settle({ clusters: { names: ['b'] } });
    finish(b);
    await settle();
    expect(keysOf(a)).toEqual([]);
    await settle(onlyA);
    expect(a.created).toHaveLength(2);
  });

  test.for([
    ['has failed', (a) => finish(a, 'Failed'), { status: 'False', reason: 'Failed' }],
    ['vanished unseen', () => {}, { status: 'Unknown', reason: 'ReadinessUnknown' }],
  ])('that %s needs somebody to act', async ([, end, condition]) => {
    const { a, placement, ready, settle } = start([job()], onlyA);
    await settle();
    end(a);
    a.remove('Job/migrate');
    await settle();
    expect([ready(), placement.status.clusters[0]]).toMatchObject([condition, { needsAction: true }]);
    const annotations = { 'kubectl-fed.dev/ready-when': 'applied' };
    await settle({ manifests: [{ ...job(), metadata: { name: 'migrate', annotations } }] });
    expect([a.created.length, ready().status]).toEqual([1, 'True']);
  });

  test.for([
    ['refused', 'before', 'Forbidden', 'ReplicasNotReady'],
    ['not answered', 'after', 'Timeout', 'ReadinessUnknown'],
  ])('whose creation is %s runs once', async ([, moment, code, reason]) => {
    const { a, clock, ready, settle } = start([job()], onlyA);
    a.onWrite = (key, when) => {
      if (when !== moment) return;
      a.objects.delete(key);
      throw new FedError(code, 'no');
    };
    await settle();
    a.onWrite = () => {};
    await clock.advance(60_000);
    await settle();
    expect([a.created.length, ready().reason]).toEqual([1, reason]);
  });

  test.for([1, 2, 3, 4])('runs at most once though the hub changes after pass %i', async (passes) => {
    const { a, pass, restartHub, settle } = start([job()], onlyA);
    for (let count = 0; count < passes; count++) await pass();
    a.objects.clear();
    restartHub();
    await settle();
    // After the second pass the run is recorded, and only the hub that is gone could have made it.
    expect(a.created).toHaveLength(passes === 2 ? 0 : 1);
  });

  test('that ends in a cluster which is no longer chosen keeps its outcome', async () => {
    const { a, b, ready, settle } = start([job()], onlyA);
    await settle();
    await settle({ clusters: { names: ['b'] } });
    for (const member of [a, b]) finish(member);
    await settle();
    await settle(onlyA);
    expect([a.created.length, ready().status]).toEqual([1, 'True']);
  });

  test('does not start before its ConfigMap is in place', async () => {
    const { a, settle } = start([job(), configMap('settings')], onlyA);
    a.onWrite = (key) => {
      if (key === 'ConfigMap/settings') throw new FedError('Forbidden', 'quota');
    };
    await settle();
    expect(a.created).toEqual([]);
  });

  test('keeps the hash that its runs are stored under', () => {
    expect(manifestHash(job())).toMatchInlineSnapshot(`"afe80963d6a542bb"`);
  });
});

describe('an autoscaler', () => {
  test('keeps its count through a new version, unless the count is one that switches it off', async () => {
    const { a, placement, repairs, settle } = start([workload(2), autoscaler]);
    await settle();
    scale(a, 4);
    expect(await settle({ manifests: [workload(3, 'Deployment', 'web:2'), autoscaler] })).toEqual([4, 2]);
    scale(a, 5);
    expect([await settle(), repairs]).toEqual([[5, 2], []]);
    expect(placement.status.clusters[0]).toMatchObject({ replicas: 5, readyReplicas: 5 });
    scale(a, 0);
    expect(await settle()).toEqual([3, 2]);
    expect(await settle({ manifests: [workload(1)] })).toEqual([1, 1]);
  });

  test('keeps its workload from being ready below its minimum, and can give way to a split', async () => {
    const { a, placement, ready, settle } = start(
      [workload(2), { ...autoscaler, spec: { ...autoscaler.spec, minReplicas: 4 } }],
      onlyA,
    );
    await settle();
    expect(ready().message).toContain('2 of the 4 replicas');
    scale(a, 4);
    expect([await settle(), ready().status]).toEqual([[4, undefined], 'True']);
    a.readyReplicas = 0;
    await settle({ manifests: [workload(2)], ...divided });
    expect(placement.status.clusters[0].needsAction).toBeUndefined();
    a.readyReplicas = 9;
    expect([await settle(), ready().status]).toEqual([[2, undefined], 'True']);
  });

  test('that only the new cluster has keeps the old copy until its minimum is ready', async () => {
    const { b, settle } = start([workload(1)], onlyA);
    b.objects.set('HorizontalPodAutoscaler/web', {
      ...autoscaler,
      spec: { ...autoscaler.spec, minReplicas: 5 },
    });
    await settle();
    expect(await settle({ clusters: { names: ['b'] } })).toEqual([1, 1]);
    scale(b, 5);
    expect(await settle()).toEqual([undefined, 5]);
  });

  test('that only the member has keeps its count until it is deleted, and rules out a split', async () => {
    const { a, clock, ready, settle } = start([workload(2)]);
    await settle();
    a.objects.set('HorizontalPodAutoscaler/web', autoscaler);
    scale(a, 7);
    expect([await settle(), ready().status]).toEqual([[7, 2], 'True']);
    await settle(divided);
    expect(ready().message).toContain('cannot be divided');
    a.objects.delete('HorizontalPodAutoscaler/web');
    await clock.advance(15_000);
    expect(await settle()).toEqual([1, 1]);
  });
});

test('a repair is reported even if a busy controller fails the requests that follow its first', async () => {
  const { a, repairs, settle } = start([workload(2)]);
  await settle();
  const { metadata, spec } = a.objects.get('Deployment/web');
  const touch = () => (metadata.resourceVersion += '0');
  spec.strategy = { type: 'Recreate' };
  touch();
  a.onWrite = (_, stage) => {
    if (stage === 'before' && spec.strategy) {
      const cause = { details: { causes: [{ field: 'spec.strategy' }] } };
      throw new FedError('BadRequest', 'it is invalid', { cause });
    }
    touch();
    if (stage !== 'merge') throw new FedError('Conflict', 'it has changed');
    delete spec.strategy;
  };
  await settle();
  expect(repairs).toEqual(['Deployment/web']);
});

test('a paused Placement writes nothing, not even for its deletion, and catches up when it is resumed', async () => {
  const { a, annotate, placement, ready, repairs, settle } = start([workload(2)]);
  await settle();
  annotate(pausedAnnotation, 'true');
  scale(a, 9);
  expect([await settle(), ready().reason]).toEqual([[9, 2], 'Paused']);
  annotate(pausedAnnotation, undefined);
  expect([await settle(), repairs]).toEqual([[2, 2], ['Deployment/web']]);

  annotate(pausedAnnotation, 'true');
  expect(await settle({ manifests: [workload(3), job()] })).toEqual([2, 2]);
  placement.metadata.deletionTimestamp = '2026-03-01';
  expect([await settle(), a.created]).toEqual([[2, 2], ['Deployment/web']]);
  annotate(pausedAnnotation, undefined);
  expect(await settle()).toEqual([undefined, undefined]);
});

describe('after a restore', () => {
  test('under a new UID, it neither changes nor deletes the old copies', async () => {
    const { a, placement, settle } = start([workload(2)], divided);
    const metadata = { ...placement.metadata, uid: 'old' };
    a.objects.set(
      'Deployment/web',
      renderCopy(workload(5), { metadata, version: { stamp: 0, revision: 1 } }),
    );
    expect(await settle()).toEqual([5, 1]);
    placement.metadata.deletionTimestamp = '2026-01-02';
    expect(await settle()).toEqual([5, undefined]);
  });

  /** The members run 5 replicas and a new ConfigMap, and the Placement asks for 2 again. */
  async function restored({ wasSeen = true } = {}) {
    const fleet = start([workload(1)]);
    await fleet.settle();
    fleet.change({ manifests: [workload(2), configMap('old')] });
    if (wasSeen) await fleet.settle();
    const backup = structuredClone(fleet.placement);
    await fleet.settle({ manifests: [workload(5), configMap('new')] });
    Object.assign(fleet.placement, backup);
    fleet.restartHub();
    return fleet;
  }

  test.for([true, false])(
    'nothing rolls back, whatever else changes (a hub had seen the old spec: %s)',
    async (wasSeen) => {
      const { a, b, annotate, ready, restartHub, settle } = await restored({ wasSeen });
      b.cluster.status.state = 'TunnelDown';
      await settle();
      for (const token of ['1', '2', '3']) {
        annotate(rebalanceAnnotation, token);
        await settle({ failoverAfter: `${token}h` });
        restartHub();
      }
      b.cluster.status.state = 'Ready';
      expect(await settle()).toEqual([5, 5]);
      expect(await settle({ clusters: { names: ['b'] } })).toEqual([5, 5]);
      expect([keysOf(a), ready().status]).toEqual([['ConfigMap/new', 'Deployment/web'], 'False']);
    },
  );

  test('resuming a spec that was applied during a pause rolls nothing back', async () => {
    const { annotate, placement, restartHub, settle } = start([workload(1)]);
    await settle();
    annotate(pausedAnnotation, 'true');
    await settle({ manifests: [workload(2)] });
    const backup = structuredClone(placement);
    annotate(pausedAnnotation, undefined);
    await settle({ manifests: [workload(3)] });
    Object.assign(placement, backup);
    restartHub();
    await settle();
    annotate(pausedAnnotation, undefined);
    expect(await settle()).toEqual([3, 3]);
  });

  test('an older split does not reach a cluster that was away while the spec was edited', async () => {
    const { b, placement, restartHub, settle } = start([workload(10)], weights(1, 1));
    await settle();
    const backup = structuredClone(placement);
    expect(await settle(weights(1, 9))).toEqual([1, 9]);
    Object.assign(placement, backup);
    restartHub();
    b.cluster.status.state = 'TunnelDown';
    await settle();
    for (const failoverAfter of ['1h', '2h', '3h']) await settle({ failoverAfter });
    b.cluster.status.state = 'Ready';
    expect(await settle()).toEqual([1, 9]);
  });

  test('a rollback also removes the kinds that only the newer spec had', async () => {
    const { a, annotate, placement, settle } = start([workload(1)]);
    await settle();
    const backup = structuredClone(placement);
    await settle({ manifests: [workload(1), object('v1', 'Service', 'web')] });
    Object.assign(placement, backup);
    await settle();
    annotate(rebalanceAnnotation, `${rollbackPrefix}1`);
    await settle();
    expect(keysOf(a)).toEqual(['Deployment/web']);
  });

  test('a confirmed rebalance rolls back', async () => {
    const { a, annotate, settle } = await restored();
    await settle();
    annotate(rebalanceAnnotation, `${rollbackPrefix}1`);
    expect([await settle(), keysOf(a)]).toEqual([
      [2, 2],
      ['ConfigMap/old', 'Deployment/web'],
    ]);
  });

  test('new manifests land, also in a cluster that was away when they were applied', async () => {
    const { b, settle } = await restored();
    b.cluster.status.state = 'TunnelDown';
    expect(await settle({ manifests: [workload(7)] })).toEqual([7, 5]);
    b.cluster.status.state = 'Ready';
    expect(await settle()).toEqual([7, 7]);
  });
});
