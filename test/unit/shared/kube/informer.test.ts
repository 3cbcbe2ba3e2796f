import { PassThrough } from 'node:stream';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { startInformer } from '../../../../shared/kube/informer.ts';
import { builtIn } from '../../../../shared/kube/objects.ts';
import { ResourceClient } from '../../../../shared/kube/resource-client.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const longestRetryMs = 1500;
const pod = (name: string, resourceVersion = '1') => ({ metadata: { name, resourceVersion } });

/** An informer on a server that lists `pods` two to a page, and fails the pages at the offsets in `failsAt`. */
async function start(pods: object[], { failsAt = [], stopsOnFailure = false, throttles = 0 } = {}) {
  const server = { pods, failsAt, lists: 0, watches: [] };
  const transport = {
    async json({ query }) {
      const offset = Number(query.continue ?? 0);
      if (offset === 0) server.lists++;
      if (server.failsAt.includes(offset)) throw new FedError('Expired', 'the list is too old');
      const end = query.limit ? offset + 2 : Infinity;
      const metadata = { resourceVersion: '5', continue: end < server.pods.length ? `${end}` : '' };
      return { metadata, items: server.pods.slice(offset, end) };
    },
    async request({ query, signal }) {
      if (throttles-- > 0) throw new FedError('Throttled', 'storage is (re)initializing');
      const body = new PassThrough();
      signal.addEventListener('abort', () => body.destroy(signal.reason));
      const send = (type: string, object: object) => body.write(`${JSON.stringify({ type, object })}\n`);
      server.watches.push({ from: query.resourceVersion, signal, send, end: () => body.end() });
      return { status: 200, body };
    },
  };
  const clock = new ManualClock();
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const seen: string[] = [];
  const handlers = {
    changed: ({ metadata }) => seen.push(`${metadata.name}@${metadata.resourceVersion}`),
    deleted: ({ metadata }) => seen.push(`-${metadata.name}`),
    failed: (error) => stopsOnFailure && stop.abort(error),
  };
  const warnings: string[] = [];
  const log = pino({ level: 'warn' }, { write: (line) => warnings.push(JSON.parse(line).msg) });
  const runtime = { clock, log, signal: stop.signal };
  const started = startInformer(new ResourceClient(transport, builtIn.pods), handlers, runtime).catch(
    (error) => error,
  );
  await clock.advance(0);
  return { warnings, server, clock, seen, started };
}

test('it reads every page, and resumes a watch that ends on time without another list', async () => {
  const { server, clock, seen, started } = await start([pod('a'), pod('b'), pod('c')]);
  expect((await started).get('c')).toMatchObject(pod('c'));
  server.watches[0].send('MODIFIED', pod('a', '6'));
  server.watches[0].send('DELETED', pod('b', '7'));
  server.watches[0].send('BOOKMARK', { metadata: { resourceVersion: '9' } });
  server.watches[0].end();
  await clock.advance(100);
  expect(seen).toEqual(['a@1', 'b@1', 'c@1', 'a@6', '-b']);
  expect([server.lists, server.watches.map(({ from }) => from)]).toEqual([1, ['5', '9']]);
});

test('a watch that reports an error and stays open is dropped, and the list is read again', async () => {
  const { server, clock, seen } = await start([pod('a')]);
  server.pods = [pod('a', '2')];
  server.watches[0].send('ERROR', { kind: 'Status', code: 504 });
  await clock.advance(longestRetryMs);
  expect(server.watches[0].signal.aborted).toBe(true);
  expect(seen).toEqual(['a@1', 'a@2']);
});

test('after a silent watch, it reports what changed meanwhile and nothing else', async () => {
  const { server, clock, seen } = await start([pod('a'), pod('b')]);
  server.pods = [pod('b'), pod('c')];
  await clock.advance(34_999);
  expect(server.lists).toBe(1);
  await clock.advance(1 + longestRetryMs);
  expect(seen).toEqual(['a@1', 'b@1', '-a', 'c@1']);
});

test('a list that fails after its first page deletes nothing, and is tried until it is whole', async () => {
  const { server, clock, seen } = await start([pod('a'), pod('b'), pod('c')]);
  [server.pods, server.failsAt] = [[pod('a', '2'), pod('b'), pod('c')], [2]];
  server.watches[0].send('ERROR', { kind: 'Status', code: 410 });
  await clock.advance(15_000);
  expect(seen).toEqual(['a@1', 'b@1', 'c@1']);
  expect(server.lists).toBeLessThan(25);
  server.failsAt = [];
  await clock.advance(longestRetryMs);
  expect(seen.slice(3)).toEqual(['a@2']);
});

test('a caller that stops it at a failure gets the error, and no further request is made', async () => {
  const { server, clock, started } = await start([], { failsAt: [0], stopsOnFailure: true });
  expect(await started).toMatchObject({ code: 'Expired' });
  await clock.advance(60_000);
  expect([server.lists, clock.pending]).toEqual([1, 0]);
});

test('after a restore, it reports an object whose version repeats with other content, and only once', async () => {
  const { server, clock, seen, started } = await start([pod('a'), pod('b')]);
  server.pods = [{ ...pod('a'), spec: { nodeName: 'restored' } }, pod('b')];
  for (const lists of [2, 3]) {
    server.watches.at(-1).send('ERROR', { kind: 'Status', code: 410 });
    await clock.advance(longestRetryMs);
    expect([server.lists, seen]).toEqual([lists, ['a@1', 'b@1', 'a@1']]);
  }
  expect((await started).get('a')).toMatchObject({ ...pod('a'), spec: { nodeName: 'restored' } });
  expect(server.watches.map(({ from }) => from)).toEqual(['5', '5', '5']);
});

test('a version is reached by the watch if that brings it soon, and otherwise by one list, however old', async () => {
  const { server, clock, started } = await start([pod('a')]);
  const informer = await started;
  const reached = [];
  for (const version of ['5', '6', '900']) void informer.reach(version).then(() => reached.push(version));
  server.watches[0].send('MODIFIED', pod('a', '6'));
  await clock.advance(999);
  expect([reached, server.lists]).toEqual([['5', '6'], 1]);
  await clock.advance(10_000);
  expect([reached, server.lists]).toEqual([['5', '6', '900'], 2]);
});

test.each([
  [1, []],
  [2, [expect.stringContaining('fails: storage is (re)initializing')]],
])('a server that asks it %i times to come back is logged only for a repeat', async (throttles, logged) => {
  const { server, clock, warnings } = await start([pod('a')], { throttles });
  await clock.advance(throttles * longestRetryMs);
  expect(server.watches).toHaveLength(1);
  expect(warnings).toEqual(logged);
});
