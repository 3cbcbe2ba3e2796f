import { describe, expect, test } from 'vitest';
import { neededUntil } from '../../../../../agent/hub/cache/index.ts';
import { maxSaveEveryMs } from '../../../../../agent/hub/cache/recording.ts';
import { rankReplicas } from '../../../../../agent/hub/peers/membership.ts';
import { staleAges } from '../../../../../plugin/output/coverage.ts';
import { processBudget } from '../../../../../shared/base/budget.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { CacheLab, widgets } from '../../../support/cache-lab.ts';

const dayMs = 86_400_000;

/** A lone hub that follows a member with two widgets. */
async function start(settings?: object) {
  const lab = new CacheLab();
  const { member, clock, bucket } = lab;
  member.set('a', 1);
  member.set('b', 1);
  const hub = await lab.startHub('hub', settings);
  await lab.connect(hub);
  /** Kills the hub, and starts it again. The agent does not come back by itself. */
  async function restart(newSettings = settings, killed = hub) {
    killed.crash();
    lab.agent!.stop();
    await clock.advance(1000);
    return lab.startHub('hub', newSettings);
  }
  return { lab, member, clock, bucket, hub, restart };
}

describe('after a lone hub is killed', () => {
  test('the first query resolves a short name, and gets the rows of the first list', async () => {
    const { restart } = await start();
    expect(await (await restart()).cached()).toMatchObject({ state: 'stale', sizes: { a: 1, b: 1 } });
  });

  test('a cluster with no stored status, as after a restore, has its rows in a live read', async () => {
    const { restart } = await start();
    expect(await (await restart()).cached({ cached: false })).toMatchObject({
      state: 'stale',
      reason: 'Pending',
      sizes: { a: 1, b: 1 },
    });
  });

  test('a change is there if a routine save has followed it', async () => {
    const { member, clock, restart } = await start();
    member.set('a', 2);
    await clock.advance(maxSaveEveryMs);
    expect((await (await restart()).cached()).sizes).toEqual({ a: 2, b: 1 });
  });

  test.for(['went down', 'was saved for a stop'])('every change is there if the cluster %s', async (how) => {
    const { lab, member, clock, hub, restart } = await start();
    member.set('b');
    await clock.advance(100);
    await (how === 'went down' ? lab.goDark() : lab.finish(hub.cache.save()));
    expect((await (await restart()).cached()).sizes).toEqual({ a: 1 });
  });

  test('the watch resumes without a list, and what it missed has two times', async () => {
    const { lab, member, clock, restart } = await start();
    const before = Date.now();
    const hub = await restart();
    member.set('a', 2, 'helm');
    const changedAt = Date.now();
    await clock.advance(3000);
    await lab.connect(hub);
    expect([await hub.cached(), member.lists]).toMatchObject([
      { reason: 'Cached', sizes: { a: 2, b: 1 } },
      1,
    ]);
    const { changes } = await hub.changes(before);
    expect(changes).toMatchObject([{ name: 'a', type: 'modified', manager: 'helm' }]);
    expect([changes[0].sinceMs <= changedAt, changes[0].atMs > changedAt]).toEqual([true, true]);
    expect(await hub.at(changedAt + 1000)).toMatchObject({ reason: 'Unobserved', sizes: { a: 1, b: 1 } });
  });

  test('a member that may have been restored is listed, and compared with the stored rows', async () => {
    const { lab, member, restart } = await start();
    const before = Date.now();
    const hub = await restart();
    member.mark = 'second';
    member.set('a', 2, 'helm');
    member.set('b');
    await lab.connect(hub);
    expect([(await hub.cached()).sizes, member.lists]).toEqual([{ a: 2 }, 2]);
    expect((await hub.changes(before)).changes).toMatchObject([
      { name: 'a', type: 'modified', manager: 'helm', sinceMs: expect.any(Number) },
      { name: 'b', type: 'deleted', sinceMs: expect.any(Number) },
    ]);
  });

  test('a gap has the reason of an outage only from when the hub has seen that', async () => {
    const { clock, restart } = await start();
    const killedAt = Date.now();
    const hub = await restart();
    await clock.advance(60_000);
    expect([(await hub.at(killedAt)).reason, (await hub.at(Date.now())).reason]).toEqual([
      'Unobserved',
      hub.health().outage!.code,
    ]);
  });

  test('the stored catalogue gives way to what the member serves now', async () => {
    const { lab, member, clock, restart } = await start();
    const hub = await restart();
    member.resources = [widgets, { ...widgets, plural: 'gadgets', singular: 'gadget', kind: 'Gadget' }];
    await lab.connect(hub);
    await clock.advance(maxSaveEveryMs);
    const last = await restart(undefined, hub);
    await last.cached();
    expect(last.entry().member.knownCatalogue!.resources).toHaveLength(2);
    const files = await last.store.list(last.entry().id);
    expect(files.filter(({ label }) => label.startsWith('catalogue-'))).toHaveLength(1);
  });
});

test('of two catalogues, only the later is needed', () => {
  const files = ['catalogue-zz-a_b', 'catalogue-100-c-d'].map((label) => ({ label }));
  expect(files.map((file) => neededUntil(files).get(file))).toEqual([-Infinity, Infinity]);
});

describe('the age of rows', () => {
  test.for([0, -18_000, -dayMs, 2 * dayMs])('stays when the wall clock moves by %i ms', async (ms) => {
    const { lab, hub } = await start();
    await lab.goDark();
    const { ageSeconds } = await hub.cached();
    lab.moveWallClock(ms);
    expect(await hub.cached({ maxStaleMs: 5000 })).toMatchObject({ state: 'missing' });
    const coverage = await hub.cached();
    expect(coverage.ageSeconds).toBe(ageSeconds);
    expect(Math.floor((Date.now() - Date.parse(coverage.asOf)) / 1000)).toBe(ageSeconds);
    // The plugin's clock differs again.
    lab.moveWallClock(ms);
    expect(staleAges([coverage]).get('eu-1')).toBe(`${ageSeconds}s`);
  });

  test('goes on across a restart, and a time in the future does not pass for the present', async () => {
    const { lab, restart } = await start();
    await lab.goDark();
    const hub = await restart();
    expect((await hub.cached()).ageSeconds).toBeGreaterThanOrEqual(25);
    lab.moveWallClock(-dayMs);
    expect((await (await restart(undefined, hub)).cached()).ageSeconds).toBeGreaterThan(86_000);
  });

  test('is at least the time for which this replica has not followed them, whatever the clock says', async () => {
    const { lab, clock, restart } = await start();
    const hub = await restart({ cacheSize: '1' });
    await clock.advance(60_000);
    lab.moveWallClock(-66_000);
    expect((await hub.cached()).ageSeconds).toBeGreaterThanOrEqual(60);
  });
});

describe('with a second replica', () => {
  /** Starts a replica under a name by which it takes `eu-1` from `hub`, or does not. */
  async function join(lab: CacheLab, isOwner: boolean) {
    const names = Array.from({ length: 20 }, (_, index) => `other-${index}`);
    const takes = (name: string) => rankReplicas([{ name }, { name: 'hub' }], 'eu-1')[0]!.name === name;
    const stored = lab.controlPlane.get('eu-1');
    lab.controlPlane.save('memberclusters', { ...stored, status: { owner: 'hub' } });
    const other = await lab.startHub(names.find((name) => takes(name) === isOwner));
    await lab.clock.advance(3000);
    return other;
  }

  test('the new owner resumes where the former one stopped, and no time is unseen', async () => {
    const { lab, member, clock, hub } = await start();
    const before = Date.now();
    await clock.advance(10);
    member.set('a', 2);
    await clock.advance(10);
    const owner = await join(lab, true);
    member.set('a', 3);
    await clock.advance(10);
    expect([await hub.cached(), member.lists]).toMatchObject([
      { reason: 'Cached', sizes: { a: 3, b: 1 } },
      1,
    ]);
    const { changes, gaps } = await owner.changes(before);
    expect([changes.map(({ sinceMs }) => sinceMs), gaps]).toEqual([[undefined, undefined], []]);
    expect(hub.cache.lists.bytes).toBe(0);
  });

  test('it answers for a cluster that is down as soon as the owner is silent', async () => {
    const { lab, clock, hub } = await start();
    const other = await join(lab, false);
    const seenAt = Date.now() - 5000;
    await lab.goDark();
    hub.crash();
    await clock.advance(3000);
    expect(other.health().isOwned).toBe(false);
    expect(await other.cached()).toMatchObject({ state: 'stale', sizes: { a: 1, b: 1 } });
    expect((await other.at(seenAt)).sizes).toEqual({ a: 1, b: 1 });
  });

  test('a former owner keeps the rows of a cluster that is down until the store takes them', async () => {
    const { lab, member, clock, bucket } = await start();
    bucket.isDown = true;
    member.set('a', 2);
    await clock.advance(100);
    await lab.goDark();
    const owner = await join(lab, true);
    await clock.advance(200_000);
    bucket.recover();
    await clock.advance(120_000);
    expect((await owner.cached()).sizes).toEqual({ a: 2, b: 1 });
  });
});

describe('the past', () => {
  test('is exact while the watch is in sync, and a gap has the reason of the outage', async () => {
    const { lab, member, clock, hub } = await start();
    const times = [];
    for (const size of [2, 3]) {
      times.push(Date.now());
      await clock.advance(1000);
      member.set('a', size, 'kubectl');
      await clock.advance(1000);
    }
    expect(await hub.at(times[0])).toMatchObject({ reason: 'Past', sizes: { a: 1 } });
    expect(await hub.at(times[1])).toMatchObject({ reason: 'Past', sizes: { a: 2 } });
    const now = await hub.at(Date.now());
    expect(now).toMatchObject({ reason: 'Past', sizes: { a: 3 } });
    expect(JSON.stringify([now, await hub.cached()])).not.toContain('managedFields');
    expect((await hub.changes(times[0])).changes.map(({ manager }) => manager)).toEqual([
      'kubectl',
      'kubectl',
    ]);
    await lab.goDark();
    expect(await hub.at(Date.now() - 1000)).toMatchObject({ state: 'stale', reason: 'Offline' });
  });

  test('is not seen while a tunnel swallows the changes, though nothing has failed yet', async () => {
    const { lab, member, clock, hub } = await start();
    const frozenAt = Date.now();
    lab.agent!.freeze();
    member.set('a', 2);
    await clock.advance(100);
    const [past, { gaps }] = await Promise.all([hub.at(Date.now()), hub.changes(frozenAt)]);
    expect(past).toMatchObject({ reason: 'Unobserved', sizes: { a: 1 } });
    expect(gaps).toMatchObject([{ fromMs: frozenAt, toMs: frozenAt + 100 }]);
  });

  test('is not seen from when the tunnel closes, though the cluster is not called down yet', async () => {
    const { lab, member, clock, hub } = await start();
    const closedAt = Date.now();
    lab.agent!.stop();
    await clock.advance(500);
    member.set('a', 2);
    await clock.advance(500);
    expect(hub.health().outage).toBeUndefined();
    expect(await hub.at(Date.now())).toMatchObject({ reason: 'TunnelDown', sizes: { a: 1 } });
    expect((await hub.changes(closedAt)).gaps).toMatchObject([{ code: 'TunnelDown' }]);
    await lab.connect(hub);
    const { changes, gaps } = await hub.changes(closedAt);
    expect([changes.length, gaps]).toMatchObject([1, [{ code: 'TunnelDown', fromMs: closedAt }]]);
    expect(changes[0].sinceMs).toBeLessThanOrEqual(closedAt);
  });

  test.for([
    ['before the first list', -60_000, 'of that moment'],
    ['beyond --history', -2 * dayMs, '--history'],
    ['in the future', 60_000, 'has not come yet'],
  ] as const)('is missing %s', async ([, ms, why]) => {
    const { hub } = await start();
    expect(await hub.at(Date.now() + ms)).toMatchObject({
      state: 'missing',
      message: expect.stringContaining(why),
    });
  });

  test('has a gap for all that is beyond --history', async () => {
    const { clock, hub } = await start();
    hub.store.limits = { ...hub.store.limits, historyMs: 1000 };
    await clock.advance(1000);
    const now = Date.now();
    expect((await hub.changes(now - 3000)).gaps).toMatchObject([{ fromMs: now - 3000, toMs: now - 1000 }]);
  });
});

describe('stored rows and their history', () => {
  type Started = Awaited<ReturnType<typeof start>>;

  test.for([
    [
      'the member keeps refusing them',
      ({ member, clock }: Started) => {
        member.change({ fault: new FedError('Forbidden', 'no') });
        return clock.advance(70_000);
      },
    ],
    ['--remember no longer names them', ({ hub }: Started) => hub.init({ remember: 'none' })],
    [
      'the cluster is cloned',
      ({ hub }: Started) => {
        const health = hub.health();
        health.status = { ...health.status, state: 'Unknown', reason: 'ClonedCluster' };
        health.changes.notify();
      },
    ],
  ] as const)('are gone for good once %s', async ([, withdraw]) => {
    const started = await start();
    const seenAt = Date.now() - 4500;
    expect((await started.hub.at(seenAt)).state).toBe('stale');
    await withdraw(started);
    await started.clock.advance(10);
    expect((await started.hub.at(seenAt)).state).toBe('missing');
    const hub = await started.restart();
    expect([await hub.cached(), await hub.at(seenAt)]).toMatchObject([
      { state: 'missing' },
      { state: 'missing' },
    ]);
  });

  test.for([
    ['outlast the refusals of an API server that is starting', 3000, 'stale'],
    ['do not come back after a refusal that lasted', 120_000, 'missing'],
  ] as const)('%s', async ([, refusedMs, state]) => {
    const { member, clock, hub } = await start();
    const seenAt = Date.now() - 4500;
    member.change({ fault: new FedError('Forbidden', 'no') });
    await clock.advance(refusedMs);
    expect((await hub.at(seenAt)).state).toBe('missing');
    member.change({ fault: undefined });
    await clock.advance(refusedMs * 3);
    expect([await hub.cached(), await hub.at(seenAt)]).toMatchObject([{ reason: 'Cached' }, { state }]);
  });

  test('are gone if --remember has changed while no hub ran', async () => {
    const { clock, restart } = await start();
    const without = await restart({ remember: 'none' });
    await clock.advance(maxSaveEveryMs);
    expect(await (await restart(undefined, without)).cached()).toMatchObject({ state: 'missing' });
  });

  test("outlast a CRD's new columns", async () => {
    const { member, clock, hub } = await start();
    const before = Date.now();
    await clock.advance(10);
    member.column = 'Replicas';
    member.set('a', 2);
    await clock.advance(3000);
    expect([member.lists, (await hub.cached()).sizes.a, (await hub.at(before - 4000)).sizes.a]).toEqual([
      2, 2, 1,
    ]);
  });

  test('are served, as stale, when memory has no room for them', async () => {
    const { member, clock, hub } = await start();
    member.set('a', 2);
    await clock.advance(10);
    hub.init({ cacheSize: '1' });
    await clock.advance(2000);
    expect(await hub.cached()).toMatchObject({
      state: 'stale',
      message: expect.stringContaining('--cache-size'),
      sizes: { a: 2, b: 1 },
    });
    expect([hub.cache.lists.bytes, processBudget.used]).toEqual([0, 0]);
  });

  test('answer for a resource that is remembered under two selectors', async () => {
    const { restart } = await start({ remember: 'widgets:metadata.name=b,widgets:metadata.name=a' });
    const hub = await restart();
    for (const name of ['a', 'b'])
      expect((await hub.cached({ fieldSelector: `metadata.name=${name}` })).sizes).toEqual({ [name]: 1 });
    expect((await hub.cached()).message).toContain('only some widgets.example.com are remembered');
  });
});

describe('a store that', () => {
  test.for(['is absent', 'stalls'])('%s does not keep the hub from following a cluster', async (how) => {
    const { lab, member, clock, bucket, restart } = await start();
    if (how === 'stalls') bucket.stall();
    else bucket.isDown = true;
    const hub = await restart();
    await lab.connect(hub);
    member.set('a', 2);
    await clock.advance(10);
    expect(await hub.cached()).toMatchObject({ reason: 'Cached', sizes: { a: 2, b: 1 } });
    expect(await hub.at(Date.now() - 1000)).toMatchObject({
      state: 'missing',
      message: expect.stringContaining("the hub's store fails"),
    });
  });

  test('is absent is named as the cause by every replica that is asked for changes', async () => {
    const { lab, clock, bucket, hub } = await start();
    const other = await lab.startHub('other');
    await clock.advance(5000);
    bucket.isDown = true;
    for (const replica of [hub, other])
      await expect(replica.changes(Date.now() - 60_000)).rejects.toThrow("the hub's store fails");
  });

  test('comes back gives the rows of a cluster that is down after all', async () => {
    const { clock, bucket, restart } = await start();
    bucket.isDown = true;
    const hub = await restart();
    expect((await hub.cached()).state).toBe('missing');
    bucket.recover();
    await clock.advance(60_000);
    expect((await hub.cached()).sizes).toEqual({ a: 1, b: 1 });
  });

  test('gets later files from another replica replaces the rows that were loaded', async () => {
    const { lab, member, clock, bucket, hub: first, restart } = await start();
    const early = new Map(bucket.files);
    member.set('a', 2);
    await clock.advance(10);
    await lab.finish(first.cache.save());
    const late = [...bucket.files].filter(([name]) => !early.has(name));
    bucket.files.clear();
    for (const [name, bytes] of early) bucket.files.set(name, bytes);
    const hub = await restart();
    expect((await hub.cached()).sizes.a).toBe(1);
    for (const [name, bytes] of late) await hub.store.import(name, bytes);
    expect((await hub.cached()).sizes.a).toBe(2);
  });
});
