import { describe, expect, test } from 'vitest';
import { ListCache } from '../../../../../agent/hub/cache/list-cache.ts';

describe('a full cache', () => {
  const owners = { a: {}, b: {} };
  function cacheOf(maxBytes: number) {
    const cache = new ListCache(maxBytes);
    const evicted: string[] = [];
    const put = (key: string, bytes: number) =>
      cache.put(key, {
        list: { rows: { bytes } },
        isIrreplaceable: () => key.startsWith('down'),
        onEvicted: () => evicted.push(key),
      });
    const stage = (key: string, bytes: number) =>
      cache.stage(owners[key], key, { bytes, onEvicted: () => evicted.push(`arriving ${key}`) });
    return { cache, evicted, put, stage };
  }

  test('evicts a cluster that is up before an older one that is down', () => {
    const { evicted, put } = cacheOf(100);
    expect([put('down', 40), put('up-1', 40), put('up-2', 40)]).toEqual([true, true, true]);
    expect(evicted).toEqual(['up-1']);
  });

  test('refuses a cluster that is up rather than evict one that is down', () => {
    const { cache, evicted, put } = cacheOf(100);
    expect([put('down', 60), put('up', 30), put('up', 50)]).toEqual([true, true, false]);
    expect([evicted, cache.get('up'), cache.bytes]).toEqual([[], undefined, 60]);
  });

  test('counts the lists that are being fetched, and stops the largest rather than evict a whole one', () => {
    const { cache, evicted, put, stage } = cacheOf(100);
    put('up', 30);
    stage('a', 50);
    stage('b', 20);
    expect([cache.bytes, evicted]).toEqual([100, []]);
    stage('b', 30);
    expect([cache.bytes, evicted]).toEqual([60, ['arriving a']]);
  });

  test('drops the old copy of a list that is fetched again, when both do not fit', () => {
    const { cache, evicted, put, stage } = cacheOf(100);
    put('a', 70);
    stage('a', 30);
    expect(cache.get('a')).toBeDefined();
    stage('a', 60);
    expect([cache.get('a'), cache.bytes, evicted]).toEqual([undefined, 60, []]);
  });

  test('keeps the cluster that is down when it shrinks', () => {
    const { cache, evicted, put } = cacheOf(100);
    for (const key of ['down', 'up']) put(key, 40);
    cache.resize(50);
    expect(evicted).toEqual(['up']);
  });
});
