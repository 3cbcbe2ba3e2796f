import { validateHeaderValue } from 'node:http';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeGaps } from '../../../../../../agent/hub/apiserver/merged/freshness.ts';
import { warningHeader } from '../../../../../../agent/hub/apiserver/proxy/headers.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { absentMember } from '../../../../../../shared/member/wrappers.ts';
import { fakeMember, fleetOf, namespaces, plain, pods } from '../../../../support/merged-lab.ts';

const table = { table: true, include: 'Object' } as const;
const metadataOnly = { table: false, include: 'Metadata' } as const;
const contexts = ['fleet', 'fleet-informer', 'fleet-strict'];
const unavailable = { code: 'Unavailable' };

/** `a` has x, and `b` has x and y, which are remembered. */
function twoClusters(context = 'fleet') {
  const [a, b] = [fakeMember('a', ['Name']), fakeMember('b', ['Name'])];
  a.write('x');
  for (const key of ['x', 'y']) b.write(key);
  b.remember();
  const fleet = fleetOf(a, b);
  fleet.call.context = context;
  return { ...fleet, a, b };
}

const summary = (events) =>
  events.map(({ type, object: { metadata } }) => {
    const mark = metadata.annotations['kubectl-fed.dev/stale-as-of'] ? ' stale' : '';
    return `${type} ${metadata.name}${mark}`;
  });

test.each(contexts)('%s gives a named object live or not at all, except as a Table', async (context) => {
  const { b, list, watch } = twoClusters(context);
  const selection = { name: 'x', cluster: 'b' };
  const cursor = (await list(pods, plain, selection)).metadata.resourceVersion;
  const failed = { events: [], outcome: 'Unavailable' };
  expect(await watch(cursor, { selection, during: () => b.setDown(true) })).toEqual(failed);
  for (const view of [plain, metadataOnly]) {
    await expect(list(pods, view, selection)).rejects.toMatchObject(unavailable);
    for (const from of [cursor, undefined]) expect(await watch(from, { view, selection })).toEqual(failed);
  }
  const asTable = await list(pods, table, selection).catch(({ code }) => code);
  expect(asTable === 'Unavailable').toBe(context === 'fleet-strict');
  expect((await list(pods, plain, { name: 'x', cluster: 'a' })).items).toHaveLength(1);
});

test.each([pods, namespaces])('a bare name of $plural needs every cluster', async (resource) => {
  const { b, list, watch } = twoClusters();
  b.setDown(true);
  const selection = { name: 'x' };
  for (const view of [plain, table]) {
    await expect(list(resource, view, selection)).rejects.toMatchObject(unavailable);
    expect(await watch(undefined, { resource, view, selection })).toEqual({
      events: [],
      outcome: 'Unavailable',
    });
  }
});

test('a name that last-known rows lack is not an empty Table', async () => {
  const member = fakeMember('a');
  member.remember();
  member.setDown(true);
  await expect(fleetOf(member).list(pods, table, { name: 'x', cluster: 'a' })).rejects.toThrow('may exist');
});

test.each(['Forbidden', 'ClonedCluster', 'Pending', 'Throttled', 'TooLarge', 'ProtocolError'] as const)(
  'fleet-strict neither lists nor watches beside a cluster that fails with %s',
  async (code) => {
    const { b, list, watch } = twoClusters('fleet-strict');
    const failing = absentMember('b', new FedError(code, 'no'));
    b.list = (...args) => failing.list(...args);
    await expect(list()).rejects.toMatchObject(unavailable);
    expect(await watch()).toEqual({ events: [], outcome: 'Unavailable' });
  },
);

test('fleet-strict takes a cluster without the resource for fresh, but not one with another version', async () => {
  const { b, list, watch } = twoClusters('fleet-strict');
  b.state.served = false;
  b.catalogue = async () => b.knownCatalogue;
  b.knownCatalogue.resources = [namespaces];
  expect(summary((await watch()).events)).toEqual(['ADDED x@a']);
  b.knownCatalogue.resources = [{ ...pods, version: 'v2' }];
  await expect(list()).rejects.toMatchObject(unavailable);
  expect(await watch()).toEqual({ events: [], outcome: 'Unavailable' });
});

test('a fleet-strict watch ends when a cluster joins that is not fresh', async () => {
  const { call, joined, pass, watch } = twoClusters('fleet-strict');
  const member = fakeMember('c');
  member.setDown(true);
  async function during() {
    await pass();
    joined.set('c', { member, uid: 'c' });
    call.changes.notify();
  }
  const { events, outcome } = await watch(undefined, { during });
  expect([events.length, outcome]).toEqual([3, 'Unavailable']);
});

test.each([
  [pods, ['MODIFIED x@b stale', 'MODIFIED y@b stale', 'DELETED y@b', 'MODIFIED x@b', 'ADDED z@b']],
  [namespaces, ['MODIFIED x stale', 'MODIFIED y stale', 'DELETED y', 'MODIFIED x', 'ADDED z']],
])(
  'an open watch of $plural marks a dark cluster, and clears the marks when it is back',
  async (resource, expected) => {
    const { b, list, pass, watch } = twoClusters();
    async function during() {
      b.setDown(true);
      await pass();
      b.write('y', true);
      b.write('z');
      b.compact();
      b.setDown(false);
    }
    const { events, outcome } = await watch((await list(resource)).metadata.resourceVersion, {
      resource,
      during,
    });
    expect([summary(events), outcome]).toEqual([expected, 'ended']);
  },
);

test('marks from a list are cleared too, though the objects have not changed', async () => {
  const { b, list, watch } = twoClusters('fleet-informer');
  b.setDown(true);
  const cursor = (await list()).metadata.resourceVersion;
  expect(await watch(cursor)).toEqual({ events: [], outcome: 'ended' });
  b.setDown(false);
  expect(summary((await watch(cursor)).events)).toEqual(['MODIFIED x@b', 'MODIFIED y@b']);
});

test('a client whose objects are not the remembered ones lists again, and gets no deleted one back', async () => {
  const { b, list, watch } = twoClusters();
  b.write('y', true);
  const cursor = (await list()).metadata.resourceVersion;
  expect(await watch(cursor, { during: () => b.setDown(true) })).toEqual({ events: [], outcome: 'Expired' });
});

test('a cluster that lists but cannot be watched just now is not listed over and over', async () => {
  const { b, list, watch } = twoClusters();
  const cursor = (await list()).metadata.resourceVersion;
  const busy = absentMember('b', new FedError('Throttled', 'its tunnel is full'));
  const listOnce = b.list.bind(b);
  let lists = 0;
  b.list = () => (lists++, listOnce());
  b.watch = (...args) => busy.watch(...args);
  const { events, outcome } = await watch(cursor);
  expect(summary(events).slice(0, 2)).toEqual(['MODIFIED x@b stale', 'MODIFIED y@b stale']);
  expect([lists, outcome]).toEqual([1, 'ended']);
});

test('a fleet-strict watch that holds objects of a cloned cluster ends with 503, as for any other loss', async () => {
  const { b, list, watch } = twoClusters('fleet-strict');
  const cursor = (await list()).metadata.resourceVersion;
  const cloned = absentMember('b', new FedError('ClonedCluster', 'two clusters answer'));
  b.watch = (...args) => cloned.watch(...args);
  expect(await watch(cursor)).toEqual({ events: [], outcome: 'Unavailable' });
});

test.each(['fleet', 'fleet-informer'])(
  'a watch in %s does not keep the objects of a cluster that has come to refuse it',
  async (context) => {
    const { b, list, watch } = twoClusters(context);
    const cursor = (await list()).metadata.resourceVersion;
    const refusing = absentMember('b', new FedError('Forbidden', 'not within its ceiling'));
    b.list = (...args) => refusing.list(...args);
    b.watch = (...args) => refusing.watch(...args);
    expect(await watch(cursor)).toEqual({ events: [], outcome: 'Expired' });
    // A client that has none of its objects goes on with the other clusters.
    const { events, outcome } = await watch();
    expect([summary(events), outcome]).toEqual([['ADDED x@a'], 'ended']);
  },
);

test("a Table has a STALE column while a row is stale, and its watch keeps the list's columns", async () => {
  const { a, b, list, watch } = twoClusters();
  const headers = ({ columnDefinitions }) => columnDefinitions.map(({ name }) => name).join();
  expect(headers(await list(pods, table))).toBe('Name,Cluster');
  b.setDown(true);
  const listed = await list(pods, table);
  expect(headers(listed)).toBe('Name,Cluster,Stale');
  expect(listed.rows.map(({ cells }) => cells.join())).toEqual(['x@a,a,', 'x@b,b,5m', 'y@b,b,5m']);
  a.write('z');
  const { events } = await watch(listed.metadata.resourceVersion, { view: table });
  expect(events.map(({ object }) => headers(object))).toEqual(['Name,Cluster,Stale']);
});

test('hidden clusters are counted in a warning, for a list and for a watch', async () => {
  const { call, list, watch, warnings } = twoClusters('fleet-strict');
  call.rights.allows = async (cluster) => cluster === 'a';
  await list();
  await watch();
  expect(warnings).toEqual(Array(2).fill(expect.stringMatching(/^1 cluster is hidden/)));
});

test('a client that waits for a bare name gets a conflict once a second cluster has it', async () => {
  const [a, b] = [fakeMember('a'), fakeMember('b')];
  const { list, watch } = fleetOf(a, b);
  const [view, selection] = [{ ...plain, bareName: 'x' }, { name: 'x' }];
  a.write('x');
  const { items, metadata } = await list(pods, view, selection);
  expect(items).toMatchObject([{ metadata: { name: 'x' } }]);
  b.write('x');
  expect(await watch(metadata.resourceVersion, { view, selection })).toEqual({
    events: [],
    outcome: 'Conflict',
  });
  await expect(list(pods, view, selection)).rejects.toMatchObject({ code: 'Conflict' });
});

test('warnings about 1,000 clusters are valid headers of under 4 KiB, whatever members say', () => {
  const property = fc.property(fc.string({ unit: 'binary' }), fc.nat(400), (text, quotes) => {
    const message = text + '"\\\n'.repeat(quotes);
    const gap = { name: 'c', state: 'missing', reason: 'APIError', message, items: 0 } as const;
    const headers = describeGaps(Array.from({ length: 1000 }, () => gap)).map(warningHeader);
    for (const header of headers) {
      validateHeaderValue('warning', header);
      expect(header).toMatch(/^299 - "(?:[^"\\]|\\["\\])*"$/);
    }
    expect(headers.join('\r\nwarning: ').length).toBeLessThan(3500);
    expect(headers.at(-1)).toContain('992 more clusters are missing');
  });
  fc.assert(property, { seed: 4 });
});
