import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { coreCatalogue } from '../../../../../plugin/client/direct/member.ts';
import { watchHub } from '../../../../../plugin/client/hub/watch.ts';
import { FeedStore } from '../../../../../plugin/commands/watch/feed-store.ts';
import { FleetView } from '../../../../../plugin/commands/watch/fleet-view.ts';
import { choosePrinter } from '../../../../../plugin/commands/watch/printer.ts';
import { sleep } from '../../../../../shared/base/clock.ts';
import { Notifier } from '../../../../../shared/base/notifier.ts';
import { encodeRecord, recordsMediaType } from '../../../../../shared/base/records.ts';
import { pluginEncoder } from '../../../../../shared/fleet/watch-encoder.ts';
import { watchFleet } from '../../../../../shared/fleet/watch-fleet.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const resource = coreCatalogue.resources[0]!;
const query = {
  targets: [{ resource: 'pods', names: [] }],
  table: false,
  detail: 'metadata' as const,
  timeoutMs: 1000,
};
const row = (uid: string, version: number) => ({
  object: { metadata: { name: uid, uid, resourceVersion: `${version}` } },
});
const pack = (rows: object[]) => gzipSync(JSON.stringify({ rows }));
const listOf = (rows: object[]) =>
  [
    { type: 'listing' },
    { type: 'chunk', bytes: pack(rows) },
    { type: 'page', items: rows.length },
    { type: 'listed', resourceVersion: '9' },
  ] as const;

test('a new list gives exactly the differences from the old one', () => {
  const state = fc.dictionary(fc.constantFrom(...'abcdef'.split('')), fc.nat(2));
  fc.assert(
    fc.property(state, state, (before, after) => {
      const feed = new FeedStore();
      const list = (objects: Record<string, number>) =>
        listOf(Object.entries(objects).map(([uid, version]) => row(uid, version)))
          .flatMap((event) => [...feed.take(event)].flatMap(({ rows }) => rows))
          .map(({ change, object }) => `${change} ${object.metadata.uid}`);
      list(before);
      const expected = 'abcdef'
        .split('')
        .filter((uid) => before[uid] !== after[uid])
        .map((uid) => `${uid in before ? (uid in after ? 'MODIFIED' : 'DELETED') : 'ADDED'} ${uid}`);
      expect(list(after).sort()).toEqual(expected.sort());
    }),
  );
});

function viewOfOneCluster() {
  const view = new FleetView();
  const tell = (...events: object[]) =>
    events
      .flatMap((event) => [...view.take({ cluster: 'a', feed: 'pods', ...event } as never)])
      .map((update) =>
        update.type === 'rows'
          ? update.page.rows[0]!.change
          : update.type === 'status' && update.status.state,
      );
  const feeds = { type: 'feeds', feeds: [{ key: 'pods', resource }], unserved: [], failedGroups: [] };
  tell({ type: 'selected', clusters: [{ name: 'a', id: '1' }], hidden: 0 }, feeds, ...listOf([row('x', 1)]));
  return { tell, feeds, versions: () => view.position().clusters[0]!.versions };
}

test('half a list deletes nothing, and is not resumed from', () => {
  const { tell, versions } = viewOfOneCluster();
  expect(versions()).toEqual([['pods', '9']]);
  const lost = { type: 'lost', fault: { reason: 'Offline', message: '' }, canResume: false };
  expect(tell(...listOf([]).slice(0, 3), lost)).toEqual(['stale']);
  expect(versions()).toEqual([]);
});

test('after an unreadable page a cluster is stale until a new list', () => {
  const { tell } = viewOfOneCluster();
  const broken = { type: 'changes', bytes: Buffer.from('no'), resourceVersion: '10' };
  expect(tell(broken, { type: 'synced', resourceVersion: '11' })).toEqual(['stale']);
  expect(tell(...listOf([row('x', 2)]))).toEqual(['MODIFIED', 'fresh']);
});

test('a resource that leaves the catalogue is deleted only if discovery worked', () => {
  const { tell, feeds } = viewOfOneCluster();
  expect(tell({ ...feeds, feeds: [], failedGroups: [''] })).toEqual(['stale']);
  expect(tell({ ...feeds, feeds: [] })).toEqual(['DELETED', 'fresh']);
});

function watchMember(clock: ManualClock, watch: (request, signal) => AsyncIterable<object>) {
  const member = { name: 'a', knownCatalogue: coreCatalogue, watch } as never;
  return watchFleet({
    members: () => [{ member, id: '1', exact: false, clock }],
    resume: { clusters: [{ name: 'a', id: '1', versions: [['pods', '9']] }], resources: [] },
    membership: new Notifier(),
    authorizer: { allows: async (_, { verb }) => verb === 'watch', refusal: () => 'no' },
    query,
    encoder: pluginEncoder(clock, 120_000),
  });
}

test('a quiet stream never idles for 30 s, and ends cleanly at its term', async () => {
  const clock = new ManualClock();
  const events = watchMember(clock, async function* ({ resourceVersion }, signal) {
    yield { type: 'synced', resourceVersion };
    await sleep(clock, Infinity, signal);
  });
  const seen: { type: string; at: number }[] = [];
  void (async () => {
    for await (const { type } of events) seen.push({ type, at: clock.now() });
  })();
  await clock.advance(200_000);
  expect(Math.max(...seen.map(({ at }, index) => at - (seen[index - 1]?.at ?? 0)))).toBeLessThan(30_000);
  expect([seen[2]!.type, seen.at(-1), clock.pending]).toEqual(['synced', { type: 'end', at: 120_000 }, 0]);
});

test('a reader that stops holds the member back', async () => {
  const clock = new ManualClock();
  let sent = 0;
  const events = watchMember(clock, async function* () {
    while (sent < 1000) yield { type: 'changes', resourceVersion: `${++sent}`, bytes: Buffer.alloc(1) };
  });
  await events.next();
  await clock.advance(60_000);
  expect(sent).toBeGreaterThan(0);
  expect(sent).toBeLessThan(40);
  await events.return(undefined);
});

test('a stream that the hub ends is resumed unnoticed, and one that is cut is not', async () => {
  const clock = new ManualClock();
  const selected = { type: 'selected' };
  const streams = [[selected, { type: 'end' }], [selected], [selected]];
  async function* body() {
    yield* streams.shift()!.map(encodeRecord);
  }
  const client = {
    connection: { server: new URL('https://localhost'), credentials: async () => ({}) },
    request: async () => ({ status: 200, headers: { 'content-type': recordsMediaType }, body: body() }),
    dropConnections() {},
  };
  const seen: string[] = [];
  void (async () => {
    const position = () => ({ clusters: [], resources: [] });
    for await (const { type } of watchHub(
      { client, timeoutMs: 1000 } as never,
      { query, selection: {} },
      position,
      clock,
    ))
      if (seen.push(type) === 4) break;
  })();
  await clock.advance(5000);
  expect(seen).toEqual(['selected', 'selected', 'blind', 'selected']);
});

const printerFor = (flags: object) => choosePrinter({ timeout: '10s', ...flags } as never, false);
const added = (name: string) => {
  const rows = [{ ...row(name, 1), cells: [name, 'Running'], change: 'ADDED' as const }];
  const columns = ['Name', 'Status'].map((header) => ({ name: header, type: 'string' }));
  return { type: 'rows' as const, cluster: 'a', resource, page: { columns, rows } };
};

test('a table keeps its widths, and leaves room for clusters that have yet to answer', () => {
  const printer = printerFor({});
  printer.expect!(['a', 'far-away-1']);
  expect(printer.rows(added('a-long-name'), undefined) + printer.rows(added('b'), undefined)).toBe(
    'CLUSTER      NAME          STATUS\na            a-long-name   Running\na            b             Running\n',
  );
});

test('each format prints an event as inert text', () => {
  const name = 'x\u009b\n- y\n';
  const print = (output: string) => printerFor({ output }).rows(added(name), 'T');
  const event = { type: 'ADDED', cluster: 'a', time: 'T', object: { metadata: { name } } };
  expect(print('json')).toMatch(/^[ -~]+\n$/);
  expect(JSON.parse(print('json'))).toMatchObject(event);
  expect(parseAllDocuments(print('yaml').repeat(2)).map((document) => document.toJS())).toMatchObject([
    event,
    event,
  ]);
  expect(print('name')).toBe('T\ta\tpod/x\\u009b...\n');
  expect(print('jsonpath={.metadata.resourceVersion}')).toBe('T\t1\n');
});

test('a flag that needs a whole answer is refused', () => {
  expect(() => printerFor({ sortBy: '.metadata.name' })).toThrow('--sort-by does not go with a watch');
});

test('after a restore, an object with its old UID and version is modified if more than its ages differ', () => {
  const feed = new FeedStore();
  const list = (status: string, age: string, data: string) =>
    listOf([{ cells: [status, `3 (${age} ago)`, age], object: { ...row('a', 7).object, data } }])
      .flatMap((event) => [...feed.take(event)].flatMap(({ rows }) => rows))
      .map(({ change }) => change);
  expect(list('Running', '59s', 'x')).toEqual(['ADDED']);
  expect(list('Running', '2m1s', 'x')).toEqual([]);
  expect(list('Pending', '2m1s', 'x')).toEqual(['MODIFIED']);
  expect(list('Pending', '2m1s', 'y')).toEqual(['MODIFIED']);
});
