import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FeedStore } from '../../../../../plugin/client/fleet/feed-store.ts';
import { listOf, row } from '../../../support/watch-events.ts';

test('a new list gives exactly the differences from the old one', () => {
  const state = fc.dictionary(fc.constantFrom(...'abcdef'.split('')), fc.nat(2));
  fc.assert(
    fc.property(state, state, (before, after) => {
      const feed = new FeedStore();
      const list = (objects: Record<string, number>) =>
        listOf(Object.entries(objects).map(([uid, version]) => row(uid, version)))
          .flatMap((event) => [...feed.take(event)].flatMap(({ rows }) => rows))
          .map(({ change, object }) => `${change} ${object.metadata.uid}`);
      list(before);
      const expected = 'abcdef'
        .split('')
        .filter((uid) => before[uid] !== after[uid])
        .map((uid) => `${uid in before ? (uid in after ? 'MODIFIED' : 'DELETED') : 'ADDED'} ${uid}`);
      expect(list(after).sort()).toEqual(expected.sort());
    }),
  );
});

test('after a restore, an object with its old UID and version is modified if more than its ages differ', () => {
  const feed = new FeedStore();
  const list = (status: string, age: string, data: string) =>
    listOf([{ cells: [status, `3 (${age} ago)`, age], object: { ...row('a', 7).object, data } }])
      .flatMap((event) => [...feed.take(event)].flatMap(({ rows }) => rows))
      .map(({ change }) => change);
  expect(list('Running', '59s', 'x')).toEqual(['ADDED']);
  expect(list('Running', '2m1s', 'x')).toEqual([]);
  expect(list('Pending', '2m1s', 'x')).toEqual(['MODIFIED']);
  expect(list('Pending', '2m1s', 'y')).toEqual(['MODIFIED']);
});

test('a list that ends in the middle of a page is refused, and deletes nothing', () => {
  const feed = new FeedStore();
  const take = (events) => events.flatMap((event) => [...feed.take(event)]);
  const [listing, chunk, page, listed] = listOf([row('a', 1)]);
  take([listing, chunk, page, listed]);
  expect(() => take([listing, chunk, listed])).toThrow('middle of a page');
  expect(take([listing, chunk, page, listed])).toEqual([]);
});
