import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { publishStatus } from '../../../../../agent/hub/controllers/status.ts';
import { withdrawAtStop, withdrawOwnerless } from '../../../../../agent/hub/controllers/withdrawal.ts';
import { conditionsOf } from '../../../../../agent/hub/health/evaluate.ts';
import { leaseOf, leasesPath } from '../../../../../agent/hub/peers/replica.ts';
import { memberClustersPath } from '../../../../../shared/api/names.ts';
import { withdrawStatus } from '../../../../../shared/api/unconfirmed-status.ts';
import { sleep } from '../../../../../shared/base/clock.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier } from '../../../../../shared/base/notifier.ts';
import { Scope } from '../../../../../shared/base/scope.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createHealth, giveSignals } from '../../../support/signals.ts';

const noHub = { reason: 'NoHub', message: 'stopped' } as const;
const longAgo = '2020-01-01T00:00:00Z';
const log = pino({ enabled: false });

function statusOf(state: string) {
  const verdict = { state, reason: state, message: 'as judged' };
  const conditions = conditionsOf(verdict, { heartbeat: true, tunnel: true }, [], longAgo);
  return { ...verdict, since: longAgo, owner: 'old', conditions, history: [{ ...verdict, at: longAgo }] };
}

const summary = ({ state, reason, conditions, history }) =>
  `${state}/${reason} ${conditions.map(({ status }) => status[0]).join('')} ${history.map((change) => change.state)}`;

test.each([
  ['Ready', 'Unknown/NoHub UUUU Ready,Unknown', false],
  ['Degraded', 'Unknown/NoHub UUUU Degraded,Unknown', false],
  ['TunnelDown', 'TunnelDown/TunnelDown FUFU TunnelDown,Unknown', true],
  ['APIServerDown', 'APIServerDown/APIServerDown FUUF APIServerDown,Unknown', true],
  ['Offline', 'Offline/Offline FFFU Offline,Unknown', true],
  ['Pending', 'Pending/Pending FFFU Pending', true],
])('with no hub, %s is stored as %s, once', (state, expected, keepsSince) => {
  const withdrawn = withdrawStatus(statusOf(state), noHub, Date.now());
  expect([summary(withdrawn), withdrawn.since === longAgo]).toEqual([expected, keepsSince]);
  expect(withdrawStatus(withdrawn, noHub, Date.now() + 5000)).toEqual(withdrawn);
});

describe('a replica that takes a cluster over', () => {
  /** It is busy, so only urgent writes are made until `idle` is called. */
  async function takeOver(status) {
    vi.useFakeTimers({ toFake: ['Date'] });
    const [clock, life] = [new ManualClock(), new Scope()];
    const cluster = createHealth({ metadata: { name: 'eu-1' }, status }, clock);
    cluster.take('new');
    const writes: string[] = [];
    const records = {
      async writeStatus(object, written) {
        writes.push(summary(written));
        cluster.update({ ...object, status: written });
        return true;
      },
      writeEvent: async (_, { reason }) => writes.push(`event ${reason}`),
    };
    const turns = [];
    const pacer = { acquire: () => new Promise((start) => turns.push(() => start(() => {}))) };
    const membership = { holdsLease: true, changes: new Notifier() };
    const publishing = publishStatus(
      cluster,
      { records, membership, pacer },
      { clock, log, signal: life.signal },
    );
    onTestFinished(async () => {
      vi.useRealTimers();
      life.abort();
      cluster.remove();
      for (const give of turns) give();
      await expect(publishing).rejects.toThrow('cancelled');
    });
    async function after(ms: number) {
      await clock.advance(ms);
      vi.setSystemTime(Date.now() + ms);
      cluster.evaluate();
      await clock.advance(0);
      return writes.splice(0);
    }
    async function idle() {
      await clock.advance(0);
      for (const give of turns.splice(0)) give();
      return after(0);
    }
    return { cluster, clock, after, idle };
  }

  test('stores no Unknown if it hears the cluster in time', async () => {
    const { cluster, clock, after, idle } = await takeOver(statusOf('Ready'));
    expect(await after(3000)).toEqual(['Ready/Ready TTTT Ready']);
    giveSignals(cluster, clock.now());
    expect([await after(0), await idle(), cluster.status.since]).toEqual([[], [], longAgo]);
  });

  test('stores Unknown without waiting for spare time, once it cannot confirm Ready', async () => {
    const { cluster, after } = await takeOver(statusOf('Ready'));
    cluster.extendGrace(35_000);
    expect(await after(7500)).toEqual(['Ready/Ready TTTT Ready']);
    expect(await after(1000)).toEqual(['Unknown/NotHeardYet UUUU Ready,Unknown']);
  });

  test('brings a withdrawn Ready back only with proof, and lets reads wait for it', async () => {
    const { cluster, clock, after, idle } = await takeOver(
      withdrawStatus(statusOf('Ready'), noHub, Date.now()),
    );
    expect(await after(1000)).toEqual(['Unknown/NotHeardYet UUUU Ready,Unknown']);
    expect([cluster.liveStatus.state, cluster.outage, cluster.isProven]).toEqual([
      'Unknown',
      undefined,
      false,
    ]);
    giveSignals(cluster, clock.now());
    expect([await after(0), await idle()]).toEqual([[], ['Ready/Ready TTTT Ready,Unknown,Ready']]);
    expect(cluster.status.since).not.toBe(longAgo);
  });

  test('keeps the start of an outage that outlasts the time with no hub', async () => {
    const { cluster, after, idle } = await takeOver(withdrawStatus(statusOf('Offline'), noHub, Date.now()));
    await after(9000);
    expect(await idle()).toEqual(['Offline/NothingHeard FFFU Offline,Unknown,Offline']);
    expect(cluster.object.status.since).toBe(longAgo);
  });

  test('withdraws what still worked in a cluster that was down, after a gap and not after a handover', async () => {
    const { cluster, after } = await takeOver(statusOf('TunnelDown'));
    expect(await after(1000)).toEqual(['TunnelDown/TunnelDown FTFT TunnelDown']);
    cluster.recordGap(Date.now() - 60_000);
    expect(await after(0)).toEqual(['TunnelDown/TunnelDown FUFU TunnelDown,Unknown']);
  });

  test('repairs state and history if another withdraws a status that it can confirm', async () => {
    const { cluster, clock, after, idle } = await takeOver(statusOf('Ready'));
    giveSignals(cluster, clock.now());
    await after(0);
    cluster.update({ ...cluster.object, status: withdrawStatus(cluster.object.status, noHub, Date.now()) });
    expect(await idle()).toEqual(['Ready/Ready TTTT Ready,Unknown,Ready']);
  });
});

/** A control plane with Ready clusters and conditional writes, each of which takes `writeMs`. */
function startControlPlane(names: string[], writeMs = 0) {
  const clock = new ManualClock();
  const clusters = new Map(
    names.map((name) => [name, { metadata: { name, resourceVersion: 1 }, status: statusOf('Ready') }]),
  );
  const plane = { leases: [], onWrite: (_name: string) => {} };
  const api = {
    find: async (path: string) =>
      path === memberClustersPath ? { items: [...clusters.values()] } : undefined,
    async json({ path, body }) {
      if (path === leasesPath) return { items: plane.leases };
      const name = path.split('/').at(-2);
      if (writeMs > 0) await sleep(clock, writeMs);
      plane.onWrite(name);
      const { resourceVersion } = clusters.get(name)!.metadata;
      if (body.metadata.resourceVersion !== resourceVersion) throw new FedError('Conflict', 'it has changed');
      clusters.set(name, { metadata: { name, resourceVersion: resourceVersion + 1 }, status: body.status });
    },
  };
  const ready = () => names.filter((name) => clusters.get(name)!.status.state === 'Ready');
  return Object.assign(plane, { clock, clusters, api, ready });
}

describe('a replica that stops', () => {
  const lease = (instanceId: string, resourceVersion: string, draining = false) =>
    leaseOf(
      { name: instanceId, instanceId, address: 'a:1', version: '1', draining },
      { metadata: { resourceVersion } },
    );

  function stop({ api, clock }: ReturnType<typeof startControlPlane>) {
    let isDone = false;
    void withdrawAtStop({ instanceId: 'self' }, api, { clock, log }).then(() => (isDone = true));
    return async (ms: number) => {
      await clock.advance(ms);
      return isDone;
    };
  }

  test.each([
    ['is alone', [lease('self', '1', true)], 0],
    ['stops together with another', [lease('self', '1', true), lease('other', '2', true)], 0],
    ['leaves only a dead replica', [lease('other', '2')], 5000],
  ])('and %s leaves no Ready', async (_, leases, withinMs) => {
    const plane = Object.assign(startControlPlane(['a', 'b']), { leases });
    expect([await stop(plane)(withinMs), plane.ready()]).toEqual([true, []]);
  });

  test.each([
    ['renews its Lease', false, ['a']],
    ['begins to stop too', true, []],
  ])('waits until its successor %s', async (_, draining, ready) => {
    const plane = Object.assign(startControlPlane(['a']), { leases: [lease('other', '2')] });
    const isDoneAfter = stop(plane);
    expect([await isDoneAfter(4000), plane.ready()]).toEqual([false, ['a']]);
    plane.leases = [lease('other', '3', draining)];
    expect([await isDoneAfter(250), plane.ready()]).toEqual([true, ready]);
  });

  test('writes 1,000 clusters to a slow control plane well within the grace period', async () => {
    const names = Array.from({ length: 1000 }, (_, index) => `c-${index}`);
    const plane = startControlPlane(names, 200);
    expect([await stop(plane)(15_000), plane.ready()]).toEqual([true, []]);
  });

  test('writes again after a conflict, and gives up on one refused cluster alone', async () => {
    const plane = startControlPlane(['refused', 'changed', 'plain']);
    plane.onWrite = (name) => {
      if (name === 'refused') throw new FedError('APIError', 'a webhook is down');
      const cluster = plane.clusters.get(name)!;
      if (name === 'changed')
        plane.clusters.set(name, { ...cluster, metadata: { name, resourceVersion: 2 } });
    };
    expect([await stop(plane)(3000), plane.ready()]).toEqual([true, ['refused']]);
  });
});

test.each([
  ['is out of reach and late with its Lease', true, true, ['ours', 'next-of-third']],
  ['is only out of reach', true, false, ['ours', 'next-ours', 'next-of-third']],
  ['is only late with its Lease', false, true, ['ours', 'next-ours', 'next-of-third']],
])(
  'when another replica %s, the stored Ready stays for the right clusters',
  async (_, isUnheard, isLate, ready) => {
    const [self, lost, third] = ['self', 'lost', 'third'].map((instanceId) => ({ instanceId }));
    const rankings = { ours: [self, lost], 'next-ours': [lost, self], 'next-of-third': [lost, third, self] };
    const plane = startControlPlane(Object.keys(rankings));
    const membership = {
      holdsLease: true,
      others: [lost, third],
      ranking: (key: string) => rankings[key],
      isSelf: (replica) => replica === self,
      isLate: (replica) => isLate && replica === lost,
    };
    const linkTo = (replica) => ({ unreachableSince: isUnheard && replica === lost ? 0 : undefined });
    using life = new Scope();
    void withdrawOwnerless(
      plane.api,
      { membership, linkTo },
      { clock: plane.clock, log, signal: life.signal },
    );
    await plane.clock.advance(1000);
    expect(plane.ready()).toEqual(ready);
  },
);
