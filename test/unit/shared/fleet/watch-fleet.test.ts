import { expect, test } from 'vitest';
import { coreCatalogue } from '../../../../plugin/client/direct/member.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { Notifier, sleep } from '../../../../shared/base/runtime.ts';
import { pluginEncoder } from '../../../../shared/fleet/watch-encoder.ts';
import { watchFleet } from '../../../../shared/fleet/watch-fleet.ts';
import { ManualClock } from '../../support/manual-clock.ts';
import { query } from '../../support/watch-events.ts';

function watchMember(clock: ManualClock, watch: (request, signal) => AsyncIterable<object>, encoder = {}) {
  const member = { name: 'a', knownCatalogue: coreCatalogue, watch } as never;
  return watchFleet({
    members: () => [{ member, id: '1', exact: false, clock }],
    resume: { clusters: [{ name: 'a', id: '1', versions: [['pods', '9']] }], resources: [] },
    memberChanges: new Notifier(),
    authorizer: { allows: async (_, { verb }) => verb === 'watch', refusal: () => 'no' },
    query,
    encoder: { ...pluginEncoder(clock, 120_000), ...encoder },
  });
}

test('a quiet stream never idles for 30 s, and ends cleanly at its term', async () => {
  const clock = new ManualClock();
  const events = watchMember(clock, async function* ({ resourceVersion }, signal) {
    yield { type: 'synced', resourceVersion };
    await sleep(clock, Infinity, signal);
  });
  const seen: { type: string; at: number }[] = [];
  void (async () => {
    for await (const { type } of events) seen.push({ type, at: clock.now() });
  })();
  await clock.advance(200_000);
  expect(Math.max(...seen.map(({ at }, index) => at - (seen[index - 1]?.at ?? 0)))).toBeLessThan(30_000);
  expect([seen[2]!.type, seen.at(-1), clock.pending]).toEqual(['synced', { type: 'end', at: 120_000 }, 0]);
});

test('a reader that stops holds the member back', async () => {
  const clock = new ManualClock();
  let sent = 0;
  const events = watchMember(clock, async function* () {
    while (sent < 1000) yield { type: 'changes', resourceVersion: `${++sent}`, bytes: Buffer.alloc(1) };
  });
  await events.next();
  await clock.advance(60_000);
  expect(sent).toBeGreaterThan(0);
  expect(sent).toBeLessThan(40);
  await events.return(undefined);
});

test('a stream that has ended reads no further while its reader catches up', async () => {
  const clock = new ManualClock();
  let sent = 0;
  const events = watchMember(clock, async function* (_, signal) {
    await sleep(clock, 121_000, signal);
    while (sent < 1000) yield { type: 'changes', resourceVersion: `${++sent}`, bytes: Buffer.alloc(1) };
  });
  await events.next();
  await clock.advance(130_000);
  expect(sent).toBeLessThan(2);
  const rest: string[] = [];
  for await (const { type } of events) rest.push(type);
  expect([rest.includes('changes'), rest.at(-1), clock.pending]).toEqual([false, 'end', 0]);
});

test.each([
  ['is released when the stream reaches its term', 'end', false],
  ['is released when the stream fails', 'error', false],
  ['is kept for an encoder whose events need their feeds', 'end', true],
])('while the reader is behind, the member %s', async (_, last, isHeld) => {
  const clock = new ManualClock();
  let isOpen = false;
  const keepAlive = () => sleep(clock, 5000).then(() => Promise.reject(new FedError('Internal', 'no')));
  const events = watchMember(
    clock,
    async function* ({ resourceVersion }, signal) {
      isOpen = true;
      signal.addEventListener('abort', () => (isOpen = false));
      yield { type: 'synced', resourceVersion };
      await sleep(clock, Infinity, signal);
    },
    { ...(last === 'error' && { keepAlive }), ...(isHeld && { stopsFeedsAtEnd: undefined }) },
  );
  await events.next();
  await clock.advance(1000);
  expect(isOpen).toBe(true);
  await clock.advance(130_000);
  expect(isOpen).toBe(isHeld);
  const rest: string[] = [];
  for await (const { type } of events) rest.push(type);
  expect([rest, isOpen]).toEqual([['feeds', 'synced', last], false]);
});

test('a failed login is tried again after 24 to 30 s, and not in step', async () => {
  const clock = new ManualClock();
  const triedAt: number[] = [];
  const events = watchMember(clock, () => {
    triedAt.push(clock.now());
    throw new FedError('ContextLoginFailed', 'no');
  });
  void (async () => {
    for await (const _ of events);
  })();
  await clock.advance(130_000);
  const waits = triedAt.slice(1, 4).map((at, index) => at - triedAt[index]!);
  expect(new Set(waits).size).toBe(3);
  expect(waits.filter((ms) => ms < 24_000 || ms > 30_000)).toEqual([]);
});
