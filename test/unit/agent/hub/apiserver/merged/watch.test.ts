import fc from 'fast-check';
import { expect, test } from 'vitest';
import { watchObjects } from '../../../../../../agent/hub/apiserver/merged/watch.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { absentMember } from '../../../../../../shared/member/wrappers.ts';
import { fakeMember, fleetOf, namespaces, pods, plain } from '../../../../support/merged-lab.ts';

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

test('a reader that is behind when the watch times out still gets the lists that had arrived', async () => {
  const members = [fakeMember('a'), fakeMember('b')];
  for (const member of members) member.write('x');
  const { call } = fleetOf(...members);
  const read = { ...call, subject: { resource: pods }, view: plain };
  const lines = watchObjects(read, { bookmarks: false, lastsMs: 1000 });
  const events = [(await lines.next()).value];
  for (let ticks = 0; ticks < 10; ticks++) await call.clock.advance(200);
  for await (const line of lines) events.push(line);
  expect(new Set(events.map((line) => JSON.parse(line).object.metadata.name))).toEqual(
    new Set(['x@a', 'x@b']),
  );
});

test('a watch that loses a right while it runs fails, and does not go on without that cluster', async () => {
  const [a, b] = [fakeMember('a'), fakeMember('b')];
  const { call, pass, watch } = fleetOf(a, b);
  // The rights are checked again when a member says that it lacks the resource.
  b.state.served = false;
  const list = b.list.bind(b);
  b.list = () => {
    call.rights.allows = async (cluster) => cluster === 'a';
    return list();
  };
  expect((await watch(undefined, { during: pass })).outcome).toBe('Forbidden');
});

test('clusters that refuse a watch together are asked again apart, after 12 to 15 s', async () => {
  const refusing = ['b', 'c', 'd'].map((name) => fakeMember(name));
  const { call } = fleetOf(fakeMember('a'), ...refusing);
  const askedAt: number[] = [];
  for (const member of refusing) {
    member.list = () => {
      askedAt.push(call.clock.now());
      throw new FedError('Forbidden', 'not within its ceiling');
    };
  }
  const read = { ...call, subject: { resource: pods }, view: plain };
  const ended = watchObjects(read, { bookmarks: false, lastsMs: 20_000 }).next();
  await call.clock.advance(21_000);
  await ended;
  const retriedAt = askedAt.slice(refusing.length);
  expect(new Set(retriedAt).size).toBe(refusing.length);
  expect(retriedAt.filter((at) => at < 12_000 || at > 15_000)).toEqual([]);
});

test('a change of the fleet costs an open watch no review of the clusters that are hidden from it', async () => {
  const { call, joined, pass, watch } = fleetOf(fakeMember('a'), fakeMember('hidden'));
  const member = fakeMember('b');
  member.write('x');
  call.rights.allows = async (cluster) => cluster === 'a';
  async function during() {
    await pass();
    call.rights.allows = async (cluster) => {
      if (cluster === 'hidden') throw new FedError('APIError', 'the review failed');
      return true;
    };
    joined.set('b', { member, uid: 'b' });
    call.changes.notify();
  }
  const { events, outcome } = await watch(undefined, { during });
  expect([events.map(({ object }) => object.metadata.name), outcome]).toEqual([['x@b'], 'ended']);
});

test('a cluster that leaves expires a watch at once, while the review of another is pending', async () => {
  const { call, joined, pass, watch } = fleetOf(fakeMember('a'), fakeMember('b'));
  async function during() {
    await pass();
    call.rights.allows = () => new Promise(() => {});
    joined.set('c', { member: fakeMember('c'), uid: 'c' });
    call.changes.notify();
    await pass();
    joined.delete('b');
    call.changes.notify('b');
  }
  expect(await watch(undefined, { during })).toEqual({ events: [], outcome: 'Expired' });
});
