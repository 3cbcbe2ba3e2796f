import { expect, test } from 'vitest';
import { lateMs } from '../../../../../agent/hub/peers/peer-link.ts';
import { HubLab } from '../../../support/hub-lab.ts';

/** Gives a replica a topic of notes, each with the time at which it was written. */
function withNotes(replica) {
  const { clock } = replica.runtime;
  const notes = new Map();
  /** What has arrived from the others. */
  const heard = [];
  const topic = replica.gossip.topic('notes', {
    keys: () => notes.keys(),
    read: (key) => notes.get(key),
    shift: (note, ms) => ({ ...note, at: note.at + ms }),
    changed: (key, _, note) => heard.push(`${key}=${note?.text}`),
  });
  Object.assign(replica, {
    heard,
    write(key: string, text: string | undefined, isUrgent?: boolean) {
      if (text === undefined) notes.delete(key);
      else notes.set(key, { text, at: clock.now() });
      topic.publish(key, isUrgent);
    },
    linkTo: ({ membership }) => replica.peers.linkTo(membership.self),
    ageOf: (key: string, from) => clock.now() - topic.get(key, replica.linkTo(from)).at,
  });
}

async function start(count = 2) {
  const lab = new HubLab([]);
  const [a, b, c] = await lab.startRanked(count, withNotes);
  return { lab, clock: lab.clock, a, b, c };
}

test('a replica that joins has every value before it takes a share, however many batches that takes', async () => {
  const { lab, a } = await start(1);
  for (let index = 0; index < 1000; index++) a.write(`${index}`, 'early');
  let heardAtJoin;
  await lab.start('late', (late) => {
    withNotes(late);
    late.membership.changes.listen(
      () => late.membership.hasJoined && (heardAtJoin ??= late.heard.length),
      lab.life.signal,
    );
  });
  expect(heardAtJoin).toBe(1000);
});

test('a replica joins in bounded time beside one that is paused', async () => {
  const { lab, clock, a } = await start(1);
  a.gate.close();
  const startedAt = clock.now();
  const late = await lab.start('late', withNotes);
  expect(clock.now() - startedAt).toBeLessThanOrEqual(5100);
  expect(late.linkTo(a).isCurrent).toBe(false);
});

test('an urgent change arrives at once, another within a batch, and so does a removal', async () => {
  const { clock, a, b } = await start();
  a.write('x', 'urgent');
  await clock.advance(20);
  a.write('y', 'routine', false);
  await clock.advance(100);
  expect(b.heard).toEqual(['x=urgent']);
  await clock.advance(400);
  a.write('x', undefined);
  await clock.advance(20);
  expect(b.heard).toEqual(['x=urgent', 'y=routine', 'x=undefined']);
});

test('a time keeps its age on a replica whose clock is ahead, and on one whose clock is behind', async () => {
  const { clock, a, b } = await start();
  expect(b.runtime.clock.now() - a.runtime.clock.now()).toBeGreaterThan(600_000);
  a.write('x', 'from a', false);
  b.write('x', 'from b', false);
  await clock.advance(3000);
  expect([a.ageOf('x', b), b.ageOf('x', a)]).toEqual([3000, 3000]);
});

test('a batch that has waited in a buffer passes neither for new, nor for a sign that its sender is well', async () => {
  const { lab, clock, a, b } = await start();
  lab.route(a.name, b.name).close();
  a.write('x', 'old');
  await clock.advance(100);
  a.gate.close();
  await clock.advance(3900);
  lab.route(a.name, b.name).open();
  await clock.advance(0);
  expect(b.ageOf('x', a)).toBeGreaterThan(3900);
  expect(b.linkTo(a).isCurrent).toBe(false);
  a.gate.open();
  await clock.advance(100);
  expect(b.linkTo(a).isCurrent).toBe(true);
});

test('a replica that falls silent is announced as late, and again when it is back', async () => {
  const { lab, clock, a, b } = await start();
  const announced = [];
  b.peers.changes.listen(() => announced.push(b.linkTo(a).isCurrent), lab.life.signal);
  for (const _ of [1, 2]) {
    a.gate.close();
    await clock.advance(lateMs + 10);
    a.gate.open();
    await clock.advance(1000);
  }
  expect(announced).toEqual([false, true, false, true]);
});

test('the values of a lost feed are gone, and the next feed has what changed meanwhile', async () => {
  const { lab, clock, a, b } = await start();
  a.write('kept', 'old');
  a.write('removed', 'old');
  await clock.advance(100);
  b.heard.length = 0;
  lab.cut(a.name);
  await clock.advance(0);
  expect([b.heard.splice(0), b.linkTo(a).isCurrent]).toEqual([
    ['kept=undefined', 'removed=undefined'],
    false,
  ]);
  expect(b.gossip.disturbedAt).toBe(b.runtime.clock.now());
  a.write('kept', 'new');
  a.write('removed', undefined);
  await clock.advance(500);
  expect([b.heard, b.linkTo(a).isCurrent]).toEqual([['kept=new'], true]);
});

test('a slow follower gets the latest value and not every one between, and holds up no other', async () => {
  const { clock, a, b, c } = await start(3);
  const versions = Array.from({ length: 40 }, (_, index) => `${index}`.padEnd(50_000));
  b.gate.close();
  for (const text of versions) {
    a.write('x', text);
    await clock.advance(50);
  }
  expect(c.heard).toHaveLength(versions.length);
  b.gate.open();
  await clock.advance(100);
  expect(b.heard.at(-1).trim()).toBe('x=39');
  expect(b.heard.length).toBeLessThan(10);
});

test('a replica that the others have gone on without knows it, and one that only lost the control plane does not', async () => {
  const { clock, a, b } = await start();
  a.hasControlPlane = b.hasControlPlane = false;
  await clock.advance(20_000);
  expect([a.gossip.isExcluded, b.gossip.isExcluded]).toEqual([false, false]);
  a.hasControlPlane = true;
  await clock.advance(15_000);
  expect([a.gossip.isExcluded, b.gossip.isExcluded]).toEqual([false, true]);
  b.hasControlPlane = true;
  await clock.advance(1000);
  expect(b.gossip.isExcluded).toBe(false);
});

test('two replicas that a third has gone on without know it, although they still follow each other', async () => {
  const { clock, a, b, c } = await start(3);
  b.hasControlPlane = c.hasControlPlane = false;
  await clock.advance(20_000);
  expect([a, b, c].map(({ gossip }) => gossip.isExcluded)).toEqual([false, true, true]);
});

test('the only replica is not excluded while the control plane is away', async () => {
  const { clock, a } = await start(1);
  a.hasControlPlane = false;
  await clock.advance(60_000);
  expect(a.gossip.isExcluded).toBe(false);
});
