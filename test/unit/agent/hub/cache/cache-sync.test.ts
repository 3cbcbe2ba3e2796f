import { EventEmitter, on, once } from 'node:events';
import { PassThrough } from 'node:stream';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { CacheSync } from '../../../../../agent/hub/cache/cache-sync.ts';
import { CachedList } from '../../../../../agent/hub/cache/cached-list.ts';
import { ClusterLog } from '../../../../../agent/hub/cache/history/index.ts';
import { ListCache } from '../../../../../agent/hub/cache/list-cache.ts';
import { StoredLists } from '../../../../../agent/hub/cache/stored-lists.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { RateLimiter } from '../../../../../shared/base/limiters.ts';
import { Notifier } from '../../../../../shared/base/runtime.ts';
import { collectAnswer } from '../../../../../shared/fleet/answer.ts';
import { readFleet } from '../../../../../shared/fleet/read-fleet.ts';
import { packPage, pageEvents } from '../../../../../shared/member/page.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createTestStore } from '../../../support/memory-bucket.ts';

const names = { plural: 'widgets', singular: 'widget', kind: 'Widget', shortNames: [], categories: [] };
const widgets = { ...names, group: 'example.com', version: 'v1', namespaced: true };
const roundMs = 30_000;
const packed = await packPage({ rows: [{ object: { metadata: { namespace: 'shop', name: 'a' } } }] });

/** A sync of a member that is at version 10, and whose watch says what the test tells it to. */
async function startSync(list = [...pageEvents(packed, 1, '10')], hasTunnel = true) {
  const [clock, watch] = [new ManualClock(), new EventEmitter()];
  const member = {
    name: 'a',
    version: '10' as string | undefined,
    knownCatalogue: { resources: [widgets], failedGroups: [] },
    catalogue: async () => member.knownCatalogue,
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
  const lists = new ListCache(1e6);
  const limiter = new RateLimiter();
  const loop = { recentMs: 0 };
  const log = new ClusterLog(createTestStore(undefined, runtime), 'a', runtime);
  const recorder = log.record();
  const sync = new CacheSync(
    { resource: 'widgets' },
    {
      entry: { health: cluster, member, catalogue: { isRead: true } },
      name: 'widgets',
      lists,
      limiter,
      loop,
      stored: new StoredLists({ id: 'a', cluster, log, lists }, runtime),
      recorder,
      loaded: Promise.resolve(),
      onNews() {},
    },
    runtime,
  );
  onTestFinished(() => sync[Symbol.dispose]());
  await clock.advance(0);
  async function advancesAsOf(type: 'changes' | 'synced', resourceVersion: string) {
    sync.list!.asOf = { wallMs: 0, monotonicMs: 0 };
    watch.emit('event', { type, resourceVersion, bytes: packed });
    await clock.advance(0);
    return sync.list!.asOf.wallMs > 0;
  }
  return { sync, member, cluster, runtime, clock, lists, limiter, loop, recorder, advancesAsOf, watch };
}

test('changes that piled up during the list do not make it look newer', async () => {
  const { advancesAsOf } = await startSync();
  expect(await advancesAsOf('changes', '11')).toBe(false);
  expect(await advancesAsOf('synced', '11')).toBe(true);
  expect(await advancesAsOf('changes', '12')).toBe(true);
});

test('a list that was slow to begin does not pass for the state at the time of asking', async () => {
  const answers = new EventEmitter();
  async function* slowList() {
    await once(answers, 'ready');
    yield* pageEvents(packed, 1, '10');
  }
  const { sync, clock } = await startSync(slowList());
  await clock.advance(5000);
  answers.emit('ready');
  await clock.advance(0);
  expect(sync.list!.asOf.monotonicMs).toBe(5000);
});

test('changes give way to a save that has fallen behind, but do not stop for one that hangs', async () => {
  const { sync, clock, recorder, advancesAsOf } = await startSync();
  Object.defineProperty(recorder, 'overdueSave', { value: new Promise(() => {}) });
  for (const version of ['11', '12']) await advancesAsOf('changes', version);
  expect(sync.list!.resourceVersion).toBe('11');
  await clock.advance(250);
  expect(sync.list!.resourceVersion).toBe('12');
});

test('what has waited through a long pause of the hub is a backlog, and confirms nothing', async () => {
  const { loop, advancesAsOf } = await startSync();
  await advancesAsOf('synced', '10');
  loop.recentMs = 120_000;
  expect([await advancesAsOf('changes', '11'), await advancesAsOf('synced', '11')]).toEqual([false, false]);
  loop.recentMs = 4000;
  expect([await advancesAsOf('changes', '12'), await advancesAsOf('synced', '12')]).toEqual([false, true]);
});

test('after its watch expires, a list waits for its turn, and does not pass for fresh meanwhile', async () => {
  const { sync, clock, runtime, limiter, watch } = await startSync();
  await clock.advance(1000);
  const { list } = sync;
  for (let count = 0; count < 8; count++) void limiter.acquire(clock, runtime.signal);
  watch.emit('error', new FedError('Expired', 'too old'));
  await clock.advance(900);
  expect(sync.list).toBe(list);
  expect(sync.fault?.message).toBe('the hub is listing them again');
  await clock.advance(200);
  expect(sync.list).not.toBe(list);
  expect(sync.fault).toBeUndefined();
});

test.for([
  ['falls behind', '900'],
  ['cannot be compared with its member', undefined],
])('a watch that %s stops advancing asOf until it has caught up', async ([, version]) => {
  const { member, clock, advancesAsOf } = await startSync();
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
  const { sync, cluster, clock } = await startSync(undefined, false);
  await clock.advance(5000);
  expect(sync.list).toBeUndefined();
  cluster.links.hasTunnel = true;
  cluster.changes.notify();
  await clock.advance(0);
  expect(sync.list).toBeDefined();
});

test('a list counts against the cache while it is fetched, and no longer once it has failed', async () => {
  const source = new PassThrough({ objectMode: true });
  for (const event of [...pageEvents(packed, 1, '10'), ...pageEvents(packed, 1, '10')]) source.write(event);
  const { sync, lists, clock } = await startSync(source);
  expect(sync.list).toBeUndefined();
  expect(lists.bytes).toBeGreaterThan(0);
  source.destroy(new Error('cut'));
  await clock.advance(0);
  expect(lists.bytes).toBe(0);
});

test('a list that ends in the middle of a page is not remembered', async () => {
  const { sync } = await startSync([...pageEvents(packed, 1, '10'), { type: 'chunk', bytes: packed }]);
  expect([sync.list, sync.fault?.code]).toEqual([undefined, 'ProtocolError']);
});

/** Fails the watch, and each new one until the sync gives the list up. */
async function failForGood({ sync, clock, watch }: Awaited<ReturnType<typeof startSync>>, error: FedError) {
  for (;;) {
    if (watch.listenerCount('error') > 0) watch.emit('error', error);
    await clock.advance(0);
    if (!sync.list) return;
    await clock.advance(1000);
  }
}

test.for([
  ['Forbidden', 300_000],
  ['NotFound', 1000],
] as const)('after %s the list is dropped, and listed again in %i ms', async ([code, ms]) => {
  const started = await startSync();
  const { sync, clock } = started;
  await failForGood(started, new FedError(code, 'no'));
  await clock.advance(ms - 1);
  expect([sync.list, sync.fault?.code]).toEqual([undefined, code]);
  await clock.advance(1);
  expect([sync.list?.resourceVersion, sync.fault]).toEqual(['10', undefined]);
});

test('the list stays through an outage, and its watch resumes when the cluster is back', async () => {
  const { sync, cluster, clock, watch, advancesAsOf } = await startSync();
  const { list } = sync;
  cluster.outage = new FedError('TunnelDown', 'no');
  watch.emit('error', cluster.outage);
  await clock.advance(3_600_000);
  expect([sync.fault?.code, watch.listenerCount('event')]).toEqual(['TunnelDown', 0]);
  cluster.outage = undefined;
  cluster.changes.notify();
  await clock.advance(0);
  expect(await advancesAsOf('synced', '11')).toBe(true);
  expect(sync.list).toBe(list);
  expect(sync.fault).toBeUndefined();
});

test('refusals in the past do not lengthen the wait after a failure that may pass', async () => {
  const started = await startSync();
  const { sync, clock, watch } = started;
  for (let refusals = 0; refusals < 8; refusals++) {
    await failForGood(started, new FedError('Forbidden', 'no'));
    await clock.advance(300_000);
  }
  watch.emit('error', new FedError('APIError', 'no'));
  await clock.advance(0);
  expect([sync.fault?.code, watch.listenerCount('event')]).toEqual(['APIError', 0]);
  await clock.advance(500);
  expect(watch.listenerCount('event')).toBe(1);
});

test('a list that is evicted says why, and is no longer watched', async () => {
  const { sync, lists, clock, watch } = await startSync();
  lists.resize(1);
  await clock.advance(0);
  expect(sync.fault?.message).toContain('--cache-size');
  expect([sync.list, watch.listenerCount('event')]).toEqual([undefined, 0]);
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
  const member = {
    name: 'a',
    knownCatalogue: { resources: [], failedGroups: [] },
    cache: { listCached() {} },
  };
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
