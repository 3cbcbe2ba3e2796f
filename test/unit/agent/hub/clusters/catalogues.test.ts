import { randomUUID } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { packCatalogue } from '../../../../../shared/tunnel/messages.ts';
import { HubLab } from '../../../support/hub-lab.ts';

// The replicas of a lab share a process, so each would otherwise find what another has read without asking for it.
const unfetched = vi.hoisted(() => ({ hashes: new Set<string>(), fetches: 0 }));
vi.mock('../../../../../agent/hub/links/index.ts', async (importOriginal) => {
  const links = await importOriginal();
  return {
    ...links,
    findCatalogue: (hash) => (unfetched.hashes.has(hash) ? undefined : links.findCatalogue(hash)),
    internCatalogue(bytes) {
      const found = links.internCatalogue(bytes);
      unfetched.fetches++;
      unfetched.hashes.delete(found.hash);
      return found;
    },
  };
});

const names = ['eu-1', 'eu-2', 'eu-3'];

/** Returns a new catalogue, and the function by which a replica reads it from a member. */
async function newCatalogue() {
  const catalogue = { resources: [], failedGroups: [randomUUID()] };
  const packed = await packCatalogue(catalogue);
  function readAt({ entry }, name?: string) {
    entry(name).catalogue.update(packed);
    unfetched.hashes.add(entry(name).catalogue.current.hash);
  }
  return { catalogue, readAt };
}

async function start() {
  unfetched.fetches = 0;
  const lab = new HubLab(names);
  const [a, b] = await lab.startRanked(2);
  return { lab, clock: lab.clock, a, b, one: await newCatalogue(), two: await newCatalogue() };
}

const knownAt = ({ entry }, name?: string) => entry(name).member.knownCatalogue;

test('a catalogue that many clusters have is fetched once', async () => {
  const { clock, a, b, one } = await start();
  for (const name of names) one.readAt(a, name);
  await clock.advance(100);
  expect([names.map((name) => knownAt(b, name)), unfetched.fetches]).toEqual([
    names.map(() => one.catalogue),
    1,
  ]);
});

test('the newer of two reads wins on both replicas, also if the older is heard of later', async () => {
  const { lab, clock, a, b, one, two } = await start();
  lab.route(b.name, a.name).close();
  one.readAt(b);
  await clock.advance(1000);
  two.readAt(a);
  await clock.advance(100);
  lab.route(b.name, a.name).open();
  await clock.advance(1000);
  expect([knownAt(a), knownAt(b)]).toEqual([two.catalogue, two.catalogue]);
});

test('a catalogue outlives the replica that read it, and reaches one that starts later', async () => {
  const { lab, clock, a, one } = await start();
  one.readAt(a);
  await clock.advance(100);
  a.crash();
  const late = await lab.start('late');
  await clock.advance(100);
  expect(knownAt(late)).toEqual(one.catalogue);
});

test('a fetch that is cut is made again', async () => {
  const { lab, clock, a, b, one } = await start();
  lab.route(b.name, a.name).close();
  one.readAt(a);
  await clock.advance(100);
  lab.cut(a.name);
  lab.route(b.name, a.name).open();
  expect(knownAt(b)).toBeUndefined();
  await clock.advance(1000);
  expect(knownAt(b)).toEqual(one.catalogue);
});

test('a catalogue that changes while the last is fetched ends as the newer one', async () => {
  const { lab, clock, a, b, one, two } = await start();
  lab.route(b.name, a.name).close();
  one.readAt(a, 'eu-1');
  one.readAt(a, 'eu-2');
  await clock.advance(100);
  two.readAt(a, 'eu-1');
  await clock.advance(100);
  lab.route(b.name, a.name).open();
  await clock.advance(1000);
  expect([knownAt(b, 'eu-1'), knownAt(b, 'eu-2')]).toEqual([two.catalogue, one.catalogue]);
});

test('a replica that does not answer a fetch holds up no catalogue that another has', async () => {
  const { lab, clock, a, b, one } = await start();
  const c = await lab.start('c');
  lab.route(b.name, a.name).close();
  one.readAt(a, 'eu-1');
  await clock.advance(100);
  one.readAt(c, 'eu-2');
  await clock.advance(100);
  expect(knownAt(b, 'eu-2')).toEqual(one.catalogue);
});
