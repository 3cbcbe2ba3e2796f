import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RowStore } from '../../../../../agent/hub/cache/row-store.ts';

test('after any changes, the store reads as a sorted map would, also from before them', () => {
  const key = fc.tuple(fc.constantFrom('a', 'a-b', 'b'), fc.nat(300)).map((parts) => parts.join('/'));
  const batch = fc.array(fc.tuple(key, fc.option(fc.string())), { maxLength: 400, size: 'max' });
  const property = fc.property(
    fc.array(batch, { maxLength: 8 }),
    fc.constantFrom('', 'a/', 'b/1'),
    (batches, prefix) => {
      const store = new RowStore();
      const model = new Map<string, object>();
      const expected = () =>
        [...model.keys()].sort().flatMap((name) => (name.startsWith(prefix) ? model.get(name) : []));
      for (const changes of batches) {
        const [snapshot, before] = [store.read(prefix, true), expected()];
        const rows = changes.map(([name, text]) => {
          const row = text === null ? undefined : { key: name, head: JSON.stringify(text), body: '"é"' };
          if (row) model.set(name, row);
          else model.delete(name);
          return [name, row] as const;
        });
        store.update(rows);
        expect([...snapshot].flat()).toEqual(before);
      }
      expect([...store.read(prefix, true)].flat()).toEqual(expected());
    },
  );
  fc.assert(property, { seed: 3, numRuns: 40 });
});

test('a store that is emptied gives its bytes back', () => {
  const store = new RowStore();
  const empty = store.bytes;
  const keys = Array.from({ length: 1000 }, (_, index) => `pod-${index}`);
  store.update(keys.map((key) => [key, { key, head: '1', body: '2' }]));
  expect(store.bytes).toBeGreaterThan(empty);
  store.update(keys.map((key) => [key, undefined]));
  expect(store.bytes).toBe(empty);
});

test('large objects are kept in small blocks, which it can measure without opening them', () => {
  const store = new RowStore();
  const body = JSON.stringify('x'.repeat(600_000));
  store.update(Array.from({ length: 10 }, (_, index) => [`${index}`, { key: `${index}`, head: '1', body }]));
  expect([...store.read('', true)].map(({ length }) => length)).toEqual([2, 2, 2, 2, 2]);
  const { total, largest } = store.measure('', true);
  expect([total, largest].map((bytes) => Math.round(bytes / body.length))).toEqual([10, 2]);
  expect(store.measure('', false).total).toBeLessThan(100);
});
