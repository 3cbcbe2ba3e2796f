import { expect, onTestFinished, test, vi } from 'vitest';
import { CachedList, dumpList, restoreList } from '../../../../../agent/hub/cache/cached-list.ts';
import { ClusterCache } from '../../../../../agent/hub/cache/cluster-cache.ts';
import { ListCache } from '../../../../../agent/hub/cache/list-cache.ts';
import { staleAges } from '../../../../../plugin/output/coverage.ts';
import { instantNow } from '../../../../../shared/base/instant.ts';
import { Notifier, Scope } from '../../../../../shared/base/runtime.ts';
import { collectAnswer } from '../../../../../shared/fleet/answer.ts';
import { readFleet } from '../../../../../shared/fleet/read-fleet.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const names = { plural: 'widgets', singular: 'widget', kind: 'Widget', shortNames: [], categories: [] };
const widgets = { ...names, group: 'example.com', version: 'v1', namespaced: true };
const remembered = { resource: 'widgets' };
const key = JSON.stringify(['uid', remembered]);
const dayMs = 86_400_000;
const { signal } = new Scope();

const moveWallClock = (ms: number) => void vi.setSystemTime(Date.now() + ms);

function startReplica() {
  const clock = new ManualClock();
  const cluster = { name: 'a', object: { metadata: { uid: 'uid' } }, status: {}, changes: new Notifier() };
  const shared = { remembered: [remembered], lists: new ListCache(1e6), changes: new Notifier() };
  const cache = new ClusterCache(cluster, shared, { clock, signal });
  const member = { name: 'a', knownCatalogue: { resources: [widgets], failedGroups: [] }, cache };
  return {
    clock,
    held: () => cache.lists.get(key)!,
    hold: (list: CachedList) => cache.takeCopy(key, list),
    async receive(records: Iterable<unknown>, transferMs = 0) {
      async function* arriving() {
        await clock.advance(transferMs);
        yield* records;
      }
      cache.takeCopy(key, await restoreList(arriving(), clock));
    },
    async read(maxStaleMs: number) {
      const targets = [{ resource: 'widgets', names: [] }];
      const query = { targets, table: false, detail: 'object', timeoutMs: 1000, cached: true, maxStaleMs };
      const authorizer = { allows: async () => true };
      const events = readFleet({ members: [{ member, exact: false }], query, authorizer, clock, signal });
      return (await collectAnswer(events)).clusters[0]!.coverage;
    },
  };
}

/** A replica whose rows are 20 s old. */
async function startOwner() {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const owner = startReplica();
  await owner.clock.advance(500_000);
  owner.hold(new CachedList(widgets, undefined, instantNow(owner.clock)));
  await owner.clock.advance(20_000);
  moveWallClock(20_000);
  return owner;
}

test.for([0, -18_000, -dayMs, 2 * dayMs])(
  'rows keep their age when the wall clock moves by %i ms',
  async (ms) => {
    const owner = await startOwner();
    moveWallClock(ms);
    expect(await owner.read(5000)).toMatchObject({ state: 'missing', reason: 'NotRemembered' });
    const coverage = await owner.read(dayMs);
    expect(coverage).toMatchObject({ state: 'stale', asOf: new Date(Date.now() - 20_000).toISOString() });
    // The plugin's clock differs again.
    moveWallClock(ms);
    expect(staleAges([coverage]).get('a')).toBe('20s');
  },
);

test.for([-dayMs, dayMs])(
  'a replica whose clock differs by %i ms takes over their age, and adds the transfer',
  async (ms) => {
    const owner = await startOwner();
    const records = dumpList(owner.held(), owner.clock);
    moveWallClock(ms);
    const standby = startReplica();
    await standby.receive(records, 3000);
    expect(await standby.read(dayMs)).toMatchObject({ ageSeconds: 23 });
  },
);

test('rows that come back from another replica do not become younger', async () => {
  const owner = await startOwner();
  const standby = startReplica();
  await standby.receive(dumpList(owner.held(), owner.clock));
  await owner.clock.advance(2000);
  await owner.receive(dumpList(standby.held(), standby.clock));
  expect(await owner.read(dayMs)).toMatchObject({ ageSeconds: 22 });
});

test('a copy from a 0.1.0 replica has only its time to go by', async () => {
  const owner = await startOwner();
  const standby = startReplica();
  await standby.receive(
    [...dumpList(owner.held(), owner.clock)].map((record) => ({ ...record, ageMs: undefined })),
  );
  expect(await standby.read(dayMs)).toMatchObject({ ageSeconds: 20 });
});
