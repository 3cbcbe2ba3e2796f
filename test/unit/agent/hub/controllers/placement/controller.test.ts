import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { PlacementController } from '../../../../../../agent/hub/controllers/placement/controller.ts';
import { cleanUpFinalizer, placementPolicy } from '../../../../../../shared/api/placement.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { Notifier } from '../../../../../../shared/base/runtime.ts';
import { fakeApi } from '../../../../support/fake-api.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

const spec = { editNamespaces: ['shop'] };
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
  const api = fakeApi(async ({ method, path, body }) => {
    if (method) return (placement = await answer({ ...placement, status: body[1].value }));
    return answer(
      path.endsWith('/placements') ? { metadata: {}, items: [placement] } : { metadata: {}, spec: policy },
    );
  });
  const entryOf = (name) => {
    const cluster = {
      name,
      object: { metadata: { name, uid: name }, spec },
      status: { state: 'Ready' },
      confirmedStatus: { state: 'Ready' },
      get provenState() {
        return cluster.confirmedStatus.state;
      },
      changes: new Notifier(),
    };
    return {
      name,
      object: cluster.object,
      health: cluster,
      member: { catalogue: never },
    };
  };
  const entries = new Map(['a', 'b'].map((name) => [name, entryOf(name)]));
  const fleet = { entries, withLeaving: entries, departed: new Map(), changes: new Notifier() };
  const membership = { owns: () => true, holdsLease: true, changes: new Notifier() };
  new PlacementController({ api, registry: fleet, membership, ...runtime }).start();
  async function boundAfter(ms) {
    await clock.advance(ms);
    return placement.status.clusters.map(({ name }) => name);
  }

  expect(await boundAfter(1000)).toEqual(['a', 'b']);
  const { health } = entries.get('b');
  // The hub's own doubt moves nothing, but vouches for nothing either.
  health.status = { state: 'Unknown', reason: 'NotHeardYet' };
  health.changes.notify();
  expect(await boundAfter(60_000)).toEqual(['a', 'b']);
  expect(placement.status.clusters[1].message).toBe('it is Unknown, so changes wait');
  health.status = health.confirmedStatus = { state: 'Offline' };
  health.changes.notify();
  await clock.advance(15_000);
  isAway = true;
  await clock.advance(3000);
  isAway = false;
  expect(await boundAfter(19_000)).toEqual(['a', 'b']);
  expect(await boundAfter(3000)).toEqual(['a']);
});

test('a Placement that was deleted and made again while the watch was down replaces the earlier one', async () => {
  const runtime = startRuntime();
  const first = placementOf(workload(2));
  let placement = first;
  const api = fakeApi(() => ({ metadata: {}, items: [placement] }));
  api.request = () => Promise.reject(new FedError('ConnectionLost', 'the watch was cut'));
  const entry = {
    name: 'a',
    object: { metadata: { name: 'a', uid: 'a' }, spec },
    health: { status: { state: 'Ready' }, confirmedStatus: { state: 'Ready' }, changes: new Notifier() },
    member: { catalogue: never },
  };
  const entries = new Map([['a', entry]]);
  const registry = { entries, withLeaving: entries, departed: new Map(), changes: new Notifier() };
  const membership = { owns: () => false, holdsLease: true, changes: new Notifier() };
  const controller = new PlacementController({ api, registry, membership, ...runtime });
  controller.start();

  await runtime.clock.advance(2000);
  expect(controller.inNamespace('shop', entry).placements).toMatchObject([first]);
  placement = { ...first, metadata: { ...first.metadata, uid: 'again' } };
  await runtime.clock.advance(2000);
  expect(controller.inNamespace('shop', entry).placements).toMatchObject([placement]);
});
