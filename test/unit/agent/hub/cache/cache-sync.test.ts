import { EventEmitter, on } from 'node:events';
import { PassThrough } from 'node:stream';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { CacheSync } from '../../../../../agent/hub/cache/cache-sync.ts';
import { CachedList } from '../../../../../agent/hub/cache/cached-list.ts';
import { ClusterCache } from '../../../../../agent/hub/cache/cluster-cache.ts';
import { ListCache } from '../../../../../agent/hub/cache/list-cache.ts';
import { Notifier } from '../../../../../shared/base/runtime.ts';
import { RateLimiter } from '../../../../../shared/base/work-queue.ts';
import { collectAnswer } from '../../../../../shared/fleet/answer.ts';
import { readFleet } from '../../../../../shared/fleet/read-fleet.ts';
import { packPage, pageEvents } from '../../../../../shared/member/page.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const names = { plural: 'widgets', singular: 'widget', kind: 'Widget', shortNames: [], categories: [] };
const widgets = { ...names, group: 'example.com', version: 'v1', namespaced: true };
const roundMs = 30_000;
const packed = await packPage({ rows: [{ object: { metadata: { namespace: 'shop', name: 'a' } } }] });

/** A keeper of a member that is at version 10, and whose watch says what the test tells it to. */
async function keep(list = [...pageEvents(packed, 1, '10')], hasTunnel = true) {
  const [clock, watch] = [new ManualClock(), new EventEmitter()];
  const member = {
    name: 'a',
    version: '10' as string | undefined,
    knownCatalogue: { resources: [widgets], failedGroups: [] },
    async *list({ fieldSelector }) {
      if (!member.version) throw new Error('no answer');
      yield* fieldSelector?.includes('no-such-name')
        ? [{ type: 'page', items: 0, resourceVersion: member.version }]
        : list;
    },
    async *watch(_, signal) {
      for await (const [event] of on(watch, 'event', { signal })) yield event;
    },
  };
  const cluster = {
    name: 'a',
    object: { metadata: {} },
    status: {},
    links: { hasTunnel },
    changes: new Notifier(),
    timers: { watchRoundMs: roundMs },
  };
  const runtime = { clock, log: pino({ enabled: false }), signal: new AbortController().signal };
  const shelf = new ListCache(1e6);
  const keeper = new CacheSync(
    { resource: 'widgets' },
    { cluster, member, shelf, pacer: new RateLimiter(), key: 'a' },
    runtime,
  );
  onTestFinished(() => keeper[Symbol.dispose]());
  await clock.advance(0);
  async function advancesAsOf(type: 'changes' | 'synced', resourceVersion: string) {
    keeper.list!.asOf = { wallMs: 0, monotonicMs: 0 };
    watch.emit('event', { type, resourceVersion, bytes: packed });
    await clock.advance(0);
    return keeper.list!.asOf.wallMs > 0;
  }
  return { keeper, member, cluster, runtime, clock, shelf, advancesAsOf };
}

test('changes that piled up during the list do not make it look newer', async () => {
  const { advancesAsOf } = await keep();
  expect(await advancesAsOf('changes', '11')).toBe(false);
  expect(await advancesAsOf('synced', '11')).toBe(true);
  expect(await advancesAsOf('changes', '12')).toBe(true);
});

test.for([
  ['falls behind', '900'],
  ['cannot be compared with its member', undefined],
])('a watch that %s stops advancing asOf until it has caught up', async ([, version]) => {
  const { member, clock, advancesAsOf } = await keep();
  await advancesAsOf('synced', '10');
  member.version = version;
  await clock.advance(roundMs);
  await advancesAsOf('changes', '11');
  expect(await advancesAsOf('changes', '12')).toBe(false);
  member.version = '900';
  await clock.advance(roundMs);
  expect(await advancesAsOf('changes', '13')).toBe(false);
  expect(await advancesAsOf('changes', '901')).toBe(true);
});

test('a cluster that has just moved is listed only once its tunnel is back', async () => {
  const { keeper, cluster, clock } = await keep(undefined, false);
  await clock.advance(5000);
  expect(keeper.list).toBeUndefined();
  cluster.links.hasTunnel = true;
  cluster.changes.notify();
  await clock.advance(0);
  expect(keeper.list).toBeDefined();
});

test('a list counts against the cache while it is fetched, and no longer once it has failed', async () => {
  const source = new PassThrough({ objectMode: true });
  for (const event of [...pageEvents(packed, 1, '10'), ...pageEvents(packed, 1, '10')]) source.write(event);
  const { keeper, shelf, clock } = await keep(source);
  expect(keeper.list).toBeUndefined();
  expect(shelf.bytes).toBeGreaterThan(0);
  source.destroy(new Error('cut'));
  await clock.advance(0);
  expect(shelf.bytes).toBe(0);
});

test('a list that ends in the middle of a page is not remembered', async () => {
  const { keeper } = await keep([...pageEvents(packed, 1, '10'), { type: 'chunk', bytes: packed }]);
  expect([keeper.list, keeper.fault?.code]).toEqual([undefined, 'ProtocolError']);
});

test('a resource is remembered under two selectors, and either answers', async () => {
  const { cluster, member, runtime, clock } = await keep();
  const remembered = ['b', 'a'].map((name) => ({
    resource: 'widgets',
    fieldSelector: `metadata.name=${name}`,
  }));
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const fleet = { remembered, shelf: new ListCache(1e6), changes: new Notifier() };
  const memory = new ClusterCache(cluster, fleet, { clock, signal: stop.signal });
  memory.follow(member, new RateLimiter(), { ...runtime, signal: stop.signal });
  await clock.advance(0);
  const recall = (fieldSelector: string) => memory.recall({ resource: widgets, fieldSelector }).next();
  for (const { fieldSelector } of remembered)
    expect((await recall(fieldSelector)).value).toMatchObject({ type: 'recalled' });
  await expect(recall('')).rejects.toThrow('only some widgets.example.com are remembered');
});

test("a remembered name comes to mean another group's resource", () => {
  const list = new CachedList(widgets, undefined, { wallMs: 0, monotonicMs: 0 });
  const request = {
    resource: { ...widgets, group: 'other.io' },
    table: false,
    detail: 'object',
    timeoutMs: 1,
  };
  expect(() => list.select(request, 0)).toThrow('has not listed widgets.other.io');
});

test('under --cached, a member that did not serve the resource is missing, and says so', async () => {
  const member = { name: 'a', knownCatalogue: { resources: [], failedGroups: [] }, memory: {} };
  const events = readFleet({
    members: [{ member, exact: false }],
    query: { targets: [{ resource: 'widgets', names: [] }], timeoutMs: 1, cached: true, maxStaleMs: 1 },
    authorizer: { allows: async () => true },
    clock: new ManualClock(),
    signal: new AbortController().signal,
  });
  expect((await collectAnswer(events)).clusters[0]!.coverage).toMatchObject({
    state: 'missing',
    reason: 'NotRemembered',
    message: expect.stringContaining('did not serve widgets'),
  });
});

test.each([
  [true, 'the hub does not remember widgets.example.com'],
  [false, 'the replica that answers has no copy of its widgets.example.com'],
])('with no list, a replica whose ownership is %s says: %s', async (isOwned, message) => {
  const { cluster, runtime } = await keep();
  const fleet = { remembered: [], shelf: new ListCache(1e6), changes: new Notifier() };
  const memory = new ClusterCache({ ...cluster, isOwned }, fleet, runtime);
  await expect(memory.recall({ resource: widgets }).next()).rejects.toThrow(message);
});
