import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { hubSignMs, memberSignMs, pauseMs } from '../../../../../plugin/client/hub/any-replica.ts';
import { askHub, type ControlPlane } from '../../../../../plugin/client/hub/control-plane.ts';
import { listFleet, watchHub } from '../../../../../plugin/client/hub/streams.ts';
import { HubTransport } from '../../../../../plugin/client/hub/transport.ts';
import { clusterProxyPath, earlyHeadHeader, pluginPath } from '../../../../../shared/api/endpoints.ts';
import { encodeRecord, recordsMediaType } from '../../../../../shared/base/byte-streams.ts';
import { ApiClient } from '../../../../../shared/kube/client.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { query } from '../../../support/watch-events.ts';

type Replica = (response: ServerResponse) => unknown;

const status = (code: number, reason: string) =>
  JSON.stringify({ kind: 'Status', code, reason, message: reason });
const failing =
  (code: number, reason: string): Replica =>
  (response) =>
    response.writeHead(code).end(status(code, reason));
const refused: Replica = (response) => response.writeHead(503).end('error trying to reach service');
const swallowed: Replica = () => {};
const reset: Replica = (response) => response.destroy();
const healthy: Replica = (response) => response.end('{"from":"healthy"}');
const records = (response: ServerResponse, ...events: object[]) =>
  response.setHeader('content-type', recordsMediaType).write(Buffer.concat(events.map(encodeRecord)));
const done = (name: string) => ({ type: 'done', coverage: { name, state: 'fresh', items: 0 }, gaps: {} });
const wholeList: Replica = (response) =>
  records(response, done('a'), done('b'), { type: 'end', clusters: 2, hidden: 0 });

const clusters = { path: `${pluginPath}/clusters` };
const pod = { path: `${clusterProxyPath('a')}/api/v1/namespaces/default/pods/web` };

/** A control plane that gives each request to the next of these replicas, and all later ones to the last. */
async function behindAggregator(...replicas: Replica[]) {
  const responses: ServerResponse[] = [];
  const server = createServer((_, response) =>
    (replicas[responses.push(response) - 1] ?? replicas.at(-1)!)(response),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const client = new ApiClient({ server: url, credentials: async () => ({ headers: {} }) });
  onTestFinished(async () => {
    await client.close();
    server.close().closeAllConnections();
  });
  const plane = { client, context: 'test', timeoutMs: 15_000 } as ControlPlane;
  const clock = new ManualClock();
  const arrived = (count: number) => vi.waitFor(() => expect(responses).toHaveLength(count), { interval: 2 });
  return { plane, clock, hub: new HubTransport(plane, clock), responses, arrived };
}

test('a refused address and a dead connection cost a read no waiting', async () => {
  const { hub } = await behindAggregator(refused, reset, refused, failing(503, 'Unavailable'), healthy);
  expect(await hub.json(clusters)).toEqual({ from: 'healthy' });
});

test.each([
  ['the hub', clusters, hubSignMs],
  ['a member', pod, memberSignMs],
])('a read of %s that is swallowed is asked again, and then let go', async (_, request, waitMs) => {
  const { hub, clock, responses, arrived } = await behindAggregator(swallowed, healthy);
  const answer = hub.json(request);
  await arrived(1);
  await clock.advance(waitMs + 1);
  expect(await answer).toEqual({ from: 'healthy' });
  await vi.waitFor(() => expect(responses[0]!.destroyed).toBe(true));
  expect(clock.pending).toBe(0);
});

test.each([
  ['are as slow', swallowed],
  ['meet a limit', failing(429, 'Throttled')],
])('a slow read is not cut when the further attempts %s', async (_, further) => {
  const { hub, clock, responses, arrived } = await behindAggregator(swallowed, further);
  const answer = hub.json(clusters);
  await arrived(1);
  await clock.advance(hubSignMs + 1);
  await arrived(2);
  await clock.advance(13_000);
  responses[0]!.end('{"from":"slow"}');
  expect(await answer).toEqual({ from: 'slow' });
});

test('a hub whose every replica refuses is called down with no waiting', async () => {
  const { plane } = await behindAggregator(refused);
  await expect(askHub(plane, '/clusters')).rejects.toMatchObject({ code: 'HubDown' });
});

test('a hub that swallows everything times out when one request would, after a few attempts', async () => {
  const { hub, clock, responses } = await behindAggregator(swallowed);
  const failure = hub.json(clusters).catch((error: unknown) => error);
  await clock.advance(15_001);
  expect(await failure).toMatchObject({ code: 'Timeout', message: expect.stringContaining('in 15s') });
  expect(responses.length).toBeLessThan(10);
  expect(clock.pending).toBe(0);
});

test.each([
  ['a write that is refused', { ...pod, method: 'PATCH' }, refused],
  ['a write that is cut', { ...pod, method: 'POST' }, reset],
  ['a read of a cluster that is down', pod, failing(503, 'Offline')],
  ['a read that is forbidden', clusters, failing(403, 'Forbidden')],
] as const)('%s is sent once', async (_, request, replica) => {
  const { hub, responses } = await behindAggregator(replica, healthy);
  await expect(hub.json(request)).rejects.toHaveProperty('name', 'FedError');
  expect(responses).toHaveLength(1);
});

test('a failure that follows an early head is no answer', async () => {
  const { hub } = await behindAggregator((response) =>
    response.setHeader(earlyHeadHeader, 'true').end(`  ${status(403, 'Forbidden')}`),
  );
  await expect(hub.json(clusters)).rejects.toMatchObject({ code: 'Forbidden' });
});

test('a log opens past a dead replica, and is not asked for again once it has begun', async () => {
  const { hub, clock, responses } = await behindAggregator(refused, (response) => response.write('one\n'));
  const { body } = await hub.request(pod);
  await clock.advance(60_000);
  responses[1]!.end('two\n');
  expect(await text(body)).toBe('one\ntwo\n');
  expect(responses).toHaveLength(2);
});

test.each(['crashes', 'falls silent'])('a replica %s in the middle of a list', async (fault) => {
  const { plane, clock, responses } = await behindAggregator(
    (response) => records(response, done('a'), { type: 'waiting', clusters: ['b'] }),
    wholeList,
  );
  const onWaiting = () => void (fault === 'crashes' ? responses[0]!.destroy() : clock.advance(pauseMs + 1));
  const answer = await listFleet(plane, { query, selection: {} }, onWaiting, clock);
  expect(answer.clusters.map(({ coverage }) => coverage.name)).toEqual(['a', 'b']);
});

test('a watch opens past dead replicas, and shows the events of one stream', async () => {
  const { plane, clock, arrived } = await behindAggregator(refused, swallowed, (response) =>
    records(response, { type: 'selected' }, { type: 'alive' }),
  );
  const events = watchHub(plane, { query, selection: {} }, () => ({ clusters: [], resources: [] }), clock);
  const first = events.next();
  await arrived(2);
  await clock.advance(hubSignMs + 1);
  expect([(await first).value, (await events.next()).value]).toEqual([
    { type: 'selected' },
    { type: 'alive' },
  ]);
  await events.return(undefined);
});
