import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { headStart, maxAttempts } from '../../../../../agent/member/connection/attempts.ts';
import { HubClient, hubRefusal } from '../../../../../agent/member/connection/hub-client.ts';
import { hubTimeHeader, ticketOf, ticketsHeader } from '../../../../../shared/tunnel/messages.ts';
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

/** Sends a heartbeat for each replica named in `order`, through an ingress that picks it. Returns what each one sent. */
async function beatThroughIngress(order: string[]) {
  const token = 'Bearer token';
  const [verifiedBy, sent] = [new Set<string>(), [] as string[][]];
  const ingress = createServer(({ headers: { authorization } }, response) => {
    const replica = order[sent.length - 1]!;
    sent.at(-1)!.push(authorization === ticketOf(token) ? 'ticket' : 'token');
    response.setHeader(hubTimeHeader, 1);
    if (replica === 'closing') response.setHeader('connection', 'close');
    if (authorization === token && replica !== 'revoking') {
      if (replica !== 'released') verifiedBy.add(replica);
      response.writeHead(200, replica === 'released' ? {} : { [ticketsHeader]: 1 }).end('{}');
    } else if (verifiedBy.has(replica)) response.writeHead(204).end();
    else response.writeHead(401).end(JSON.stringify({ code: 'KeyRejected', message: 'unknown' }));
  });
  await once(ingress.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void ingress.close());
  using hub = new HubClient({
    route: () => ({ hubUrl: new URL(`http://127.0.0.1:${ingress.address().port}`) }),
    identity: { authorization: async () => token, observeHubTime() {} },
    deadlines: new ManualClock(),
  });
  for (const _ of order) {
    sent.push([]);
    await hub.post('/heartbeat', () => ({}), 1000).catch(({ code }) => sent.at(-1)!.push(code));
    // The pool takes a connection back, or reports its close, a turn later.
    await setImmediate();
    await setImmediate();
  }
  return sent.map((tries) => tries.join(' '));
}

test.each([
  ['one replica gets the token once', ['a', 'a', 'a'], ['token', 'ticket', 'ticket']],
  ['each replica gets the token once', ['a', 'b', 'a', 'b'], ['token', 'ticket token', 'ticket', 'ticket']],
  ['a hub of 0.1.0 always gets the token', ['released', 'released'], ['token', 'token']],
  [
    'a replica of 0.1.0 beside a new one is served too',
    ['a', 'released', 'a'],
    ['token', 'ticket token', 'token'],
  ],
  ['a new connection begins with the token', ['closing', 'a'], ['token', 'token']],
  ['a revoked key is reported at once', ['a', 'revoking'], ['token', 'ticket token KeyRejected']],
])('%s', async (_, order, expected) => {
  expect(await beatThroughIngress(order)).toEqual(expected);
});
