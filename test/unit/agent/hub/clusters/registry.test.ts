import { pino } from 'pino';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { ClusterRegistry } from '../../../../../agent/hub/clusters/registry.ts';
import { revokeFinalizer } from '../../../../../shared/api/names.ts';
import { leaveAnnotation, leaveLimitMs } from '../../../../../shared/api/placement.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { giveSignals } from '../../../support/signals.ts';

/** A replica that knows clusters which were Ready, and that owns them all once `gain` is called. */
async function startReplica(count: number, replicas = [{}]) {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const membership = {
    self: { name: 'hub' },
    replicas,
    holdsLease: true,
    owns: () => false,
    unattendedSince() {},
  };
  const peers = { changes: new Notifier(), membership, unreachable: undefined };
  let stalledMs = 0;
  const runtime = {
    clock: { now: () => clock.now() + stalledMs, after: clock.after.bind(clock) },
    log: pino({ enabled: false }),
    signal: life.signal,
  };
  const registry = new ClusterRegistry(peers, {}, runtime);
  const items = Array.from({ length: count }, (_, index) => ({
    metadata: { name: `c-${index}`, uid: `${index}`, finalizers: [revokeFinalizer] },
    status: { state: 'Ready', reason: 'Ready', message: '' },
  }));
  await registry.load(fakeApi(() => ({ metadata: {}, items })));
  void registry.run();
  return {
    clock,
    peers,
    clusters: [...registry.entries.values()].map(({ health }) => health),
    registry,
    stall: (ms: number) => (stalledMs += ms),
    gain: () => {
      membership.owns = () => true;
      peers.changes.notify();
    },
  };
}

test('a cluster that cannot be taken skips no other, and is tried again', async () => {
  const { clock, clusters, registry, gain } = await startReplica(3);
  let failures = 1;
  registry.onOwned(() => {
    if (failures-- > 0) throw new Error('a bug');
  });
  gain();
  expect(clusters.map(({ isOwned }) => isOwned)).toEqual([false, true, true]);
  await clock.advance(500);
  expect(clusters.map(({ isOwned }) => isOwned)).toEqual([true, true, true]);
});

test.each([
  ['that no tunnel notices', 2500, 8000],
  ['that outlasts the tunnels', 7000, 43_000],
])('after a stall %s, 1,000 clusters get time to return only if they left', async (_, stallMs, graceMs) => {
  const { clock, clusters, gain, stall } = await startReplica(1000);
  const cluster = clusters[0]!;
  gain();
  // The cluster stays healthy until the grace period of the takeover is over.
  for (let ms = 0; ms < 45_000; ms += 1500) {
    await giveSignals(cluster, clock.now());
    await clock.advance(1500);
  }
  stall(stallMs);
  await clock.advance(graceMs);
  expect(cluster.status.state).toBe('Ready');
  await clock.advance(1000);
  expect(cluster.status.state).toBe('Offline');
});

test('a replica that has stopped does not shorten the time to return', async () => {
  const { clock, clusters, gain } = await startReplica(1000, [{}, { draining: true }]);
  gain();
  await clock.advance(42_000);
  expect(clusters[0]!.status.state).toBe('Ready');
  await clock.advance(2000);
  expect(clusters[0]!.status.state).toBe('Offline');
});

test('no cluster is called down while others are still coming back', async () => {
  const { clock, clusters, gain } = await startReplica(5);
  const [dead, ...slow] = clusters;
  gain();
  for (const cluster of slow) {
    await clock.advance(6000);
    await giveSignals(cluster, clock.now());
  }
  await clock.advance(7000);
  expect(dead!.liveStatus).toMatchObject({ state: 'Unknown', reason: 'NotHeardYet' });
  await clock.advance(2500);
  expect(dead!.liveStatus.state).toBe('Offline');
});

test('clusters that flap in turn do not put off the detection of a dead one for ever', async () => {
  const { clock, clusters, gain } = await startReplica(4);
  const [dead, ...flapping] = clusters;
  gain();
  for (let turn = 0; turn < 10; turn++) {
    for (const [index, cluster] of flapping.entries()) {
      await giveSignals(
        cluster,
        clock.now(),
        index === turn % flapping.length ? {} : { probe: 'unanswered' },
      );
    }
    await clock.advance(3000);
  }
  expect([dead!.liveStatus.state, dead!.isProven]).toEqual(['Offline', true]);
});

test('a cluster that must come back again after a change of the replicas keeps the others waiting', async () => {
  const { clock, clusters, gain } = await startReplica(2);
  const [slow, rerouted] = clusters;
  const signal = async (changes = {}) => {
    await giveSignals(rerouted!, clock.now(), changes);
    await clock.advance(3000);
  };
  gain();
  await clock.advance(500);
  await signal();
  gain();
  await signal({ probe: 'unanswered' });
  await signal();
  await clock.advance(3000);
  expect(slow!.liveStatus.state).toBe('Unknown');
  await clock.advance(3000);
  expect(slow!.liveStatus.state).toBe('Offline');
});

test('Offline is not acted on while its agents may be back with a replica that is out of reach', async () => {
  const { clock, peers, clusters, gain } = await startReplica(1);
  const cluster = clusters[0]!;
  gain();
  await clock.advance(10_000);
  expect([cluster.status.state, cluster.isProven]).toEqual(['Offline', true]);
  peers.unreachable = 'lost';
  await clock.advance(500);
  expect([cluster.status.state, cluster.isProven]).toEqual(['Offline', false]);
});

test('a cluster that fell silent with another replica gets time to return once that is out of the membership', async () => {
  const { clock, peers, clusters, gain } = await startReplica(100);
  gain();
  peers.unreachable = 'lost';
  await clock.advance(14_000);
  peers.unreachable = undefined;
  await clock.advance(11_000);
  expect(clusters[0]!.status).toMatchObject({ state: 'Unknown', reason: 'ReplicaUnheard' });
  await clock.advance(1000);
  expect(clusters[0]!.status.state).toBe('Offline');
});

test('a cluster whose agent is heard is confirmed while another replica stays out of reach', async () => {
  const { clock, peers, clusters, gain } = await startReplica(1);
  const cluster = clusters[0]!;
  gain();
  peers.unreachable = 'lost';
  await clock.advance(14_000);
  for (let beat = 0; beat < 4; beat++) {
    await giveSignals(cluster, clock.now(), { probe: 'apiServerDown' });
    await clock.advance(2500);
  }
  expect(cluster.status.state).toBe('APIServerDown');
});

test('a change of the replicas holds off Degraded, for a while', async () => {
  const { clock, clusters, gain } = await startReplica(1);
  const states = [];
  gain();
  await giveSignals(clusters[0]!, clock.now());
  await clock.advance(7000);
  gain();
  for (let step = 0; step < 2; step++) {
    await giveSignals(clusters[0]!, clock.now(), { heartbeat: false });
    await clock.advance(5000);
    states.push(clusters[0]!.status.state);
  }
  expect(states).toEqual(['Ready', 'Degraded']);
});

/** When a cluster whose heartbeat is lost turns `Degraded` after a change of the replicas, in whole steps of 5 s. */
async function degradedAfterMs(count: number, stoppingMs = 0, isConfirmed = true) {
  const other = { draining: stoppingMs > 0 };
  const { clock, clusters, gain, peers } = await startReplica(count, [{}, other]);
  peers.membership.holdsLease = isConfirmed;
  const cluster = clusters[0]!;
  gain();
  await giveSignals(cluster, clock.now());
  while (cluster.status.state === 'Ready') {
    other.draining = clock.now() < stoppingMs;
    await giveSignals(cluster, clock.now(), { heartbeat: false });
    await clock.advance(5000);
  }
  expect(cluster.status.state).toBe('Degraded');
  return clock.now();
}

test.each([
  [300, 30_000],
  [1000, 45_000],
  [2400, 50_000],
])(
  'with %d clusters on two replicas, Degraded is held off for %d ms',
  async (count, ms) => {
    expect(await degradedAfterMs(count)).toBe(ms);
  },
  30_000,
);

test('Degraded is held off for as long as a replica is known to be stopping', async () => {
  expect(await degradedAfterMs(1, 40_000)).toBe(50_000);
  expect(await degradedAfterMs(1, 40_000, false)).toBe(15_000);
});

describe('a deleted cluster', () => {
  afterEach(() => vi.useRealTimers());

  async function start(annotations?) {
    vi.useFakeTimers({ toFake: ['Date'] });
    const life = new Scope();
    onTestFinished(() => life.abort());
    const runtime = { clock: new ManualClock(), log: pino({ enabled: false }), signal: life.signal };
    const deletionTimestamp = new Date().toISOString();
    const metadata = { name: 'a', uid: 'a', deletionTimestamp, finalizers: [revokeFinalizer], annotations };
    const revoke = vi.fn<() => unknown>(async () => {});
    const peers = { changes: new Notifier(), membership: { replicas: [], owns: () => false } };
    const registry = new ClusterRegistry(peers, {}, runtime);
    registry.onObject((_, isReleased) => isReleased && revoke());
    await registry.load(fakeApi(() => ({ metadata: {}, items: [{ metadata }] })));
    void registry.run();
    return async (afterMs) => {
      vi.setSystemTime(Date.parse(deletionTimestamp) + afterMs);
      await runtime.clock.advance(1000);
      return {
        isListed: registry.entries.has('a'),
        hasTunnel: registry.withLeaving.has('a'),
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
