import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { headStart, maxAttempts } from '../../../../../agent/member/connection/attempts.ts';
import { HubClient, hubRefusal } from '../../../../../agent/member/connection/hub-client.ts';
import { hubTimeHeader } from '../../../../../shared/tunnel/messages.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

test.each([
  ['the hub answers, and one connection serves', { [hubTimeHeader]: 1 }, 1],
  ['something else answers, and each try looks the name up again', {}, 3 * maxAttempts],
])('%s', async (_, headers, expected) => {
  let connections = 0;
  const server = createServer((_request, response) => response.writeHead(200, headers).end('{}'));
  await once(server.on('connection', () => connections++).listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  using hub = new HubClient({
    route: () => ({ hubUrl: new URL(`http://127.0.0.1:${server.address().port}`) }),
    identity: { authorization: async () => 'Bearer token', observeHubTime() {} },
    deadlines: new ManualClock(),
  });
  for (let tries = 0; tries < 3; tries++) {
    await Promise.allSettled([hub.post('/heartbeat', () => ({}), 1000)]);
    // The pool takes a connection back a turn later.
    await setImmediate();
  }
  expect(connections).toBe(expected);
});

test('a connection is swallowed: the heartbeat is sent on a new one, and the silent one is closed', async () => {
  const clock = new ManualClock();
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  using hub = new HubClient({
    route: () => ({ hubUrl: new URL(`http://127.0.0.1:${server.address().port}`) }),
    identity: { authorization: async () => 'Bearer token', observeHubTime() {} },
    deadlines: clock,
  });
  const reply = hub.post('/heartbeat', () => ({}), 16_000);
  const [{ socket: silent }] = await once(server, 'request');
  const [closed, second] = [new Promise((resolve) => silent.once('close', resolve)), once(server, 'request')];
  await clock.advance(headStart.minMs);
  (await second)[1].writeHead(200, { [hubTimeHeader]: 1 }).end('{"testEveryMs":1}');
  expect(await reply).toEqual({ testEveryMs: 1 });
  await closed;
});

test.each([
  ['the hub', { [hubTimeHeader]: '1', 'retry-after': '3' }, 3000],
  ['the hub, beyond reason', { [hubTimeHeader]: '1', 'retry-after': '86400' }, 60_000],
  ['the hub, as no number', { [hubTimeHeader]: '1', 'retry-after': 'soon' }, undefined],
  ['a load balancer', { 'retry-after': '3' }, undefined],
])('Retry-After comes from %s', async (_, headers, afterMs) => {
  const body = Readable.from([Buffer.from('{"code":"HubOverloaded","message":"wait"}')]);
  expect((await hubRefusal({ status: 503, headers, body }, 'hub')).afterMs).toBe(afterMs);
});
