import { describe, expect, test } from 'vitest';
import { evaluateCluster } from '../../../../../agent/hub/diagnose/evaluate.ts';
import { HeartbeatJob } from '../../../../../agent/member/connection/heartbeat.ts';
import { Leases, readLeaseMarks } from '../../../../../agent/member/election/leases.ts';
import { isCloned } from '../../../../../shared/api/member-cluster.ts';
import { defaultIntervalMs as intervalMs } from '../../../../../shared/api/settings.ts';
import { encodeRecord } from '../../../../../shared/base/byte-streams.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { timersFor } from '../../../../../shared/tunnel/timers.ts';
import { HubLab } from '../../../support/hub-lab.ts';
import { tunnelPair } from '../../../support/wire.ts';

const timers = timersFor(intervalMs);
const tickMs = 500;
const { signal } = new Scope();

/** One cluster's etcd, as far as its agents' Leases go. */
class Store {
  revision = 100;
  leases = new Map();
  lists = 0;

  write(lease) {
    const { name } = lease.metadata;
    const stored = { ...lease, metadata: { name, uid: name, resourceVersion: `${++this.revision}` } };
    this.leases = new Map(this.leases).set(name, stored);
    return stored;
  }

  copy(): Store {
    return Object.assign(new Store(), { revision: this.revision, leases: this.leases });
  }
}

/** A cluster on its owner. A test changes what an agent does through the object that `start` returns. */
async function createScene({ status, replicas = 1 }: { status?: object; replicas?: number } = {}) {
  const lab = new HubLab([{ metadata: { name: 'eu-1' }, status }]);
  const { clock } = lab;
  const hubs = replicas > 1 ? await lab.startRanked(replicas) : [await lab.start()];
  const cluster = hubs[0].health();
  const states: string[] = [];
  const record = () => {
    const state = isCloned(cluster.status) ? 'cloned' : cluster.status.state;
    if (state !== states.at(-1) && state !== 'Pending') states.push(state);
  };
  cluster.changes.listen(record, signal);
  record();
  let started = 0;

  function start(store: Store, options: Record<string, unknown> = {}) {
    const id = `agent-${++started}`;
    const agent = {
      store,
      hub: hubs[0],
      place: 'fed-agent-1' as string | undefined,
      hasTunnel: true,
      readsLeases: true,
      isRunning: true,
      /** Of its API server, and of its lists of Leases alone. */
      fault: undefined as object | undefined,
      listError: undefined as FedError | undefined,
      beforeList() {},
      view: () => agent.store.leases,
      stop: () => {
        agent.isRunning = false;
        tunnel?.close(new FedError('Cancelled', 'it has stopped'));
      },
      get serves() {
        return cluster.servingRoutes.some((route) => route.agent.claims.agent === id);
      },
      ...options,
    };
    const claims = { sub: 'eu-1', agent: id, node: 'node-1', intervalMs, readsLeases: agent.readsLeases };
    const link = () => agent.hub.entry().links.of(claims);
    const api = {
      async json({ body }) {
        if (body) return agent.store.write(body);
        agent.beforeList();
        agent.store.lists++;
        if (agent.listError) throw agent.listError;
        return { items: [...agent.view().values()] };
      },
    };
    async function answer({ type }, stream) {
      const list = { metadata: { resourceVersion: `${agent.store.revision}` } };
      const records =
        type === 'leases'
          ? [{ type, marks: await readLeaseMarks(api, signal) }]
          : [
              { type: 'head', status: 200, headers: {} },
              { type: 'chunk', bytes: Buffer.from(JSON.stringify(list)) },
            ];
      for (const record of records) await stream.write(encodeRecord(record));
      stream.end();
    }
    const report = () => ({ check: { ageMs: 0, fault: agent.fault } });
    const job = new HeartbeatJob(
      async () => ({ marks: await readLeaseMarks(api, signal) }),
      () => ({}),
      beat,
    );
    function beat() {
      const sent = job.answer;
      link().heartbeat(report());
      void job.onReply(agent.hub.host.heartbeatRequests.exchange(claims, 'readLeases', sent), sent);
    }
    const leases = new Leases(api, { clock, signal });
    const holder = { id, node: 'node-1', tunnel: 'up' } as const;
    async function renew() {
      const held = leases.slots.at(0) ?? { name: agent.place };
      leases.slots = [held];
      if (agent.place && !agent.fault) await leases.write(held, holder);
    }
    async function every(ms: number, work: () => unknown) {
      for (; agent.isRunning; await sleep(clock, ms)) await work();
    }

    void every(5000, renew);
    void every(intervalMs, beat);
    const onProbe = async () => ({ readMs: 0, fault: agent.fault });
    const onStream = (request, stream) => void answer(request, stream).catch((error) => stream.reset(error));
    const [hubEnd, tunnel] = !agent.hasTunnel
      ? []
      : tunnelPair([
          { ...agent.hub.peers.clocks, timers },
          { clock, timers, onProbe, onStream },
        ]);
    if (hubEnd) link().attach(hubEnd);
    return agent;
  }

  /** Resolves with the states that the cluster has gone through. */
  async function pass(ms: number) {
    await clock.advance(ms);
    return states.join();
  }
  return { clock, hubs, cluster, start, pass };
}

/** A cluster with one agent, and a snapshot that is some renewals old. */
async function startOriginal(options = {}, replicas = 1) {
  const scene = await createScene({ replicas });
  const store = new Store();
  const original = scene.start(store, options);
  await scene.pass(6000);
  const snapshot = store.copy();
  await scene.pass(26_000);
  return { ...scene, store, original, snapshot };
}

async function startClone() {
  const scene = await startOriginal();
  const copy = scene.start(scene.snapshot);
  expect(await scene.pass(5000)).toBe('Ready,cloned');
  return { ...scene, copy };
}

const down = { code: 'ConnectionRefused', message: 'refused' };
const forbidden = { place: undefined, listError: new FedError('Forbidden', 'no') };

describe('a restored copy beside its original', () => {
  test.for([
    ['takes the same Lease', {}, {}],
    ['takes the other Lease', {}, { place: 'fed-agent-2' }],
    ['cannot write its Leases', {}, { place: undefined }],
    ['may not list its Leases', {}, forbidden],
    ['has an agent of 0.1.0', {}, { readsLeases: false }],
    ['meets an agent of 0.1.0', { readsLeases: false }, {}],
    ['has its tunnel blocked', {}, { hasTunnel: false }],
  ] as const)('is found, and never serves, when it %s', async ([, first, second]) => {
    const { cluster, start, pass, snapshot } = await startOriginal(first);
    const copy = start(snapshot, second);
    for (let ms = 0; !cluster.outage && ms < 15_000; ms += tickMs) {
      expect(copy.serves).toBe(false);
      await pass(tickMs);
    }
    expect(cluster.outage?.code).toBe('ClonedCluster');
    expect(await pass(300_000)).toBe('Ready,cloned');
  });

  test.for([true, false])(
    'is found while the original has no tunnel (the copy has one: %s)',
    async (hasTunnel) => {
      const { start, pass, snapshot } = await startOriginal({ hasTunnel: false });
      start(snapshot, { hasTunnel });
      expect(await pass(15_000)).toMatch(/,cloned$/);
    },
  );

  test.for([true, false])(
    'is found, and serves on no replica, when it reaches another one (it has a tunnel: %s)',
    async (hasTunnel) => {
      const { hubs, start, pass, snapshot } = await startOriginal({}, 2);
      const other = hubs[1].health();
      start(snapshot, { hub: hubs[1], hasTunnel });
      for (let ms = 0; !other.outage && ms < 15_000; ms += tickMs) {
        expect(other.servingRoutes.map(({ agent }) => agent.claims.agent)).toEqual(['agent-1']);
        await pass(tickMs);
      }
      expect(await pass(30_000)).toBe('Ready,cloned');
      hubs[0].membership.drain();
      for (const ms of [0, 1000, 60_000]) {
        await pass(ms);
        expect([other.isOwned, other.outage?.code]).toEqual([true, 'ClonedCluster']);
      }
    },
  );

  test('is found within 30 s when a running agent is moved to it', async () => {
    for (let phaseMs = 0; phaseMs < timers.compareEveryMs; phaseMs += 1500) {
      const { start, pass, store } = await startOriginal();
      await pass(phaseMs % 5000);
      const moved = start(store, { place: 'fed-agent-2' });
      await pass(1000 + phaseMs);
      moved.store = store.copy();
      expect(await pass(30_000)).toBe('Ready,cloned');
    }
  });

  test('is Unknown with its own reason, and fails a check that has a remedy', async () => {
    const { cluster } = await startClone();
    expect(cluster.status).toMatchObject({ state: 'Unknown', reason: 'ClonedCluster' });
    expect(cluster.status.conditions[0]).toMatchObject({ status: 'Unknown', reason: 'ClonedCluster' });
    expect(cluster.history.newest?.reason).toBe('ClonedCluster');
    expect(evaluateCluster('eu-1', cluster.status, []).checks).toMatchObject([
      { id: 'nodes', status: 'fail', reason: 'ClonedCluster', remedy: expect.stringContaining('kubectl') },
    ]);
  });
});

describe('one cluster is never taken for two', () => {
  test.for([
    ['two active agents', { place: 'fed-agent-2' }],
    ['a surge pod that overwrites the Lease of the pod that it replaces', {}],
    ['an agent without Leases', forbidden],
    ['an agent of 0.1.0', { place: 'fed-agent-2', readsLeases: false }],
    ['an agent that has only heartbeats', { place: 'fed-agent-2', hasTunnel: false }],
    ['an agent whose lists fail', { place: 'fed-agent-2', listError: new FedError('Throttled', 'busy') }],
  ] as const)('with %s', async ([, options]) => {
    const { start, pass, store } = await startOriginal();
    start(store, options);
    expect(await pass(300_000)).toBe('Ready');
  });

  test('when a write comes between any two reads', async () => {
    const { start, pass, store, original } = await startOriginal();
    const beforeList = () => store.write(store.leases.get('fed-agent-1'));
    original.beforeList = beforeList;
    start(store, { place: 'fed-agent-2', beforeList });
    expect(await pass(120_000)).toBe('Ready');
  });

  test('when one API server lags by a second', async () => {
    const { clock, start, pass, store } = await startOriginal();
    let lagging = store.leases;
    const write = store.write.bind(store);
    store.write = (lease) => {
      const stored = write(lease);
      const { leases } = store;
      clock.after(1000, () => (lagging = leases));
      return stored;
    };
    start(store, { place: 'fed-agent-2', view: () => lagging });
    expect(await pass(300_000)).toBe('Ready');
  });

  test.for([true, false])(
    'when it is restored in place (its agents read Leases: %s)',
    async (readsLeases) => {
      const { start, pass, store, original, snapshot } = await startOriginal({ readsLeases });
      const second = start(store, { place: 'fed-agent-2', readsLeases });
      await pass(10_000);
      original.store = second.store = snapshot;
      expect(await pass(300_000)).toBe('Ready');
    },
  );

  test('a second agent serves at once, and the checks cost two lists in 15 s', async () => {
    const { start, pass, store } = await startOriginal();
    expect(store.lists).toBe(0);
    const second = start(store, { place: 'fed-agent-2' });
    await pass(tickMs);
    expect(second.serves).toBe(true);
    store.lists = 0;
    await pass(150_000);
    expect(store.lists).toBeLessThanOrEqual(20);
  });
});

describe('a cloned cluster', () => {
  test.for(['original', 'copy'] as const)('recovers once the %s is gone', async (side) => {
    const scene = await startClone();
    scene[side].stop();
    expect(await scene.pass(timers.cloneHoldMs - tickMs)).toBe('Ready,cloned');
    expect(await scene.pass(timers.detectionMs + 2 * tickMs)).toBe('Ready,cloned,Ready');
  });

  test('recovers with two agents on each side', async () => {
    const { start, pass, store, snapshot, original, copy } = await startClone();
    const [second, secondCopy] = [store, snapshot].map((side) => start(side, { place: 'fed-agent-2' }));
    await pass(10_000);
    original.stop();
    expect(await pass(60_000)).toBe('Ready,cloned');
    second.stop();
    expect(await pass(30_000)).toBe('Ready,cloned,Ready');
    expect([copy.serves, secondCopy.serves]).toEqual([true, true]);
  });

  test('recovers when an API server is gone and its agent is not, and relapses when that returns', async () => {
    const { pass, copy } = await startClone();
    copy.fault = down;
    expect(await pass(30_000)).toBe('Ready,cloned,Ready');
    copy.fault = undefined;
    await pass(intervalMs);
    expect(copy.serves).toBe(false);
    expect(await pass(5000)).toBe('Ready,cloned,Ready,cloned');
  });

  test('recovers when the agent is moved back', async () => {
    const { pass, copy, store } = await startClone();
    copy.store = store;
    expect(await pass(45_000)).toBe('Ready,cloned,Ready');
  });

  test.for([new FedError('Throttled', 'busy'), forbidden.listError])(
    'stays so while one side answers, but its Leases are $code',
    async (error) => {
      const { pass, copy, store, snapshot } = await startClone();
      copy.listError = error;
      Object.defineProperty(snapshot, 'revision', { get: () => store.revision, set() {} });
      expect(await pass(120_000)).toBe('Ready,cloned');
    },
  );

  test('stays so while either side keeps restarting', async () => {
    const { start, pass, original, copy } = await startClone();
    const agents = [original, copy];
    for (let round = 0; round < 6; round++) {
      const { store, stop } = agents[round % 2];
      stop();
      await pass(15_000);
      agents[round % 2] = start(store);
      expect(await pass(10_000)).toBe('Ready,cloned');
    }
  });

  test('stays so while one side keeps returning too briefly to be compared', async () => {
    const { pass, original } = await startClone();
    for (let round = 0; round < 8; round++) {
      original.fault = down;
      await pass(5 * intervalMs);
      original.fault = undefined;
      expect(await pass(intervalMs)).toBe('Ready,cloned');
    }
  });

  test('is Offline when both sides are gone, and the first to return must wait for the other', async () => {
    const { start, pass, original, copy, snapshot } = await startClone();
    original.stop();
    copy.stop();
    expect(await pass(40_000)).toBe('Ready,cloned,Offline');
    start(snapshot);
    expect(await pass(15_000)).toBe('Ready,cloned,Offline,cloned');
    expect(await pass(10_000)).toBe('Ready,cloned,Offline,cloned,Ready');
  });

  test.for([
    ['both sides return', true, 'cloned'],
    ['one side returns', false, 'cloned,Ready'],
  ] as const)('passes to a new owner, and %s', async ([, isBoth, states]) => {
    const before = await startClone();
    const { start, pass, cluster } = await createScene({ status: before.cluster.status });
    start(before.snapshot);
    await pass(15_000);
    expect(cluster.outage?.code).toBe('ClonedCluster');
    if (isBoth) start(before.store);
    expect(await pass(60_000)).toBe(states);
  });
});
