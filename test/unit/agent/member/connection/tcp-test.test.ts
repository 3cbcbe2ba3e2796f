import { once } from 'node:events';
import { createServer as createProxy } from 'node:http';
import { createServer as createHub } from 'node:https';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { NewConnectionTest } from '../../../../../agent/member/connection/new-connection-test.ts';
import { testTcp } from '../../../../../agent/member/connection/tcp-test.ts';
import { defaultIntervalMs } from '../../../../../shared/api/settings.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Scope } from '../../../../../shared/base/runtime.ts';
import { timersFor } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const timers = timersFor(defaultIntervalMs);

async function urlOf(server: Server, scheme = 'https'): Promise<URL> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return new URL(`${scheme}://127.0.0.1:${server.address().port}`);
}

const run = (url: URL, proxyUrl?: URL, deadlines = new ManualClock()) =>
  testTcp({ route: () => ({ proxyUrl }), timers, deadlines, signal: new Scope().signal }, url);

test('an HTTPS server passes, and is sent nothing', async () => {
  const hub = createHub();
  const accepted = once(hub, 'connection');
  await run(await urlOf(hub));
  expect((await accepted)[0].bytesRead).toBe(0);
});

test("a dead replica's address does not fail the test", async () => {
  let connections = 0;
  const balancer = createServer((socket) => (++connections < 3 ? socket.resetAndDestroy() : socket.resume()));
  await run(await urlOf(balancer));
  expect(connections).toBe(3);
});

test('a closed port fails', async () => {
  const server = createServer();
  const url = await urlOf(server);
  await once(server.close(), 'close');
  await expect(run(url)).rejects.toMatchObject({ code: 'ConnectionRefused' });
});

test('a firewall that accepts a connection and passes nothing on fails', async () => {
  const firewall = createServer({ allowHalfOpen: true }, (socket) => sockets.push(socket));
  const [clock, sockets] = [new ManualClock(), [] as Socket[]];
  const outcome = run(await urlOf(firewall), undefined, clock).catch((error) => error.code);
  await once(firewall, 'connection');
  await clock.advance(timers.newConnectionTimeoutMs);
  expect(await outcome).toBe('Timeout');
  for (const socket of sockets) socket.destroy();
});

test.each([
  ['p@ss', 'passed'],
  ['wrong', 'ProxyRefused'],
])('through a proxy, the password %s gives: %s', async (password, expected) => {
  const url = await urlOf(createHub());
  const proxy = createProxy().on('connect', ({ headers, url: target }, socket) => {
    if (headers['proxy-authorization'] !== `Basic ${btoa('me:p@ss')}` || target !== url.host)
      return void socket.end('HTTP/1.1 407 No\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(connect(Number(url.port), url.hostname)).pipe(socket);
  });
  const proxyUrl = Object.assign(await urlOf(proxy, 'http'), {
    username: 'me',
    password: encodeURIComponent(password),
  });
  expect(
    await run(url, proxyUrl).then(
      () => 'passed',
      ({ code }) => code,
    ),
  ).toBe(expected);
});

/** A route on which the tests of the depths in `failing` fail. */
function startRoute(failing: string[]) {
  const [clock, life] = [new ManualClock(), new Scope()];
  onTestFinished(() => life.abort());
  const seen = { tcp: 0, full: 0, wasBlocked: false };
  const route = new NewConnectionTest('the hub', async (depth) => {
    seen[depth]++;
    seen.wasBlocked ||= route.blocked !== undefined;
    if (failing.includes(depth)) throw new FedError('Timeout', `the ${depth} test failed`);
  });
  route.openConnectionWorks(true);
  void route.run(clock, timers, () => 0, life.signal);
  return { clock, route, seen };
}

test('a sound route costs one handshake in five minutes', async () => {
  const { clock, seen } = startRoute([]);
  await clock.advance(3 * timers.fullTestEveryMs);
  expect(seen).toEqual({ tcp: 57, full: 3, wasBlocked: false });
});

test('a full test confirms a firewall one interval after the first failure', async () => {
  const { clock, route } = startRoute(['tcp', 'full']);
  await clock.advance(timers.newConnectionEveryMs + timers.intervalMs);
  expect(route.blocked?.message).toContain('the full test failed');
});

test('a fault above TCP is found by the next full test, and stays found', async () => {
  const { clock, route } = startRoute(['full']);
  await clock.advance(timers.fullTestEveryMs + timers.intervalMs);
  for (let round = 0; round < 50; round++) {
    expect(route.blocked).toBeDefined();
    await clock.advance(timers.newConnectionEveryMs);
  }
});

test('a load balancer that never passes a bare close on is not taken for a firewall', async () => {
  const { clock, seen } = startRoute(['tcp']);
  await clock.advance(3 * timers.fullTestEveryMs);
  expect(seen.tcp).toBeGreaterThan(0);
  expect(seen.wasBlocked).toBe(false);
});
