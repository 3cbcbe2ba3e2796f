import { createHash } from 'node:crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { callTimeoutMs } from '../../../../../agent/hub/store/guarded-bucket.ts';
import { Keyring, readStoreSettings } from '../../../../../agent/hub/store/index.ts';
import { corruptShownMs, probeIntervalMs, unknownKeptMs } from '../../../../../agent/hub/store/store.ts';
import { Scope } from '../../../../../shared/base/runtime.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createTestStore, MemoryBucket, testKey } from '../../../support/memory-bucket.ts';

const plain = Buffer.from('password=hunter2');
const otherKey = Buffer.alloc(32, 2);

async function start(bucket = new MemoryBucket(), keys = [testKey], limits = {}) {
  const [clock, scope, keyring] = [new ManualClock(), new Scope(), new Keyring(keys)];
  onTestFinished(() => scope.abort());
  const store = createTestStore(bucket, { clock, signal: scope.signal }, limits, keyring);
  void store.run();
  await clock.advance(0);
  return { bucket, clock, keyring, store, problem: () => store.health.problem?.reason };
}

describe('files', () => {
  test('outlive the process, by cluster, and cannot be read in the bucket', async () => {
    const { bucket, store } = await start();
    const files = [await store.write('a', '2', plain), await store.write('a', '1', Buffer.alloc(0))];
    await store.write('b', '1', plain);
    const next = (await start(bucket)).store;
    expect(await next.list('a')).toEqual(files.toReversed());
    expect(await next.clusters()).toEqual(['a', 'b']);
    expect(await Promise.all(files.map((file) => next.read(file)))).toEqual([plain, Buffer.alloc(0)]);
    expect(next.health).toEqual({ kind: 'directory', isChecked: true, bytes: 3 * 4096, limit: 2 ** 30 });
    expect([...bucket.files.values()].filter((data) => data.includes('hunter2'))).toEqual([]);
  });

  test('with any byte changed or any end cut off are never read', async () => {
    const { bucket, store } = await start();
    const file = await store.write('a', '1', plain);
    const whole = bucket.files.get(file.name)!;
    for (let offset = 0; offset < whole.length; offset++) {
      bucket.files.set(file.name, whole);
      bucket.corrupt(file.name, offset);
      await expect(store.read(file)).rejects.toMatchObject({ code: 'NotFound' });
      bucket.files.set(file.name, whole.subarray(0, offset));
      await expect(store.read(file)).rejects.toMatchObject({ code: 'NotFound' });
    }
  });

  test("cannot pass for another cluster's", async () => {
    const { bucket, store } = await start();
    const { name } = await store.write('a', '1', plain);
    const copy = { name: name.replace('a/', 'b/') };
    await expect(store.import(copy.name, bucket.files.get(name)!)).rejects.toThrow('is corrupt');
    bucket.files.set(copy.name, bucket.files.get(name)!);
    await expect(store.read(copy)).rejects.toThrow('is corrupt');
  });

  test('that are corrupt are deleted, shown for a while, and can be imported again', async () => {
    const { bucket, clock, store, problem } = await start();
    const file = await store.write('a', '1', plain);
    const copy = await store.export(file);
    bucket.corrupt(file.name);
    await expect(store.export(file)).rejects.toMatchObject({ code: 'NotFound' });
    expect([problem(), await store.list('a')]).toEqual(['CorruptFile', []]);
    expect(await store.read(await store.import(file.name, copy))).toEqual(plain);
    await clock.advance(corruptShownMs);
    expect(problem()).toBeUndefined();
  });

  test('that were damaged only on their way are read again, and kept', async () => {
    const { bucket, store, problem } = await start();
    const file = await store.write('a', '1', plain);
    const answers = [Buffer.from('torn'), bucket.files.get(file.name)!];
    bucket.get = async () => answers.shift()!;
    expect([await store.read(file), problem()]).toEqual([plain, undefined]);
  });

  test('of a later format are refused, and kept for the hub that wrote them', async () => {
    const { bucket, store } = await start();
    const file = await store.write('a', '1', plain);
    const body = Buffer.from('FEDS\x02 anything');
    bucket.files.set(
      file.name,
      Buffer.concat([body, createHash('sha256').update(body).digest().subarray(0, 8)]),
    );
    await expect(store.read(file)).rejects.toMatchObject({ code: 'VersionMismatch' });
    expect(bucket.files.has(file.name)).toBe(true);
  });
});

describe('a lost key', () => {
  async function loseKey(kind: 'directory' | 's3', limits = {}) {
    const bucket = new MemoryBucket(kind);
    const old = await createTestStore(bucket).write('a', 'old', plain);
    return { old, ...(await start(bucket, [otherKey], limits)) };
  }

  test('hides its files and stops no write, and they return when it is restored', async () => {
    const { old, clock, keyring, store, problem } = await loseKey('s3');
    const fresh = await store.write('a', 'new', plain);
    expect([problem(), await store.list('a')]).toEqual(['UnknownKey', [fresh]]);
    keyring.add([testKey]);
    await clock.advance(0);
    expect([problem(), await store.list('a'), await store.read(old)]).toEqual([
      undefined,
      [fresh, old],
      plain,
    ]);
  });

  test('never lets its files be deleted from a bucket', async () => {
    const { old, bucket, clock, store, problem } = await loseKey('s3', { maxBytes: 1 });
    await expect(store.delete(old)).rejects.toThrow('lacks the key');
    await expect(store.read(old)).rejects.toThrow('lacks the key');
    clock.stall(2 * unknownKeptMs);
    await clock.advance(0);
    expect(bucket.files.has(old.name)).toBe(true);
    bucket.files.clear();
    await clock.advance(60_000);
    expect(problem()).toBeUndefined();
  });

  test('costs a directory its files after a day, or when their room is needed', async () => {
    const { bucket, clock, problem } = await loseKey('directory');
    expect(bucket.files.size).toBe(1);
    clock.stall(unknownKeptMs);
    await clock.advance(0);
    expect([bucket.files.size, problem()]).toEqual([0, undefined]);
    expect((await loseKey('directory', { maxBytes: 1 })).bucket.files.size).toBe(0);
  });

  test('that is not loaded yet gives no empty listing', async () => {
    const { bucket, old } = await loseKey('s3');
    const { keyring, store } = await start(bucket, []);
    const listing = store.list('a');
    keyring.add([testKey]);
    expect(await listing).toEqual([old]);
  });
});

describe('health', () => {
  test('notices an absent bucket and its return, with nothing being written', async () => {
    const { bucket, clock, problem } = await start();
    bucket.isDown = true;
    await clock.advance(probeIntervalMs);
    expect(problem()).toBe('Unavailable');
    bucket.recover();
    await clock.advance(probeIntervalMs);
    expect([problem(), bucket.files.size]).toEqual([undefined, 0]);
  });

  test('shows a full disk until the file that failed would fit', async () => {
    const { bucket, clock, store, problem } = await start();
    bucket.capacity = 500;
    await expect(store.write('a', '1', Buffer.alloc(1000))).rejects.toMatchObject({ code: 'TooLarge' });
    await store.write('a', '2', plain);
    await clock.advance(3 * probeIntervalMs);
    expect(problem()).toBe('Full');
    bucket.capacity = 2000;
    await clock.advance(probeIntervalMs);
    expect(problem()).toBeUndefined();
  });

  test('shows a stalled bucket, and every call that waits fails within one deadline', async () => {
    const { bucket, clock, store, problem } = await start();
    bucket.stall();
    const calls = Array.from({ length: 100 }, (_, index) =>
      store.write('a', `${index}`, plain).catch(({ code }) => code),
    );
    await clock.advance(callTimeoutMs);
    expect([new Set(await Promise.all(calls)), problem()]).toEqual([new Set(['Timeout']), 'Unavailable']);
    bucket.recover();
    await clock.advance(probeIntervalMs);
    expect(problem()).toBeUndefined();
  });

  test('does not blame the bucket for a caller that gives up', async () => {
    const { bucket, clock, store, problem } = await start();
    bucket.stall();
    const listing = store.list('a', new Scope().setDeadline(clock, 1000).signal).catch(({ code }) => code);
    await clock.advance(1000);
    expect([await listing, problem()]).toEqual(['Timeout', undefined]);
  });

  test('shows a bucket that accepts files and keeps none', async () => {
    const bucket = Object.assign(new MemoryBucket('s3'), { put: async () => {} });
    expect((await start(bucket)).store.health.problem?.message).toContain('does not return what was written');
  });
});

describe('a new --store', () => {
  test.each([
    ['directory', 's3', 0],
    ['s3', 'directory', 1],
    ['s3', 's3', 1],
  ] as const)('from %s to %s brings the files along, and hides none meanwhile', async (from, to, left) => {
    const { bucket, clock, store } = await start(new MemoryBucket(from));
    const file = await store.write('a', '1', plain);
    const next = new MemoryBucket(to);
    store.moveTo(next);
    expect(store.health).toMatchObject({ kind: to, isChecked: false });
    expect(await Promise.all([store.list('a'), store.read(file)])).toEqual([[file], plain]);
    await clock.advance(probeIntervalMs);
    expect([bucket.files.size, await createTestStore(next).read(file)]).toEqual([left, plain]);
    await store.delete(file);
    expect([await store.list('a'), store.health.bytes]).toEqual([[], 0]);
  });

  test('that does not work costs no file, whether it is corrected or taken back', async () => {
    const { bucket, clock, store, problem } = await start();
    const file = await store.write('a', '1', plain);
    for (const next of [bucket, new MemoryBucket('s3')]) {
      store.moveTo(Object.assign(new MemoryBucket('s3'), { isDown: true }));
      await clock.advance(10 * probeIntervalMs);
      expect([problem(), await store.read(file)]).toEqual(['Unavailable', plain]);
      store.moveTo(next);
      await clock.advance(probeIntervalMs);
      expect([problem(), [...next.files.keys()]]).toEqual([undefined, [file.name]]);
    }
  });

  test('rescues the files of a bucket that refuses writes', async () => {
    const bucket = new MemoryBucket('s3');
    const file = await createTestStore(bucket).write('a', '1', plain);
    const { clock, store } = await start(Object.assign(bucket, { capacity: 0 }));
    const next = new MemoryBucket('s3');
    store.moveTo(next);
    await clock.advance(0);
    expect([...next.files.keys()]).toEqual([file.name]);
  });

  test('works although the former bucket is gone', async () => {
    const { bucket, clock, store, problem } = await start(new MemoryBucket('s3'));
    bucket.isDown = true;
    store.moveTo(new MemoryBucket());
    const file = await store.write('a', '1', plain);
    await clock.advance(probeIntervalMs);
    expect([problem(), await store.list('a')]).toEqual([undefined, [file]]);
  });
});

test("the hub's flags win over the stored settings, one by one", () => {
  const stored = { history: '1h', storeSize: '1Mi', store: 's3://stored/p', storeRegion: 'eu-west-1' };
  expect(readStoreSettings({ history: '0', store: 's3://flag' }, stored)).toEqual({
    limits: { historyMs: 0, maxBytes: 2 ** 20 },
    bucket: { bucket: 'flag', prefix: '', region: 'eu-west-1' },
  });
  expect(readStoreSettings({ store: 'directory' }, stored).bucket).toBeUndefined();
});
