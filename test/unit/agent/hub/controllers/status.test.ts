import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { publishStatus } from '../../../../../agent/hub/controllers/status.ts';
import { Notifier } from '../../../../../shared/base/notifier.ts';
import { Scope } from '../../../../../shared/base/scope.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createHealth, giveSignals } from '../../../support/signals.ts';

/** A busy replica has taken a cluster after a gap, and has just heard it. */
async function takeAndHear() {
  const [clock, life] = [new ManualClock(), new Scope()];
  const status = { state: 'Ready', reason: 'Ready', message: '', owner: 'old', conditions: [] };
  const cluster = createHealth({ metadata: { name: 'eu-1' }, status }, clock);
  cluster.take('new');
  cluster.recordGap(Date.now() - 1000);
  const writes: string[] = [];
  const records = {
    writeStatus: async (_, { owner, history }) =>
      writes.push(`${owner}: ${history.map(({ state }) => state)}`),
    writeEvent: async (_, { reason }) => writes.push(`event ${reason}`),
  };
  const turns = { waiting: [], ended: 0 };
  const pacer = {
    acquire: () => new Promise((start) => turns.waiting.push(() => start(() => turns.ended++))),
  };
  const membership = { holdsLease: true, changes: new Notifier() };
  const runtime = { clock, log: pino({ enabled: false }), signal: life.signal };
  const publishing = publishStatus(cluster, { records, membership, pacer }, runtime);
  const giveTurns = async () => {
    for (const give of turns.waiting.splice(0)) give();
    await clock.advance(0);
  };
  onTestFinished(async () => {
    life.abort();
    cluster.remove();
    await expect(publishing).rejects.toThrow('cancelled');
  });
  await clock.advance(0);
  giveSignals(cluster, 0);
  cluster.evaluate();
  await clock.advance(0);
  return { clock, cluster, writes, turns, giveTurns };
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
