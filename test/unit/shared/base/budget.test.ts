import { randomBytes } from 'node:crypto';
import { PassThrough, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { collectWithin } from '../../../../agent/hub/apiserver/merged/pages.ts';
import { queueTimeoutMs } from '../../../../agent/hub/apiserver/merged/request.ts';
import { dropStalled, stallMs } from '../../../../agent/hub/apiserver/proxy/responses.ts';
import { chargeWindows } from '../../../../agent/hub/apiserver/query/quotas.ts';
import {
  budgetBytes,
  ByteBudget,
  maxQueueMs,
  processBudget,
  sourceAccount,
} from '../../../../shared/base/budget.ts';
import { Scope, sleep } from '../../../../shared/base/runtime.ts';
import { collectAnswer } from '../../../../shared/fleet/answer.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import { listPages } from '../../../../shared/member/list.ts';
import { pageEvents, unpackPage } from '../../../../shared/member/page.ts';
import { ManualClock } from '../../support/manual-clock.ts';
import { fakeMember, fleetOf } from '../../support/merged-lab.ts';

const MiB = 1 << 20;
const names = { plural: 'maps', singular: 'map', kind: 'Map', shortNames: [], categories: [] };
const maps = { ...names, group: '', version: 'v1', namespaced: true };
const knownCatalogue = { resources: [maps], failedGroups: [] };
const timeoutMs = 10_000;

function setUp(capacity = 100 * MiB) {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const budget = new ByteBudget(capacity, clock);
  const hold = (account = 'alice') => budget.hold(account, life.signal);
  /** Takes all that the account can get in large holds. */
  function fill(account = 'alice') {
    const holds = [];
    for (let next = hold(account); next.tryGrow(5 * MiB); next = hold(account)) holds.push(next);
    return holds;
  }
  function read(...members: object[]) {
    const query = { targets: [{ resource: 'maps', names: [] }], table: false, detail: 'object', timeoutMs };
    const authorizer = { allows: async () => true };
    const selected = members.map((member) => ({ member, exact: false }));
    return readFleet({ members: selected, query, authorizer, clock, signal: life.signal });
  }
  return { clock, budget, hold, fill, read, signal: life.signal };
}

/** What has become of a promise so far. */
function track<T>(work: Promise<T>) {
  const outcome: { state: string; value?: T } = { state: 'waiting' };
  work.then(
    (value) => Object.assign(outcome, { state: 'done', value }),
    (error) => (outcome.state = error.code ?? error.stack),
  );
  return outcome;
}

test.each([
  ["the hub's pod", 1024 * MiB, 560 * MiB, 204],
  ["the agent's pod", 512 * MiB, 259 * MiB, 102],
  ['a heap limit alone', undefined, 200 * MiB, 80],
  ['a container without a limit', 2 ** 64, 200 * MiB, 80],
])('the budget in %s', (_, constrained, heap, expected) => {
  expect(budgetBytes(constrained, heap) >> 20).toBe(expected);
});

describe('one user has taken all they can', () => {
  test("their own small queries and another user's large one still get room", () => {
    const { hold, fill } = setUp();
    fill();
    expect([hold().tryGrow(MiB), hold('bob').tryGrow(20 * MiB)]).toEqual([true, true]);
  });

  test('a flood of small holds leaves room too', () => {
    const { hold } = setUp();
    while (hold().tryGrow(MiB));
    expect(hold('bob').tryGrow(15 * MiB)).toBe(true);
  });

  test('their next large query is refused once the queue stands still, whatever small ones do', async () => {
    const { clock, hold, fill } = setUp();
    fill();
    const queued = track(hold().queue(10 * MiB, timeoutMs));
    await clock.advance(timeoutMs - 1);
    using small = hold();
    small.tryGrow(MiB);
    small.shrink(0);
    expect(queued.state).toBe('waiting');
    await clock.advance(2);
    expect([queued.state, clock.pending]).toEqual(['Throttled', 0]);
  });

  test('a queue that moves is waited for, but not for ever', async () => {
    const { clock, hold, fill } = setUp();
    const [busy] = fill();
    const queued = track(hold().queue(10 * MiB, timeoutMs));
    for (; clock.now() < maxQueueMs; await clock.advance(timeoutMs / 2)) {
      expect(queued.state).toBe('waiting');
      busy.shrink(busy.bytes - 1);
    }
    expect(queued.state).toBe('Throttled');
  });

  test('another user who needs more than is left gets it, though the first keeps asking', async () => {
    const { clock, hold, fill } = setUp();
    const holds = fill();
    const queued = track(hold('bob').queue(35 * MiB, timeoutMs));
    for (const busy of holds) {
      busy.shrink(0);
      busy.tryGrow(5 * MiB);
      await clock.advance(1);
    }
    expect(queued.state).toBe('done');
  });
});

test('any mix of growing work ends, within the capacity, and gives everything back', async () => {
  const job = fc.record({
    account: fc.constantFrom('alice', 'bob', 'carol'),
    size: fc.integer({ min: 1, max: 60 * MiB }),
    abortAfterMs: fc.option(fc.nat(30)),
  });
  const property = fc.asyncProperty(fc.array(job, { maxLength: 20 }), async (jobs) => {
    const clock = new ManualClock();
    const budget = new ByteBudget(100 * MiB, clock);
    async function run({ account, size, abortAfterMs }: (typeof jobs)[number]) {
      using scope = new Scope();
      if (abortAfterMs !== null) scope.setDeadline(clock, abortAfterMs, () => 'aborted');
      const hold = budget.hold(account, scope.signal);
      for (let step = 1; step <= 4; step++) {
        const bytes = Math.ceil((size * step) / 4);
        if (!hold.tryGrow(bytes)) {
          await hold.queue(bytes, timeoutMs);
          step = 0;
        }
        expect(budget.used).toBeLessThanOrEqual(budget.capacity);
        await sleep(clock, 1);
      }
    }
    const outcomes = jobs.map((job) => track(run(job)));
    await clock.advance(timeoutMs - 1);
    for (const [index, { state }] of outcomes.entries())
      expect(jobs[index].abortAfterMs === null ? ['done'] : ['done', 'Timeout']).toContain(state);
    expect([budget.used, clock.pending]).toEqual([0, 0]);
  });
  await fc.assert(property);
});

describe("an agent's list", () => {
  /** A member whose API server has objects of these sizes. */
  function memberOf({ clock, hold }: ReturnType<typeof setUp>, sizes: number[]) {
    const limits: number[] = [];
    const api = {
      async request({ query: { limit, continue: token = 0 } }) {
        const [from, to] = [Number(token), Number(token) + limit];
        limits.push(limit);
        function* body() {
          yield `{"metadata":{"continue":"${to < sizes.length ? to : ''}"},"items":[`;
          for (const [offset, size] of sizes.slice(from, to).entries()) {
            const metadata = { name: `${from + offset}`, resourceVersion: '1' };
            yield (offset > 0 ? ',' : '') + JSON.stringify({ metadata, data: 'x'.repeat(size) });
          }
          yield ']}';
        }
        return { status: 200, headers: {}, body: Readable.from(body()).map((piece) => Buffer.from(piece)) };
      },
    };
    const list = (request, signal) => listPages({ api, clock, timeoutMs, signal, hold: hold() }, request);
    return { name: 'a', knownCatalogue, list, limits };
  }
  const namesIn = ({ clusters: [{ parts }] }) =>
    parts[0].pages.flatMap((page) => unpackPage(page).rows.map(({ object }) => Number(object.metadata.name)));

  test('large objects come in small pages, and the small ones after them in full pages again', async () => {
    const lab = setUp();
    const sizes = [...Array(12).fill(MiB), ...Array(2000).fill(1)];
    const member = memberOf(lab, sizes);
    expect(namesIn(await collectAnswer(lab.read(member)))).toEqual([...sizes.keys()]);
    expect([...member.limits.slice(0, 2), member.limits.at(-1), lab.budget.used]).toEqual([500, 2, 500, 0]);
  });

  test('an object that is larger than the whole budget is still read', async () => {
    const lab = setUp(10 * MiB);
    expect(namesIn(await collectAnswer(lab.read(memberOf(lab, [12 * MiB]))))).toEqual([0]);
  });

  test('it may queue for longer than --timeout, and is then whole', async () => {
    const lab = setUp();
    const holds = lab.fill();
    const answer = collectAnswer(lab.read(memberOf(lab, Array(6).fill(MiB))));
    const tracked = track(answer);
    for (const busy of holds.slice(0, 3)) {
      await lab.clock.advance(timeoutMs / 2);
      busy.shrink(4.5 * MiB);
    }
    expect(tracked.state).toBe('waiting');
    for (const busy of holds) busy.shrink(0);
    expect(namesIn(await answer)).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test('behind stalled readers it is Throttled, not timed out', async () => {
    const lab = setUp();
    lab.fill();
    const answer = collectAnswer(lab.read(memberOf(lab, Array(6).fill(MiB))));
    await lab.clock.advance(2 * timeoutMs);
    expect((await answer).clusters[0].coverage).toMatchObject({ state: 'missing', reason: 'Throttled' });
  });
});

const page = gzipSync(randomBytes(MiB / 4));
function pagesOf(name: string, count: number) {
  async function* list() {
    for (let index = 0; index < count; index++) yield* pageEvents(page, 1, '1');
  }
  return { name, knownCatalogue, list };
}
const summary = ({ clusters }) =>
  clusters.map(({ coverage, parts }) => [coverage.reason ?? coverage.state, parts[0]?.pages.length]);

describe("a fleet context's answer", () => {
  test('ten that do not fit together each come whole', async () => {
    const { hold, read, budget } = setUp(20 * MiB);
    async function collect() {
      using own = hold();
      return summary(await collectWithin(own, () => read(pagesOf('a', 16), pagesOf('b', 16))));
    }
    const whole = ['fresh', 16];
    expect(await Promise.all(Array.from({ length: 10 }, collect))).toEqual(Array(10).fill([whole, whole]));
    expect(budget.used).toBe(0);
  });

  test('without room the whole request is refused, and no cluster is left out', async () => {
    const { clock, hold, fill, read } = setUp();
    fill();
    const answer = track(collectWithin(hold(), () => read(pagesOf('a', 1), pagesOf('b', 40))));
    await clock.advance(queueTimeoutMs + 1);
    expect(answer.state).toBe('Throttled');
  });

  test('one cluster that could never fit fails alone', async () => {
    const { hold, read } = setUp(20 * MiB);
    expect(summary(await collectWithin(hold(), () => read(pagesOf('a', 2), pagesOf('b', 100))))).toEqual([
      ['fresh', 2],
      ['TooLarge', undefined],
    ]);
  });

  test('a fleet that could never fit is refused by name', async () => {
    const { hold, read } = setUp(20 * MiB);
    const members = ['a', 'b', 'c', 'd', 'e'].map((name) => pagesOf(name, 20));
    await expect(collectWithin(hold(), () => read(...members))).rejects.toThrow('limit of 12 MiB');
  });
});

test('a list that the hub passes on waits for room for its window, and a small one does not', async () => {
  const { clock, read, signal } = setUp();
  const holds = [];
  do holds.push(processBudget.hold(sourceAccount('alice'), signal));
  while (holds.at(-1).tryGrow(100 << 10));
  const small = { ...pagesOf('a', 0), list: () => Readable.from(pageEvents(gzipSync('{}'), 0, '1')) };
  const [large, other] = [pagesOf('a', 3), small].map((member) =>
    track(collectAnswer(read(chargeWindows(member, 'alice', clock))).then(summary)),
  );
  await clock.advance(2 * timeoutMs);
  expect([large.state, other.value]).toEqual(['waiting', [['fresh', 1]]]);
  for (const hold of holds) hold.shrink(0);
  await clock.advance(0);
  expect([large.value, processBudget.used]).toEqual([[['fresh', 3]], 0]);
});

describe("a fleet context's watch", () => {
  function watchOf(signal: AbortSignal) {
    const members = [fakeMember('a'), fakeMember('b')];
    for (const member of members) member.write('x');
    const { call, watch } = fleetOf(...members);
    Object.assign(call, { account: 'alice', signal });
    return watch;
  }

  test('holds nothing once its first objects are sent', async () => {
    const watch = watchOf(setUp().signal);
    const { events, outcome } = await watch();
    expect([events.length, outcome, processBudget.used]).toEqual([2, 'ended', 0]);
  });

  test('without room ends as Throttled, and never passes for a quiet fleet', async () => {
    const { signal } = setUp();
    for (const bytes of [5 * MiB, MiB, 1 << 10, 1])
      while (processBudget.hold('alice', signal).tryGrow(bytes));
    expect(await watchOf(signal)()).toEqual({ events: [], outcome: 'Throttled' });
  });
});

describe('a reader', () => {
  function send(clock: ManualClock, body: AsyncIterable<string>) {
    const response = new PassThrough();
    return { response, sent: track(pipeline(dropStalled(body, response, clock), response)) };
  }

  test.each([
    ['in the middle', MiB],
    ['before the last bytes', 20 << 10],
  ])('that stops %s is cut, and never sees an end', async (_, bytes) => {
    const clock = new ManualClock();
    const { response } = send(clock, Readable.from(['x'.repeat(bytes)]));
    await clock.advance(stallMs - 1);
    expect(response.destroyed).toBe(false);
    await clock.advance(1);
    await expect(response.toArray()).rejects.toThrow('Premature close');
  });

  test('that is slow takes one large piece over many deadlines', async () => {
    const clock = new ManualClock();
    const { response, sent } = send(clock, Readable.from(['x'.repeat(MiB)]));
    let bytes = 0;
    await clock.advance(0);
    for await (const { length } of response) {
      bytes += length;
      await clock.advance(stallMs / 2);
    }
    expect([bytes, sent.state, clock.pending]).toEqual([MiB, 'done', 0]);
    expect(clock.now()).toBeGreaterThan(2 * stallMs);
  });

  test('of a quiet stream is left alone', async () => {
    const clock = new ManualClock();
    const body = new PassThrough();
    const { response } = send(clock, body);
    body.write('first');
    await clock.advance(10 * stallMs);
    expect(response.destroyed).toBe(false);
  });
});

test('a piece that comes after its reader has gone leaves no timer to delay the exit', async () => {
  const clock = new ManualClock();
  const response = new PassThrough();
  async function* body() {
    yield 'first';
    response.destroy();
    await clock.advance(0);
    yield 'late';
  }
  await expect(pipeline(dropStalled(body(), response, clock), response)).rejects.toThrow('Premature close');
  await clock.advance(0);
  expect(clock.pending).toBe(0);
});
