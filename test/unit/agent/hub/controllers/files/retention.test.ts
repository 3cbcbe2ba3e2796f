import { describe, expect, test, vi } from 'vitest';
import { MemoryBucket } from '../../../../support/memory-bucket.ts';
import { aged, block, FilesLab, hour, minute, ranked } from './lab.ts';

async function start(blocks = 1000, limits = {}) {
  const lab = new FilesLab(['eu-1', 'eu-2', 'dark']);
  lab.darken('dark');
  return { lab, hub: await lab.replica('hub', { limits: { maxBytes: blocks * block, ...limits } }) };
}

const noRoom = { code: 'TooLarge' };

test('superseded and expired files go, and age never deletes a last state', async () => {
  const { lab, hub } = await start(1000, { historyMs: 2 * minute });
  const recent = aged(minute);
  for (const label of ['state-1', 'state-2', aged(3 * minute), recent]) await hub.write(label);
  await lab.clock.advance(20_000);
  expect(hub.labels()).toEqual(['state-2', recent]);
  await lab.clock.advance(2 * minute);
  expect([hub.labels(), hub.store.health.bytes]).toEqual([['state-2'], block]);
});

test('--history 0 keeps the last state alone, even if the clock was set back', async () => {
  const { lab, hub } = await start(1000, { historyMs: 0 });
  for (const label of ['state-1', aged(1), aged(-hour)]) await hub.write(label);
  await lab.clock.advance(20_000);
  expect(hub.labels()).toEqual(['state-1']);
});

describe('at --store-size', () => {
  test("superseded files go first, then the oldest history, then a live cluster's last state", async () => {
    const { lab, hub } = await start(60);
    const [older, newer] = [aged(2 * hour), aged(hour)];
    for (const label of ['state-1', 'state-2', newer]) await hub.write(label, 'eu-1', 10);
    await hub.write(older, 'dark', 10);
    await hub.write('state-1', 'dark', 10);
    const seen = [];
    for (const step of [1, 2, 3, 4]) {
      await hub.write(`more-${step}`, 'dark', step === 1 ? 15 : 10);
      await lab.clock.advance(0);
      seen.push([hub.labels(), hub.labels('dark').includes(older)]);
    }
    expect(seen).toEqual([
      [['state-2', newer], true],
      [['state-2', newer], false],
      [['state-2'], false],
      [[], false],
    ]);
    await expect(hub.write('state-3', 'eu-1', 10)).rejects.toMatchObject(noRoom);
    expect([hub.labels('dark').length, hub.store.health.problem?.reason]).toEqual([5, 'Full']);
  });

  test('the size is never exceeded, however many write at once', async () => {
    const { hub } = await start(50);
    let most = 0;
    hub.store.added.listen(() => (most = Math.max(most, hub.bucket.bytes)), hub.runtime.signal);
    const writeAll = async (cluster: string) => {
      for (let step = 100; step > 0; step--) await hub.write(aged(step * minute), cluster, 1 + (step % 7));
    };
    await Promise.all(['eu-1', 'eu-2', 'dark'].map(writeAll));
    expect(most).toBeLessThanOrEqual(50 * block);
    expect(most).toBeGreaterThan(40 * block);
  });

  test('files that were there at the start count from the first write', async () => {
    const lab = new FilesLab();
    const bucket = await lab.fill(new MemoryBucket(), 'eu-1', ['one', 'two']);
    bucket.stall();
    const hub = await lab.replica('hub', { bucket, limits: { maxBytes: 2 * block } });
    const write = hub.write('three');
    bucket.recover();
    await expect(write).rejects.toMatchObject(noRoom);
  });

  test("a noisy cluster does not wipe out a quiet one's older history", async () => {
    const { lab, hub } = await start(40);
    const quiet = [aged(9 * hour), aged(8 * hour)];
    for (const label of quiet) await hub.write(label, 'eu-2');
    const noisy = Array.from({ length: 100 }, (_, index) => aged(hour - index * 1000));
    for (const label of noisy) await hub.write(label);
    await lab.clock.advance(0);
    expect(hub.labels('eu-2')).toEqual(quiet);
    expect(hub.labels()).toEqual(noisy.slice(-hub.labels().length));
    expect(hub.labels().length).toBeGreaterThan(30);
  });

  test('a file that can never fit costs no history, and is reported for a while', async () => {
    const { lab, hub } = await start(10);
    await hub.write(aged(hour));
    await expect(hub.write('state-1', 'dark', 11)).rejects.toMatchObject(noRoom);
    expect([hub.labels().length, hub.store.health.problem?.reason]).toEqual([1, 'Full']);
    await lab.clock.advance(10 * minute);
    expect(hub.store.health.problem).toBeUndefined();
  });

  test("a live cluster can replace its own last state in a full store, but not another's", async () => {
    const { hub } = await start(10);
    for (const cluster of ['eu-1', 'eu-2']) await hub.write('state-1', cluster, 5);
    await hub.write('state-2', 'eu-1', 5);
    await expect(hub.write('state-3', 'eu-1', 6)).rejects.toMatchObject(noRoom);
    expect([hub.labels(), hub.labels('eu-2')]).toEqual([['state-2'], ['state-1']]);
  });

  test("a lower size takes a dark cluster's last state last, and tells the writers", async () => {
    const { lab, hub } = await start();
    const lost = [];
    hub.store.lost.listen(({ cluster }) => lost.push(cluster), hub.runtime.signal);
    for (const [cluster, blocks] of Object.entries({ 'eu-1': 2, 'eu-2': 3, dark: 4 }))
      await hub.write('state-1', cluster, blocks);
    for (const [index, blocks] of [6, 4, 3].entries()) {
      hub.store.limits = { ...hub.store.limits, maxBytes: blocks * block };
      hub.store.changes.notify();
      await lab.clock.advance(0);
      expect(lost).toEqual(['eu-2', 'eu-1', 'dark'].slice(0, index + 1).map((name) => lab.idOf(name)));
    }
  });
});

test("a full disk gives up history for a last state, and a live cluster's only for a dark one's", async () => {
  const { hub } = await start();
  const history = [aged(3 * hour), aged(2 * hour), aged(hour)];
  for (const label of ['state-1', ...history]) await hub.write(label);
  hub.bucket.capacity = hub.bucket.bytes;
  await hub.write('state-1', 'eu-2');
  expect(hub.labels()).toEqual(['state-1', ...history.slice(1)]);
  await expect(hub.write('large', 'eu-2', 3)).rejects.toMatchObject(noRoom);
  expect([hub.labels(), hub.labels('eu-2')]).toEqual([['state-1'], ['state-1']]);
  await hub.write('state-1', 'dark', 3);
  expect(hub.labels('dark')).toEqual(['state-1']);
});

test('in a bucket each replica answers for the clusters that it owns', async () => {
  const lab = new FilesLab();
  const bucket = await lab.fill(new MemoryBucket('s3'), 'eu-1', ['state-1']);
  const owner = await lab.replica(ranked[0], { bucket });
  const other = await lab.replica(ranked[1], { bucket, limits: { maxBytes: 2 * block, historyMs: hour } });
  const deletes = vi.spyOn(bucket, 'delete');
  const history = [aged(2 * hour), aged(20 * minute), aged(10 * minute)];
  for (const label of history) await owner.write(label);
  await lab.clock.advance(minute);
  expect(deletes.mock.calls).toEqual([]);
  owner.crash();
  await lab.clock.advance(15_000);
  expect(other.labels()).toEqual(['state-1']);
});
