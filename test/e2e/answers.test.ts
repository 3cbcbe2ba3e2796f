import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import type { Exchange } from '../harness/start-interceptor.ts';

let fleet: Fleet;
let podsOfC: string[];

async function getJson(line: string) {
  const { code, stdout } = await fleet.fed(`get ${line} -n shop -o json`.split(' '));
  const { items, coverage } = JSON.parse(stdout);
  const objects = items.map(
    ({ metadata }) => `${metadata.annotations['kubectl-fed.dev/cluster']}/${metadata.name}`,
  );
  return { code, objects, ...coverage };
}

/** Makes `c` send its pods two to a page. `decide` gets each request for them, with the number of its page. */
function interceptPods(decide: (exchange: Exchange, page: number) => unknown): void {
  let page = 0;
  fleet.member('c').interceptor.handler = (exchange) => {
    const { pathname, searchParams } = exchange.url;
    if (!pathname.includes('/pods')) return exchange.forward();
    page = searchParams.has('continue') ? page + 1 : 1;
    searchParams.set('limit', '2');
    return decide(exchange, page);
  };
}

beforeAll(async () => {
  fleet = await startFleet({
    members: ['a', 'b', 'c', 'd'].map((name) => ({ name, controllers: false, intercept: name === 'c' })),
    controlPlane: { controllers: false },
    hub: { flags: ['--remember=none'] },
  });
  const create = (name: string, app: string, count: number) =>
    fleet.member(name).createPods({ namespace: 'shop', app, count, status: 'Pending' });
  const [names] = await Promise.all([create('c', 'web', 7), create('a', 'web', 1), create('d', 'db', 1)]);
  podsOfC = names.map((name) => `c/${name}`);
  await fleet.member('d').agent.stop('SIGKILL');
});
afterEach(() => fleet.heal());
afterAll(() => fleet?.stop());

test.each([0, 0.5, 0.999])('page two is cut after %d of its bytes', async (share) => {
  interceptPods(({ forward, forwardAndCut }, page) => (page === 1 ? forward() : forwardAndCut(share)));
  expect(await getJson('pods --clusters a,c')).toMatchObject({
    code: 3,
    objects: ['a/web-0'],
    complete: false,
    clusters: [{ state: 'fresh' }, { name: 'c', state: 'missing', items: 0 }],
  });
});

test.each([
  ['half a list', '{"kind": "PodList", "items": [{"metadata": {"name": "web-2"}}'],
  ['no list', '{}'],
  ['a login page', '<html>Sign in</html>'],
])('page two is a whole 200 that holds %s', async (_, body) => {
  interceptPods(({ forward, response }, page) => (page === 1 ? forward() : response.end(body)));
  expect(await getJson('pods --clusters a,c')).toMatchObject({
    code: 3,
    objects: ['a/web-0'],
    clusters: [{ state: 'fresh' }, { state: 'missing', reason: 'APIError', items: 0 }],
  });
});

test('the tunnel is cut on page three, and the list is read again on the next one', async () => {
  let cuts = 0;
  interceptPods(({ forward }, page) =>
    page === 3 && cuts++ === 0 ? fleet.member('c').relays.tunnel.cut() : forward(),
  );
  expect(await getJson('pods --clusters c')).toMatchObject({ code: 0, objects: podsOfC });
  expect(cuts).toBe(2);
});

describe('the continue token expires on page three', () => {
  test('once: the list restarts, with no duplicates', async () => {
    const pages: number[] = [];
    interceptPods(({ forward, fail }, page) => (pages.push(page) === 3 ? fail(410, 'Expired') : forward()));
    expect(await getJson('pods --clusters c')).toMatchObject({
      code: 0,
      objects: podsOfC,
      clusters: [{ state: 'fresh', items: 7 }],
    });
    expect(pages).toEqual([1, 2, 3, 1, 2, 3, 4]);
  });

  test('always: the restarts end, and none of the list counts', async () => {
    let expiries = 0;
    interceptPods(({ forward, fail }, page) => (page === 3 && ++expiries ? fail(410, 'Expired') : forward()));
    expect(await getJson('pods --clusters a,c')).toMatchObject({
      code: 3,
      objects: ['a/web-0'],
      clusters: [{ state: 'fresh' }, { state: 'missing', message: expect.stringContaining('expired') }],
    });
    expect(expiries).toBe(3);
  });
});

describe('a member answers 429 with Retry-After', () => {
  test('once: the agent waits as told', async () => {
    const times: number[] = [];
    interceptPods(({ forward, fail }) =>
      times.push(performance.now()) === 1 ? fail(429, 'TooManyRequests', { 'retry-after': '2' }) : forward(),
    );
    expect(await getJson('pods --clusters c')).toMatchObject({ code: 0, objects: podsOfC });
    // Timers of Node.js may fire a little early.
    expect(times[1]! - times[0]!).toBeGreaterThan(1900);
  });

  test('to everything: it is Throttled at the deadline, and stays Ready', async () => {
    const before = await fleet.waitForState('c', 'Ready');
    fleet.member('c').interceptor.handler = ({ fail }) =>
      fail(429, 'TooManyRequests', { 'retry-after': '1' });
    expect(await getJson('pods --clusters a,c --timeout 6s')).toMatchObject({
      code: 3,
      objects: ['a/web-0'],
      clusters: [{ state: 'fresh' }, { state: 'missing', reason: 'Throttled' }],
    });
    expect(await fleet.clusterState('c')).toMatchObject({ state: 'Ready', since: before.since });
  });
});

describe('one cluster is offline', () => {
  beforeAll(() => fleet.waitForState('d', 'Offline').then(() => {}));

  test.each(['pods -l app=db', 'pod db-0'])('it has the only match of: get %s', async (line) => {
    const { code, stdout, stderr } = await fleet.fed(`get ${line} -n shop`.split(' '));
    expect([code, stdout]).toEqual([3, '']);
    expect(stderr).toContain('in shop namespace in the 3 clusters that answered');
    expect(stderr).toContain('d is missing (Offline)');
  });

  test('a named object is in another, absent in a third and forbidden in a fourth', async () => {
    interceptPods(({ fail }) => fail(403, 'Forbidden'));
    expect(await getJson('pod web-0')).toMatchObject({
      code: 3,
      objects: ['a/web-0'],
      complete: false,
      clusters: [
        { name: 'a', state: 'fresh', items: 1 },
        { name: 'b', state: 'fresh', reason: 'NotFound', items: 0 },
        { name: 'c', state: 'missing', reason: 'Forbidden' },
        { name: 'd', state: 'missing', reason: 'Offline' },
      ],
    });
  });
});
