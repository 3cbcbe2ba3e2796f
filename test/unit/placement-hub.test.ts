import { pino } from 'pino';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Fleet } from '../../agent/hub/membership/fleet.ts';
import { copyOf, renderCopy } from '../../agent/hub/placement/copy.ts';
import { isRolledOut } from '../../agent/hub/placement/is-rolled-out.ts';
import { Outpost } from '../../agent/hub/placement/outpost.ts';
import { Placements } from '../../agent/hub/placement/placements.ts';
import { planBinding } from '../../agent/hub/placement/plan-binding.ts';
import { survey } from '../../agent/hub/placement/survey.ts';
import { deleteCopy } from '../../agent/hub/placement/write-copy.ts';
import { revokeFinalizer } from '../../shared/api/names.ts';
import {
  cleanUpFinalizer,
  leaveAnnotation,
  leaveLimitMs,
  placementPolicy,
} from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { Changes } from '../../shared/time/changes.ts';
import { ManualClock } from './manual-clock.ts';

const spec = { editNamespaces: ['shop'] };
const guarded = { policy: { id: 'policy', enforcedAtMs: 0 } };
const never = () => new Promise(() => {});
const workload = (replicas, kind = 'Deployment') => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name: 'web' },
  spec: { replicas },
});
const placementOf = (manifest, rest = {}) => ({
  metadata: {
    name: 'web',
    namespace: 'shop',
    uid: 'web',
    generation: 1,
    creationTimestamp: '2026-01-01',
    finalizers: [cleanUpFinalizer],
  },
  spec: { manifests: [manifest], replicas: { mode: 'Divided' }, ...rest },
});

function startRuntime() {
  const life = new AbortController();
  onTestFinished(() => life.abort());
  return { clock: new ManualClock(), log: pino({ enabled: false }), signal: life.signal };
}

test.for([
  ['a finished rollout', 'Deployment', { replicas: 1, updatedReplicas: 1, readyReplicas: 1 }, true],
  [
    'a new pod that crashes beside a ready old one',
    'Deployment',
    { replicas: 2, updatedReplicas: 1, readyReplicas: 1 },
    false,
  ],
  [
    'the counts of an earlier generation',
    'Deployment',
    { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1 },
    false,
  ],
  ['a ready pod of the old template', 'StatefulSet', { replicas: 1, readyReplicas: 1 }, false],
  [
    'a ready pod on each node',
    'DaemonSet',
    { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 2 },
    true,
  ],
  [
    'a node without a ready pod',
    'DaemonSet',
    { desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 1 },
    false,
  ],
])('the readiness of %s (%s)', ([, kind, status, isReady]) => {
  const object = {
    ...workload(1, kind),
    metadata: { generation: 2 },
    status: { observedGeneration: 2, ...status },
  };
  expect(isRolledOut(object)).toBe(isReady);
});

test("a manifest that was saved from a cluster does not fight over the Deployment controller's count", () => {
  const annotations = { 'deployment.kubernetes.io/revision': '7', team: 'shop' };
  const manifest = { ...workload(1), metadata: { name: 'web', annotations } };
  const { metadata } = renderCopy(manifest, placementOf(manifest), 1, undefined);
  expect(Object.keys(annotations).filter((name) => name in metadata.annotations)).toEqual(['team']);
});

test('a custom resource stays while it owns a claim', async () => {
  const copy = { name: 'db', uid: 'db', owner: 'web', revision: 1 };
  const claims = [{ metadata: { name: 'data', ownerReferences: [{ uid: 'db' }] } }];
  const send = vi.fn<() => unknown>(async () => ({ items: claims }));
  const state = { type: 'live', resource: { group: 'example.com', version: 'v1', plural: 'databases' } };
  const watch = {
    kind: { apiVersion: 'example.com/v1', kind: 'Database' },
    state,
    get: () => copy,
    forget() {},
  };
  const target = { site: { send }, watch, uid: 'web', namespace: 'shop', revision: 1, checkCurrent() {} };
  await expect(deleteCopy(target, copy)).rejects.toThrow('owns the claim data');
  claims.pop();
  await deleteCopy(target, copy);
  expect(send.mock.calls.map(([method]) => method)).toEqual(['GET', 'GET', 'DELETE']);
});

describe('a Placement in two members', () => {
  /** Holds one object, of which `readyReplicas` pods can get ready. */
  function startMember(clock, { kind }) {
    const member = { object: undefined, readyReplicas: 100 };
    const read = () => {
      const { replicas } = member.object.spec;
      const readyReplicas = Math.min(replicas, member.readyReplicas);
      const status = {
        replicas,
        readyReplicas,
        updatedReplicas: replicas,
        numberReady: readyReplicas,
        desiredNumberScheduled: replicas,
        updatedNumberScheduled: replicas,
      };
      return { ...member.object, status };
    };
    const watch = {
      kind: { apiVersion: 'apps/v1', kind },
      state: { type: 'live', resource: { group: 'apps', version: 'v1', plural: 'workloads' } },
      get: () => member.object && copyOf(read()),
      ownedBy: () => (member.object ? [watch.get()] : []),
      learn() {},
      forget() {},
    };
    const site = {
      clock,
      entry: { cluster: { status: { state: 'Ready' }, object: { metadata: {}, spec } } },
      watch: () => watch,
      inTurn: (work) => work(),
      wake() {},
      async send(method, _, body) {
        if (method !== 'GET') member.object = method === 'DELETE' ? undefined : body;
        return member.object;
      },
    };
    return Object.assign(member, { watch, outpost: new Outpost(site, 'web', 'shop') });
  }

  function start(manifest, rest?) {
    const clock = new ManualClock();
    const members = { a: startMember(clock, manifest), b: startMember(clock, manifest) };
    const fleet = Object.keys(members).map((name) => ({ name, uid: name, state: 'Ready', ...spec }));
    const placement = placementOf(manifest, rest);
    const around = { outpost: (uid) => members[uid].outpost, departed() {} };
    const look = () => survey(placement, planBinding(placement, fleet, guarded, 0), around);
    /** Makes enough passes to come to rest, and gives the replicas that each member then runs. */
    async function settle(change?) {
      if (change) placement.metadata.generation++;
      Object.assign(placement.spec, change);
      for (let pass = 0; pass < 5; pass++) {
        const { status, work } = look();
        placement.status = status;
        for (const { outpost, steps } of work) outpost.act(steps, () => true);
        await clock.advance(0);
      }
      return Object.values(members).map(({ object }) => object?.spec.replicas);
    }
    return { ...members, placement, look, settle };
  }
  const readyOf = ({ status }) => status.conditions.find(({ type }) => type === 'Ready');

  test('a move that is half taken back keeps the old replicas until the new ones are ready', async () => {
    const { b, settle } = start(workload(6), { clusters: { names: ['a'] } });
    b.readyReplicas = 0;
    expect(await settle()).toEqual([6, undefined]);
    expect(await settle({ clusters: { names: ['b'] } })).toEqual([6, 6]);
    expect(await settle({ clusters: {} })).toEqual([6, 3]);
    b.readyReplicas = 3;
    expect(await settle()).toEqual([3, 3]);
  });

  test('it is not Ready before its DaemonSet is', async () => {
    const { b, placement, settle } = start(workload(1, 'DaemonSet'));
    b.readyReplicas = 0;
    await settle();
    expect(readyOf(placement)).toMatchObject({ status: 'False', message: 'b: DaemonSet/web is not ready' });
    b.readyReplicas = 1;
    await settle();
    expect(readyOf(placement).status).toBe('True');
  });

  test('a slow member does not keep Ready true when the pods of another fail', async () => {
    const { a, b, look, settle } = start(workload(2));
    await settle();
    a.watch.state = { type: 'loading' };
    expect(look().isSettling).toBe(true);
    b.readyReplicas = 0;
    expect(look().isSettling).toBe(false);
  });

  test('nor does a member that undoes every repair', async () => {
    const { a, look, settle } = start(workload(2));
    await settle();
    a.object.spec.replicas = 0;
    expect(await settle()).toEqual([1, 1]);
    a.object.spec.replicas = 0;
    expect(look().isSettling).toBe(false);
    expect(readyOf(look())).toMatchObject({
      status: 'False',
      message: expect.stringContaining('after its repair'),
    });
  });

  test('after a restore under a new UID, it neither changes nor deletes the old copies', async () => {
    const { a, placement, settle } = start(workload(2));
    const old = { metadata: { ...placement.metadata, uid: 'old' } };
    a.object = renderCopy(workload(5), old, 1, undefined);
    expect(await settle()).toEqual([5, 1]);
    placement.metadata.deletionTimestamp = '2026-01-02';
    expect(await settle()).toEqual([5, undefined]);
  });
});

describe('a deleted cluster', () => {
  afterEach(() => vi.useRealTimers());

  async function start(annotations?) {
    vi.useFakeTimers({ toFake: ['Date'] });
    const runtime = startRuntime();
    const deletionTimestamp = new Date().toISOString();
    const metadata = { name: 'a', uid: 'a', deletionTimestamp, finalizers: [revokeFinalizer], annotations };
    const revoke = vi.fn<() => unknown>(async () => {});
    const memory = { remembered: [], changes: new Changes() };
    const peers = { changes: new Changes(), roster: { replicas: [], owns: () => false } };
    const fleet = new Fleet({ settleFinalizer: revoke }, memory, peers, runtime);
    await fleet.load({ json: async () => ({ metadata: {}, items: [{ metadata, spec }] }), request: never });
    void fleet.judgeForever();
    return async (afterMs) => {
      vi.setSystemTime(Date.parse(deletionTimestamp) + afterMs);
      await runtime.clock.advance(1000);
      return {
        isListed: fleet.entries.has('a'),
        hasTunnel: fleet.withLeaving.has('a'),
        revoked: revoke.mock.calls.length,
      };
    };
  }

  test('keeps its tunnel and key for five minutes at most', async () => {
    const at = await start();
    expect(await at(leaveLimitMs - 1)).toEqual({ isListed: false, hasTunnel: true, revoked: 0 });
    expect(await at(leaveLimitMs)).toEqual({ isListed: false, hasTunnel: false, revoked: 1 });
  });

  test.for(['force', 'keep-workloads'])('loses both at once with --%s', async (mode) => {
    const at = await start({ [leaveAnnotation]: mode });
    expect(await at(0)).toEqual({ isListed: false, hasTunnel: false, revoked: 1 });
  });
});

test('the time for failover starts again when the control plane is back', async () => {
  const runtime = startRuntime();
  const { clock } = runtime;
  let placement = placementOf(workload(2), { failoverAfter: '20s' });
  let isAway = false;
  const answer = async (body) => {
    if (isAway) throw new FedError('Unavailable', 'the control plane is away');
    return body;
  };
  const policy = { policyName: placementPolicy, validationActions: ['Deny'], failurePolicy: 'Fail' };
  const api = {
    request: never,
    find: () => answer({ metadata: {}, spec: policy }),
    async json({ method, body }) {
      if (!method) return answer({ metadata: {}, items: [placement] });
      return (placement = await answer({ ...placement, status: body[1].value }));
    },
  };
  const entryOf = (name) => {
    const cluster = {
      name,
      object: { metadata: { name, uid: name }, spec },
      status: { state: 'Ready' },
      changes: new Changes(),
    };
    return {
      cluster,
      member: { catalogue: never, ask: async () => ({ status: cluster.status, isProven: true }) },
    };
  };
  const entries = new Map(['a', 'b'].map((name) => [name, entryOf(name)]));
  const fleet = { entries, withLeaving: entries, departed: new Map(), changes: new Changes() };
  const roster = { owns: () => true, isConfirmed: true, changes: new Changes() };
  void new Placements({ api, fleet, roster }, runtime).run();
  async function boundAfter(ms) {
    await clock.advance(ms);
    return placement.status.clusters.map(({ name }) => name);
  }

  expect(await boundAfter(1000)).toEqual(['a', 'b']);
  entries.get('b').cluster.status = { state: 'Offline' };
  await clock.advance(15_000);
  isAway = true;
  await clock.advance(3000);
  isAway = false;
  expect(await boundAfter(19_000)).toEqual(['a', 'b']);
  expect(await boundAfter(3000)).toEqual(['a']);
});
