import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseFieldSelector } from '../../../../../agent/hub/cache/field-selector.ts';
import { ListCache } from '../../../../../agent/hub/cache/list-cache.ts';
import { cellsAt, findOrigins } from '../../../../../agent/hub/cache/relative-times.ts';
import { RowStore } from '../../../../../agent/hub/cache/row-store.ts';
import { parseCacheSize, parseRemember } from '../../../../../shared/api/settings.ts';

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

describe('a full shelf', () => {
  const fetchers = { a: {}, b: {} };
  function shelfOf(maxBytes: number) {
    const shelf = new ListCache(maxBytes);
    const evicted: string[] = [];
    const put = (key: string, bytes: number) =>
      shelf.put(key, {
        list: { rows: { bytes } },
        isIrreplaceable: () => key.startsWith('down'),
        onEvicted: () => evicted.push(key),
      });
    const stage = (key: string, bytes: number) =>
      shelf.stage(fetchers[key], key, { bytes, onEvicted: () => evicted.push(`arriving ${key}`) });
    return { shelf, evicted, put, stage };
  }

  test('evicts a cluster that is up before an older one that is down', () => {
    const { evicted, put } = shelfOf(100);
    expect([put('down', 40), put('up-1', 40), put('up-2', 40)]).toEqual([true, true, true]);
    expect(evicted).toEqual(['up-1']);
  });

  test('refuses a cluster that is up rather than evict one that is down', () => {
    const { shelf, evicted, put } = shelfOf(100);
    expect([put('down', 60), put('up', 30), put('up', 50)]).toEqual([true, true, false]);
    expect([evicted, shelf.get('up'), shelf.bytes]).toEqual([[], undefined, 60]);
  });

  test('counts the lists that are being fetched, and stops the largest rather than evict a whole one', () => {
    const { shelf, evicted, put, stage } = shelfOf(100);
    put('up', 30);
    stage('a', 50);
    stage('b', 20);
    expect([shelf.bytes, evicted]).toEqual([100, []]);
    stage('b', 30);
    expect([shelf.bytes, evicted]).toEqual([60, ['arriving a']]);
  });

  test('drops the old copy of a list that is fetched again, when both do not fit', () => {
    const { shelf, evicted, put, stage } = shelfOf(100);
    put('a', 70);
    stage('a', 30);
    expect(shelf.get('a')).toBeDefined();
    stage('a', 60);
    expect([shelf.get('a'), shelf.bytes, evicted]).toEqual([undefined, 60, []]);
  });

  test('keeps the cluster that is down when it shrinks', () => {
    const { shelf, evicted, put } = shelfOf(100);
    for (const key of ['down', 'up']) put(key, 40);
    shelf.resize(50);
    expect(evicted).toEqual(['up']);
  });
});

describe('an hour later', () => {
  const now = Date.parse('2030-01-01T12:00:00Z');
  const ago = (minutes: number) => new Date(now - minutes * 60_000).toISOString();

  test.for([
    [
      'an age counts from the exact time',
      'Age',
      'string',
      '23h',
      { metadata: { creationTimestamp: ago(23 * 60 + 59) } },
      '25h',
    ],
    [
      "an age is trusted if the member's clock is off",
      'Age',
      'string',
      '5m',
      { metadata: { creationTimestamp: ago(-5) } },
      '66m',
    ],
    [
      'restarts',
      'Restarts',
      'string',
      '3 (5m ago)',
      { status: [{ finishedAt: ago(5) }, { finishedAt: ago(9) }] },
      '3 (66m ago)',
    ],
    ["a CRD's date column", 'Synced', 'date', '30s', { status: { at: ago(0.5) } }, '61m'],
    ['a job that runs', 'Duration', 'string', '10m', { kind: 'Job', status: { startTime: ago(10) } }, '71m'],
    [
      'a job that has ended',
      'Duration',
      'string',
      '10m',
      { kind: 'Job', status: { completionTime: ago(1) } },
      '10m',
    ],
    ['a name that looks like an age', 'Name', 'string', '5m', {}, '5m'],
    ['no age', 'Last Schedule', 'string', '<none>', {}, '<none>'],
  ] as const)('%s', ([, name, type, cell, object, expected]) => {
    const origins = findOrigins({ cells: [cell], object }, [{ name, type }], now);
    expect(cellsAt([cell], origins, now + 61 * 60_000)).toEqual([expected]);
  });
});

test.for(['a', 'a=b=c', 'a=b\\', 'a=\\x'])('the field selector %s is not guessed at', (selector) => {
  expect(() => parseFieldSelector(selector)).toThrow('is not a field selector');
});

test('the settings refuse Secrets and sizes that are none', () => {
  for (const text of ['secrets', 'pods,Secret', 'secrets.v1.'])
    expect(() => parseRemember(text)).toThrow('Secrets');
  for (const text of ['0', '1GB', '-1', '']) expect(() => parseCacheSize(text)).toThrow('not a size');
  expect(['1.5Ki', '2M', '7'].map(parseCacheSize)).toEqual([1536, 2_000_000, 7]);
});
