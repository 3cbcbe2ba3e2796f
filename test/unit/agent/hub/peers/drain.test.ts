import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { awaitDrains } from '../../../../../agent/hub/peers/drain.ts';
import { leaseOf } from '../../../../../agent/hub/peers/replica.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const [a, b] = [{ name: 'a' }, { name: 'b' }];
const stopping = { name: 'c', draining: true };
const dead = (replica) => ({ ...replica, ageMs: 60_000 });

/** Starts the replica `new` beside these. */
function start(replicas) {
  const [clock, life] = [new ManualClock(), new AbortController()];
  onTestFinished(() => life.abort());
  const stored = ({ ageMs = 0, ...replica }) => {
    const lease = leaseOf(
      { instanceId: replica.name, address: 'x:1', draining: false, ...replica },
      undefined,
    );
    return { ...lease, spec: { ...lease.spec, renewTime: new Date(Date.now() - ageMs).toISOString() } };
  };
  const api = fakeApi(() => ({ items: replicas.map(stored) }));
  let hasJoined = false;
  const runtime = { clock, log: pino({ enabled: false }), signal: life.signal };
  void awaitDrains('new', api, runtime).then(() => (hasJoined = true));
  return async (ms: number) => {
    await clock.advance(ms);
    return hasJoined;
  };
}

test('a new replica waits until the one that is stopping has gone', async () => {
  const replicas = [a, b, stopping];
  const hasJoinedAfter = start(replicas);
  expect(await hasJoinedAfter(30_000)).toBe(false);
  replicas.pop();
  expect(await hasJoinedAfter(250)).toBe(true);
});

test('it waits no longer than one replica may take to stop', async () => {
  const hasJoinedAfter = start([a, b, stopping]);
  expect([await hasJoinedAfter(49_000), await hasJoinedAfter(2000)]).toEqual([false, true]);
});

test.each([
  ['none is stopping', [a, b]],
  ['only one would stay', [a, stopping]],
  ['one of two that would stay is dead', [a, dead(b), stopping]],
  ['one of two that would stay is its own last run', [a, { name: 'new' }, stopping]],
  ['the one that was stopping is dead', [a, b, dead(stopping)]],
])('it does not wait if %s', async (_, replicas) => {
  expect(await start(replicas)(0)).toBe(true);
});
