import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { sleep } from '../../../../shared/base/runtime.ts';
import { collectAnswer, type FleetEvent } from '../../../../shared/fleet/answer.ts';
import type { Authorizer } from '../../../../shared/fleet/authorizer.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import type { Catalogue, Member } from '../../../../shared/member/member.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const timeoutMs = 1000;
const pods = { group: '', version: 'v1', plural: 'pods', singular: 'pod', kind: 'Pod', namespaced: true };
const catalogue: Catalogue = { resources: [{ ...pods, shortNames: [], categories: [] }], failedGroups: [] };

/** `wait` is just within the timeout. `chunk` is a page that never gets its end. */
type Step = 'page' | 'restart' | 'wait' | 'hang' | 'fail' | 'chunk';

function scripted(name: string, steps: Step[], clock: ManualClock): Member {
  return {
    name,
    knownCatalogue: catalogue,
    catalogue: async () => catalogue,
    async *list(_, signal) {
      for (const [index, step] of steps.entries()) {
        if (step === 'fail') throw new FedError('TunnelDown', 'cut');
        if (step === 'wait' || step === 'hang') {
          await sleep(clock, step === 'wait' ? timeoutMs - 1 : Infinity, signal);
          signal.throwIfAborted();
          yield { type: 'progress' };
        } else if (step === 'restart') yield { type: 'restart' };
        else yield { type: 'chunk', bytes: Buffer.from(`${name}/${index}`) };
        if (step === 'page') yield { type: 'page', items: 1 };
      }
    },
  };
}

function read(members: Member[], clock: ManualClock, allows: Authorizer['allows'] = async () => true) {
  return readFleet({
    members: members.map((member) => ({ member, exact: false })),
    query: { targets: [{ resource: 'pods', names: [] }], table: false, detail: 'full', timeoutMs },
    authorizer: { allows, refusal: () => 'no' },
    clock,
    signal: new AbortController().signal,
  });
}

test('whatever the members do, each is hidden, missing, or fresh with exactly its last list', async () => {
  const step = fc.constantFrom<Step>('page', 'page', 'page', 'wait', 'wait', 'restart', 'hang', 'fail');
  const plans = fc.array(fc.record({ steps: fc.array(step, { maxLength: 6 }), allowed: fc.boolean() }));
  const property = fc.asyncProperty(plans, async (fleet) => {
    const clock = new ManualClock();
    const members = fleet.map(({ steps }, index) => scripted(`${index}`, steps, clock));
    const answer = collectAnswer(read(members, clock, async (name) => fleet[Number(name)]!.allowed));
    await clock.advance(7 * timeoutMs);
    const { clusters, hidden } = await answer;
    const expected = fleet.flatMap(({ steps, allowed }, name) => {
      const fault = steps.find((one) => one === 'hang' || one === 'fail');
      const pages = steps.flatMap((one, index) =>
        !fault && one === 'page' && index > steps.lastIndexOf('restart') ? `${name}/${index}` : [],
      );
      const reason = fault && { hang: 'Timeout', fail: 'TunnelDown' }[fault];
      return allowed ? [[`${name}`, fault ? 'missing' : 'fresh', reason, pages.length, pages]] : [];
    });
    const seen = clusters.map(({ coverage: { name, state, reason, items }, parts }) => {
      return [name, state, reason, items, parts.flatMap(({ pages }) => pages.map(String))];
    });
    expect([seen, hidden, clock.pending]).toEqual([expected, fleet.length - expected.length, 0]);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('the reader pauses for far longer than the timeout', async () => {
  const clock = new ManualClock();
  const events = read([scripted('a', Array(100).fill('page'), clock)], clock);
  const { value: first } = await events.next();
  await clock.advance(100 * timeoutMs);
  async function* all() {
    yield first;
    yield* events;
  }
  expect((await collectAnswer(all())).clusters[0]!.coverage).toMatchObject({ state: 'fresh', items: 100 });
});

test('one member hangs: the other is done at once, and leaving ends the wait', async () => {
  const clock = new ManualClock();
  for await (const event of read([scripted('a', ['hang'], clock), scripted('b', ['page'], clock)], clock)) {
    if (event.type !== 'done') continue;
    expect(event.coverage).toMatchObject({ name: 'b', state: 'fresh' });
    break;
  }
  await clock.advance(0);
  expect(clock.pending).toBe(0);
});

test('a fleet whose answers take longer than the timeout in sum is read whole', async () => {
  const clock = new ManualClock();
  // As on a busy hub, the answers are handled one after another.
  let busyUntil = 0;
  const members = Array.from({ length: 2000 }, (_, index): Member => {
    const member = scripted(`${index}`, ['page'], clock);
    return {
      ...member,
      async *list(request, signal) {
        busyUntil = Math.max(busyUntil, clock.now()) + 2;
        await sleep(clock, busyUntil - clock.now(), signal);
        signal.throwIfAborted();
        yield* member.list(request, signal);
      },
    };
  });
  const answer = collectAnswer(read(members, clock));
  await clock.advance(2 * members.length);
  const { clusters } = await answer;
  expect(clusters.filter(({ coverage }) => coverage.state === 'fresh')).toHaveLength(members.length);
});

test('hundreds of slow members delay the last one by a second at most, and it is named while it waits', async () => {
  const clock = new ManualClock();
  const slow = Array.from({ length: 300 }, (_, index) => scripted(`${index}`, Array(9).fill('wait'), clock));
  const events: FleetEvent[] = [];
  void (async () => {
    for await (const event of read([...slow, scripted('last', ['page'], clock)], clock)) events.push(event);
  })();
  await clock.advance(1000);
  expect(events.find(({ type }) => type === 'waiting')?.clusters).toContain('last');
  expect(events.filter(({ type }) => type === 'done')).toMatchObject([
    { coverage: { name: 'last', state: 'fresh' } },
  ]);
});

test('an access review fails, and the whole request with it', async () => {
  const clock = new ManualClock();
  const members = ['a', 'b'].map((name) => scripted(name, ['page'], clock));
  const allows = async (name: string) => name === 'a' || Promise.reject(new FedError('Unavailable', 'down'));
  await expect(collectAnswer(read(members, clock, allows))).rejects.toMatchObject({ code: 'Unavailable' });
});

test('a member ends its list in the middle of a page', async () => {
  const clock = new ManualClock();
  const { clusters } = await collectAnswer(read([scripted('a', ['page', 'chunk'], clock)], clock));
  expect(clusters).toMatchObject([{ coverage: { state: 'missing', reason: 'APIError' }, parts: [] }]);
});

test.each([
  [[], { state: 'fresh', reason: 'NotServed' }],
  [['example.com'], { state: 'missing', reason: 'DiscoveryFailed' }],
])('a resource has gone since discovery, and the groups %j do not answer', async (failedGroups, coverage) => {
  const member = {
    name: 'a',
    knownCatalogue: { ...catalogue, resources: [{ ...catalogue.resources[0]!, group: 'example.com' }] },
    catalogue: async () => ({ resources: [], failedGroups }),
    list(): never {
      throw new FedError('NotFound', 'gone');
    },
  };
  const { clusters } = await collectAnswer(read([member], new ManualClock()));
  expect(clusters[0]!.coverage).toMatchObject(coverage);
});
