import { describe, expect, test } from 'vitest';
import { Keyring } from '../../../../../../agent/hub/store/index.ts';
import { firstUidAnnotation } from '../../../../../../shared/api/names.ts';
import { MemoryBucket } from '../../../../support/memory-bucket.ts';
import { FilesLab, hour, minute, ranked } from './lab.ts';

describe.each(['directory', 's3'] as const)('in a %s, the files of a deleted cluster', (kind) => {
  async function start() {
    const lab = new FilesLab(['eu-1', 'eu-2']);
    const shared = new MemoryBucket(kind);
    const buckets = [shared, kind === 's3' ? shared : new MemoryBucket()];
    const hubs = [
      await lab.replica(ranked[0], { bucket: buckets[0] }),
      await lab.replica(ranked[1], { bucket: buckets[1] }),
    ];
    for (const cluster of ['eu-1', 'eu-2']) await hubs[0].write('state-1', cluster);
    await lab.clock.advance(0);
    const counts = (cluster = 'eu-1') => hubs.map((hub) => hub.labels(cluster).length);
    expect(counts()).toEqual([1, 1]);
    return { lab, hubs, counts };
  }

  test("go at once, and no other cluster's do", async () => {
    const { lab, counts } = await start();
    await lab.unjoin('eu-1');
    expect([...counts(), ...counts('eu-2')]).toEqual([0, 0, 1, 1]);
  });

  test('go when the store is back', async () => {
    const { lab, hubs, counts } = await start();
    for (const { bucket } of hubs) bucket.isDown = true;
    await lab.unjoin('eu-1');
    await Promise.all(hubs.map(({ files }) => files.recordDepartures()));
    await lab.clock.advance(minute);
    for (const { bucket } of hubs) bucket.recover();
    await lab.clock.advance(30_000);
    expect(counts()).toEqual([0, 0]);
  });

  test('go when a replica that was away starts, though the one that saw it is gone too', async () => {
    const { lab, hubs } = await start();
    const { bucket } = hubs[1];
    hubs[1].crash();
    bucket.isDown = true;
    await lab.unjoin('eu-1');
    hubs[0].crash();
    bucket.recover();
    const hub = await lab.replica(ranked[1], { bucket });
    expect([hub.labels(), hub.labels('eu-2')]).toEqual([[], ['state-1']]);
  });

  test('include one that was being written', async () => {
    const { lab, hubs, counts } = await start();
    await lab.unjoin('eu-1');
    await hubs[0].write('late');
    await lab.clock.advance(0);
    expect(counts()).toEqual([0, 0]);
  });

  test('do not include those that it writes after it is restored', async () => {
    const { lab, hubs, counts } = await start();
    await lab.unjoin('eu-1');
    lab.addCluster({ metadata: { name: 'eu-1', uid: 'new', annotations: { [firstUidAnnotation]: 'eu-1' } } });
    await lab.clock.advance(0);
    await hubs[0].write('state-2');
    await lab.clock.advance(minute);
    expect([counts(), lab.departures?.data]).toEqual([[1, 1], {}]);
  });
});

test('a cluster that is leaving keeps its files until it is let go', async () => {
  const lab = new FilesLab();
  const hub = await lab.replica('hub');
  await hub.write('state-1');
  const marks = { deletionTimestamp: new Date().toISOString(), finalizers: ['kubectl-fed.dev/revoke-key'] };
  lab.addCluster({ metadata: { name: 'eu-1', ...marks } });
  await lab.clock.advance(20_000);
  expect(hub.labels()).toEqual(['state-1']);
  hub.registry.release('eu-1');
  await lab.clock.advance(0);
  expect(hub.labels()).toEqual([]);
});

test.each([
  ['s3', ['state-1']],
  ['directory', []],
] as const)('on a half-restored control plane, a day later a %s holds %j', async (kind, later) => {
  const lab = new FilesLab();
  const bucket = await lab.fill(new MemoryBucket(kind), 'eu-1', ['state-1']);
  lab.controlPlane.save('memberclusters', lab.controlPlane.get('eu-1'), 'DELETED');
  const hub = await lab.replica('hub', { bucket });
  const passHours = async (count: number) => {
    lab.clock.stall(count * hour);
    await lab.clock.advance(1000);
  };
  await passHours(23);
  expect(hub.labels()).toEqual(['state-1']);
  await passHours(7);
  expect(hub.labels()).toEqual(later);
});

test('files that were written under another key stay in a bucket', async () => {
  const lab = new FilesLab();
  const bucket = await lab.fill(
    new MemoryBucket('s3'),
    'eu-1',
    ['theirs'],
    new Keyring([Buffer.alloc(32, 2)]),
  );
  const hub = await lab.replica('hub', { bucket, limits: { historyMs: 0 } });
  await hub.write('ours');
  await lab.unjoin('eu-1');
  expect(hub.labels()).toEqual(['theirs']);
});

test("a cluster's ID outlasts the annotation's loss and a restore, and goes to no namesake or copy", async () => {
  const lab = new FilesLab();
  const hub = await lab.replica('hub');
  const { id } = hub.entry();
  const annotations = { [firstUidAnnotation]: 'eu-1' };
  const isSameAfter = async (metadata) => {
    lab.addCluster({ metadata: { name: 'eu-1', ...metadata } });
    await lab.clock.advance(0);
    return hub.entry(metadata.name).id === id;
  };
  expect({
    stamped: await isSameAfter({ annotations }),
    restored: await isSameAfter({ uid: 'restored', annotations }),
    replaced: await isSameAfter({ uid: 'restored' }),
    copy: await isSameAfter({ name: 'eu-2', annotations }),
    namesake: await isSameAfter({ uid: 'namesake' }),
  }).toEqual({ stamped: true, restored: true, replaced: true, copy: false, namesake: false });
});
