import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { startStatusController } from '../../../../../agent/hub/controllers/status.ts';
import { withdrawStatus } from '../../../../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier } from '../../../../../shared/base/runtime.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createHealth, giveSignals } from '../../../support/signals.ts';
import { longAgo, noHub, statusOf, summary } from '../../../support/stored-status.ts';

/** A replica has just taken a cluster with this stored status. It is busy, so it has no spare time until `giveTurns`. */
function start(status, writeStatus) {
  const [clock, life, owning] = [new ManualClock(), new AbortController(), new AbortController()];
  const cluster = createHealth({ metadata: { name: 'eu-1' }, status }, clock);
  cluster.take('new');
  const writes: string[] = [];
  const turns = { waiting: [], ended: 0 };
  const membership = { holdsLease: true, changes: new Notifier() };
  startStatusController({
    api: fakeApi(({ body }) => writes.push(writeStatus(body.status, cluster))),
    registry: { onOwned: (listener) => listener({ name: 'eu-1', health: cluster }, owning.signal) },
    membership,
    recordEvent: async (_, { reason }) => writes.push(`event ${reason}`),
    limiter: {
      acquire: () => new Promise((begin) => turns.waiting.push(() => begin(() => turns.ended++))),
    },
    clock,
    log: pino({ enabled: false }),
    signal: life.signal,
  });
  onTestFinished(() => {
    life.abort();
    cluster.remove();
  });
  async function giveTurns() {
    for (const give of turns.waiting.splice(0)) give();
    await clock.advance(0);
  }
  return { clock, cluster, membership, owning, writes, turns, giveTurns };
}

/** The replica has taken the cluster after a gap, and has just heard it. */
async function takeAndHear() {
  const status = { state: 'Ready', reason: 'Ready', message: '', owner: 'old', conditions: [] };
  const replica = start(status, ({ owner, history }) => `${owner}: ${history.map(({ state }) => state)}`);
  const { cluster, clock } = replica;
  cluster.recordGap(Date.now() - 1000);
  await clock.advance(0);
  await giveSignals(cluster, 0);
  cluster.evaluate();
  await clock.advance(0);
  return replica;
}

test('a new owner and a gap are stored at once, and the end of the gap in spare time', async () => {
  const { writes, turns, giveTurns } = await takeAndHear();
  expect(writes).toEqual(['new: Unknown']);
  await giveTurns();
  expect([writes, turns.ended]).toEqual([['new: Unknown', 'new: Unknown,Ready'], 1]);
});

test('a change of state does not wait for spare time', async () => {
  const { clock, cluster, writes, turns, giveTurns } = await takeAndHear();
  await clock.advance(9000);
  cluster.evaluate();
  await clock.advance(0);
  expect(writes).toEqual(['new: Unknown', 'new: Unknown,Ready,Offline', 'event Offline']);
  await giveTurns();
  expect([writes.length, turns.ended]).toEqual([3, 1]);
});

test('a write that conflicts is repeated only over a newer object', async () => {
  let attempts = 0;
  const { clock, cluster, writes } = start(statusOf('Ready'), ({ owner }) => {
    if (++attempts === 1) throw new FedError('Conflict', 'it has changed');
    return owner;
  });
  await clock.advance(5000);
  cluster.changes.notify();
  await clock.advance(0);
  expect(attempts).toBe(1);
  cluster.update({ ...cluster.object });
  await clock.advance(0);
  expect(writes).toEqual(['new']);
});

test('a write that fails is retried, but not once the cluster has another owner', async () => {
  let attempts = 0;
  const { clock, owning } = start(statusOf('Ready'), () => {
    attempts++;
    throw new FedError('Unavailable', 'the control plane is away');
  });
  await clock.advance(1000);
  owning.abort();
  await clock.advance(5000);
  expect(attempts).toBe(2);
});

test('nothing is written while the Lease has lapsed', async () => {
  const { clock, membership, writes } = start(statusOf('Ready'), ({ owner }) => owner);
  membership.holdsLease = false;
  await clock.advance(5000);
  expect(writes).toEqual([]);
  membership.holdsLease = true;
  membership.changes.notify();
  await clock.advance(0);
  expect(writes).toEqual(['new']);
});

describe('a replica that takes a cluster over', () => {
  /** Only urgent writes are made until `idle` is called. */
  async function takeOver(status) {
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { cluster, clock, writes, giveTurns } = start(status, (written, health) => {
      health.update({ ...health.object, status: written });
      return summary(written);
    });
    await clock.advance(0);
    async function after(ms: number) {
      await clock.advance(ms);
      vi.setSystemTime(Date.now() + ms);
      cluster.evaluate();
      await clock.advance(0);
      return writes.splice(0);
    }
    async function idle() {
      await clock.advance(0);
      await giveTurns();
      return after(0);
    }
    return { cluster, clock, after, idle };
  }

  test('stores no Unknown if it hears the cluster in time', async () => {
    const { cluster, clock, after, idle } = await takeOver(statusOf('Ready'));
    expect(await after(3000)).toEqual(['Ready/Ready TTTT Ready']);
    await giveSignals(cluster, clock.now());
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
    await giveSignals(cluster, clock.now());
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
    await giveSignals(cluster, clock.now());
    await after(0);
    cluster.update({ ...cluster.object, status: withdrawStatus(cluster.object.status, noHub, Date.now()) });
    expect(await idle()).toEqual(['Ready/Ready TTTT Ready,Unknown,Ready']);
  });
});
