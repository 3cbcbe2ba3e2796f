import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CursorLog, Cursors, VersionVector } from '../../../../../../agent/hub/apiserver/merged/cursors.ts';
import { pods } from '../../../../support/merged-lab.ts';

test('a cursor log gives the exact version vector of a cursor, or none, and stays bounded', () => {
  const moves = fc.array(fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.boolean()), {
    maxLength: 60,
    size: 'max',
  });
  const property = fc.property(moves, (steps) => {
    const log = new CursorLog('', new VersionVector(), 4);
    const live = new VersionVector();
    const given: [number, unknown][] = [];
    for (const [turn, [cluster, isEvent]] of steps.entries()) {
      const entry = { cluster, position: { uid: cluster, at: `${turn}` } };
      live.apply(entry);
      log.add(entry);
      if (isEvent) given.unshift([Number(log.cursor().split('-')[1]), new Map(live.positions)]);
      expect(log.size).toBeLessThan(14);
    }
    for (const [age, [index, positions]] of given.entries()) {
      const found = log.vectorAt(index);
      expect(found?.positions).toEqual(found || age < 2 ? positions : undefined);
    }
  });
  fc.assert(property, { seed: 4 });
});

test('a cursor is short at 1,000 clusters, and expires for another query, hub or lack of room', () => {
  const position = { uid: 'u', at: '123456789' };
  const vector = new VersionVector(Array.from({ length: 1000 }, (_, n) => ({ cluster: `c${n}`, position })));
  const cursors = new Cursors(1500);
  const subject = { resource: pods };
  const cursor = cursors.issue(subject, vector);
  const expired = expect.objectContaining({ code: 'Expired' });
  expect(cursor.length).toBeLessThan(32);
  expect(cursors.resume(subject, cursor).positions.size).toBe(1000);
  for (const other of ['17', `${cursor}1`, cursor.replace(/0$/, '1')])
    expect(() => cursors.resume(subject, other)).toThrow(expired);
  expect(() => cursors.resume({ ...subject, labelSelector: 'a' }, cursor)).toThrow(expired);
  expect(() => new Cursors().resume(subject, cursor)).toThrow(expired);
  cursors.issue(subject, vector);
  expect(() => cursors.resume(subject, cursor)).toThrow(expired);
});
