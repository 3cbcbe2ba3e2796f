import { validateHeaderValue } from 'node:http';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CursorLog, Cursors, VersionVector } from '../../../../../../agent/hub/apiserver/merged/cursors.ts';
import { describeGaps } from '../../../../../../agent/hub/apiserver/merged/freshness.ts';
import { maxOpenedBytes } from '../../../../../../agent/hub/apiserver/merged/pages.ts';
import { readSelectors } from '../../../../../../agent/hub/apiserver/merged/subject.ts';
import { readView } from '../../../../../../agent/hub/apiserver/merged/view.ts';
import { warningHeader } from '../../../../../../agent/hub/apiserver/proxy/headers.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { pageEvents } from '../../../../../../shared/member/page.ts';
import { absentMember } from '../../../../../../shared/member/wrappers.ts';
import { fakeMember, fleetOf, namespaces, pods } from '../../../../support/merged-lab.ts';

const names = (objects) => objects.map(({ metadata }) => metadata.name);

test.each([pods, namespaces])(
  'a client cut off after any event ends with the true $plural',
  async (resource) => {
    const action = fc.record({
      member: fc.nat(1),
      what: fc.constantFrom(
        'write',
        'write',
        'write',
        'delete',
        'delete',
        'toggle',
        'toggle',
        'compact',
        'remember',
      ),
      key: fc.constantFrom('x', 'y', 'z'),
    });
    const round = fc.record({ actions: fc.array(action, { minLength: 3, maxLength: 10 }), reads: fc.nat(4) });
    const essence = ({ metadata: { name, labels, annotations } }) => [name, { labels, annotations }] as const;
    const property = fc.asyncProperty(fc.array(round, { minLength: 1, maxLength: 4 }), async (rounds) => {
      const members = [fakeMember('a'), fakeMember('b')];
      const { list, watch } = fleetOf(...members);
      let held = new Map();
      let cursor: string | undefined;
      async function follow(reads: number) {
        const { events, outcome } = await watch(cursor, { resource });
        expect(['ended', 'Expired']).toContain(outcome);
        for (const { type, object } of events.slice(0, reads)) {
          // An event that was sent twice, or one that was skipped, shows here.
          expect(held.has(object.metadata.name)).toBe(type !== 'ADDED');
          if (type === 'DELETED') held.delete(object.metadata.name);
          else held.set(...essence(object));
          cursor = object.metadata.resourceVersion;
        }
        if (outcome === 'ended' || reads < events.length) return;
        const { items, metadata } = await list(resource);
        [held, cursor] = [new Map(items.map(essence)), metadata.resourceVersion];
      }
      for (const { actions, reads } of rounds) {
        for (const { member, what, key } of actions) {
          const target = members[member]!;
          if (what === 'toggle') target.setDown(!target.state.down);
          else if (what === 'remember') target.remember();
          else if (what === 'compact') target.compact();
          else target.write(key, what === 'delete');
        }
        await follow(reads);
      }
      for (const { state } of members) state.down = false;
      await follow(Infinity);
      expect(held).toEqual(new Map((await list(resource)).items.map(essence)));
    });
    await fc.assert(property, { seed: 4, numRuns: 100 });
  },
);

test('a trail gives the exact holdings of a cursor, or none, and stays bounded', () => {
  const moves = fc.array(fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.boolean()), {
    maxLength: 60,
    size: 'max',
  });
  const property = fc.property(moves, (steps) => {
    const trail = new CursorLog('', new VersionVector(), 4);
    const live = new VersionVector();
    const given: [number, unknown][] = [];
    for (const [turn, [cluster, isEvent]] of steps.entries()) {
      const step = { cluster, position: { uid: cluster, at: `${turn}` } };
      live.apply(step);
      trail.add(step);
      if (isEvent) given.unshift([Number(trail.cursor().split('-')[1]), new Map(live.positions)]);
      expect(trail.size).toBeLessThan(14);
    }
    for (const [age, [index, positions]] of given.entries()) {
      const found = trail.holdingsAt(index);
      expect(found?.positions).toEqual(found || age < 2 ? positions : undefined);
    }
  });
  fc.assert(property, { seed: 4 });
});

test('a cursor is short at 1,000 clusters, and expires for another query, hub or lack of room', () => {
  const position = { uid: 'u', at: '123456789' };
  const holdings = new VersionVector(
    Array.from({ length: 1000 }, (_, n) => ({ cluster: `c${n}`, position })),
  );
  const cursors = new Cursors(1500);
  const subject = { resource: pods };
  const cursor = cursors.issue(subject, holdings);
  const expired = expect.objectContaining({ code: 'Expired' });
  expect(cursor.length).toBeLessThan(32);
  expect(cursors.resume(subject, cursor).positions.size).toBe(1000);
  for (const other of ['17', `${cursor}1`, cursor.replace(/0$/, '1')])
    expect(() => cursors.resume(subject, other)).toThrow(expired);
  expect(() => cursors.resume({ ...subject, labelSelector: 'a' }, cursor)).toThrow(expired);
  expect(() => new Cursors().resume(subject, cursor)).toThrow(expired);
  cursors.issue(subject, holdings);
  expect(() => cursors.resume(subject, cursor)).toThrow(expired);
});

test('a cluster that joins enters an open watch, and one that leaves expires it', async () => {
  const { call, joined, list, watch } = fleetOf(fakeMember('a'));
  const member = fakeMember('b');
  member.write('x');
  const changing = (change) => ({
    bookmarks: true,
    during() {
      change();
      call.changes.notify();
    },
  });
  const join = changing(() => joined.set('b', { member, uid: 'b' }));
  const { events } = await watch((await list()).metadata.resourceVersion, join);
  expect(events).toMatchObject([
    { type: 'ADDED', object: { metadata: { name: 'x@b' } } },
    { type: 'BOOKMARK' },
  ]);
  const cursor = events[1].object.metadata.resourceVersion;
  const leave = changing(() => joined.delete('b'));
  expect(await watch(cursor, leave)).toEqual({ events: [], outcome: 'Expired' });
  joined.set('b', { member, uid: 'rebuilt' });
  expect(await watch(cursor)).toEqual({ events: [], outcome: 'Expired' });
  expect(call.clock.pending).toBe(0);
});

test('a cursor does not outlive a right', async () => {
  const { call, list, watch } = fleetOf(fakeMember('a'), fakeMember('b'));
  const { metadata } = await list();
  call.rights.allows = async (cluster) => cluster === 'a';
  expect((await watch(metadata.resourceVersion)).outcome).toBe('Forbidden');
});

test('a watch that every member refuses fails, where it could pass for a quiet one', async () => {
  const refusing = absentMember('a', new FedError('BadRequest', 'no such field'));
  const { watch } = fleetOf({ ...fakeMember('a'), list: (...args) => refusing.list(...args) });
  expect((await watch()).outcome).toBe('BadRequest');
});

test("a cluster with an unreadable page is missing, and an informer's list fails", async () => {
  const [good, bad] = [fakeMember('a'), fakeMember('b')];
  good.write('x');
  bad.objects.set('x', 'no object');
  const { call, list, watch, warnings } = fleetOf(good, bad);
  expect(names((await list()).items)).toEqual(['x@a']);
  expect(warnings).toEqual([expect.stringContaining('cluster b is missing')]);
  expect(await watch()).toMatchObject({ outcome: 'ended', events: [{ type: 'ADDED' }] });
  call.context = 'fleet-informer';
  await expect(list()).rejects.toMatchObject({ code: 'Unavailable' });
});

const bomb = Buffer.concat(Array(1 + (maxOpenedBytes >> 20)).fill(gzipSync(Buffer.alloc(1 << 20))));
const chunk = { type: 'chunk', bytes: Buffer.alloc(16 << 20) };

test.each([
  ['page', [...pageEvents(bomb, 1, '1')]],
  ['list', Array(100).fill(chunk)],
])("one cluster's %s is over the limit, and the others are listed and watched", async (_, events) => {
  const good = fakeMember('a');
  good.write('x');
  const { list, watch, warnings } = fleetOf(good, {
    ...fakeMember('b'),
    async *list() {
      yield* events;
    },
  });
  expect(names((await list()).items)).toEqual(['x@a']);
  expect(warnings).toEqual([expect.stringMatching(/cluster b is missing \(TooLarge\).*limit of/)]);
  expect(await watch()).toMatchObject({ outcome: 'ended', events: [{ type: 'ADDED' }] });
});

test('members that print different columns share one table', async () => {
  const members = [fakeMember('a', ['Name', 'Age']), fakeMember('b', ['Name', 'Zone', 'Age'])];
  for (const member of members) member.write('x');
  const table = await fleetOf(...members).list(pods, { table: true, include: 'None' });
  expect(table.columnDefinitions.map(({ name }) => name)).toEqual(['Name', 'Cluster', 'Zone', 'Age']);
  expect(table.rows).toEqual([{ cells: ['x@a', 'a', null, 'Age'] }, { cells: ['x@b', 'b', 'Zone', 'Age'] }]);
});

test("client-go's metadata client gets metadata as JSON", async () => {
  const as = 'as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
  const view = readView(
    `application/vnd.kubernetes.protobuf;${as},application/json;${as}`,
    new URLSearchParams(),
  );
  const member = fakeMember('a');
  member.write('x');
  expect(await fleetOf(member).list(pods, view)).toMatchObject({
    kind: 'PartialObjectMetadataList',
    items: [{ kind: 'PartialObjectMetadata', metadata: { name: 'x@a' } }],
  });
});

test('a client lists again if a resource of which it holds objects has gone from a cluster', async () => {
  const [a, b] = [fakeMember('a'), fakeMember('b')];
  const { list, watch } = fleetOf(a, b);
  b.write('x');
  const before = await list();
  b.state.served = false;
  b.knownCatalogue.resources = [namespaces];
  expect((await watch(before.metadata.resourceVersion)).outcome).toBe('Expired');
  b.catalogue = async () => b.knownCatalogue;
  const after = await list();
  expect(after.items).toEqual([]);
  expect((await watch(after.metadata.resourceVersion)).outcome).toBe('ended');
});

test('a selector that must equal NAME@CLUSTER goes to that cluster, and any other "@" is refused', () => {
  const warnings: string[] = [];
  const read = (query) =>
    readSelectors(new URLSearchParams(query), { warn: (lines) => void warnings.push(...lines) });
  expect(read({ fieldSelector: 'reason=a\\,b,metadata.name==ann@example.com@eu' })).toEqual({
    cluster: 'eu',
    name: 'ann@example.com',
    fieldSelector: 'reason=a\\,b,metadata.name=ann@example.com',
  });
  expect(read({ fieldSelector: 'metadata.name=ann@example.com' }).cluster).toBeUndefined();
  expect(read({ fieldSelector: 'metadata.name!=x' }).name).toBeUndefined();
  expect(read({ fieldSelector: 'spec.nodeName=x@eu', labelSelector: 'a==y@eu,b!=c' })).toEqual({
    cluster: 'eu',
    fieldSelector: 'spec.nodeName=x',
    labelSelector: 'a==y,b!=c',
  });
  expect(() => read('fieldSelector=spec.nodeName=x@eu,metadata.name=y@us')).toThrow('two clusters');
  for (const query of [
    'fieldSelector=metadata.name!=x@eu',
    'fieldSelector=reason=x@eu',
    'labelSelector=a!=x@eu',
    'labelSelector=a in (x@eu)',
  ]) {
    expect(() => read(query)).toThrow('--context eu');
    // kubectl describe drops the error, but prints the warning.
    expect(warnings.pop()).toContain('--context eu');
  }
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
