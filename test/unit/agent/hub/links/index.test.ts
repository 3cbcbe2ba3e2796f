import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { createAuthority, issueCertificate } from '../../../../../agent/hub/controllers/x509.ts';
import { Admission, admittedPerSecond } from '../../../../../agent/hub/links/admission.ts';
import {
  createAgentServer,
  maxAgentHeaderBytes,
  maxJoinBytes,
} from '../../../../../agent/hub/links/index.ts';
import { preAuthTimeoutMs } from '../../../../../agent/hub/links/pre-auth-limiter.ts';
import { keyRejected } from '../../../../../agent/hub/links/token.ts';
import { maxBodyBytes } from '../../../../../shared/base/byte-streams.ts';
import { listen, stopAccepting } from '../../../../../shared/base/listen.ts';
import { agentPaths, ticketOf, ticketsHeader } from '../../../../../shared/tunnel/messages.ts';
import { returnSpreadMs } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

/** test/stress/load.test.ts fills the real number. */
const places = 20;
const host = '127.0.0.1';
const authority = await createAuthority();
const serving = await issueCertificate(authority, [host]);

const head = (line: string, ...headers: string[]) =>
  [`${line} HTTP/1.1`, 'host: hub', ...headers, '', ''].join('\r\n');
const post = (path: string, token: string, body = '{}') =>
  head(`POST ${path}`, `authorization: ${token}`, `content-length: ${body.length}`) + body;
const beat = (token = 'good') => post(agentPaths.heartbeat, token);
const upgrade = (path: string, token: string) =>
  head(
    `GET ${path}`,
    `authorization: ${token}`,
    'connection: upgrade',
    'upgrade: websocket',
    'sec-websocket-version: 13',
    `sec-websocket-key: ${Buffer.alloc(16).toString('base64')}`,
  );

/** The real listener. Only the token "good" and its ticket are authenticated. */
async function startListener() {
  const [clock, life, log] = [new ManualClock(), new AbortController(), { warn: vi.fn<() => void>() }];
  const link = { heartbeat: () => true, report() {}, attach() {} };
  const links = { admit: () => link, heartbeatRequests: { exchange() {} }, deadlines: clock };
  const admission = new Admission(clock);
  const authenticate = vi.fn<(token: string) => Promise<object>>(async (token) => {
    if (token !== 'good' && token !== ticketOf('good')) throw keyRejected();
    return {
      cluster: { links: { traffic: { addTunnel() {} } } },
      claims: { sub: 'eu-1', intervalMs: 3_600_000 },
      protocol: 2,
    };
  });
  const server = createAgentServer(
    { authenticate },
    { announce() {} },
    links,
    { testEveryMs: 50_000 },
    admission,
    { clock, log },
    places,
  );
  server.setSecureContext(serving);
  await listen(server, { host, port: 0 }, life.signal);
  onTestFinished(() => life.abort());
  const { port } = server.address();

  async function open(isTls = true) {
    const socket = isTls ? connectTls({ host, port, ca: authority.cert }) : connectTcp({ host, port });
    onTestFinished(() => void socket.destroy());
    // The listener closes by a reset if bytes are unread.
    const closed = new Promise((resolve) => socket.on('error', () => {}).once('close', resolve));
    await once(server, isTls ? 'secureConnection' : 'connection');
    const ask = async (text: string) => {
      socket.write(text);
      return String((await once(socket, 'data'))[0]);
    };
    return { socket: socket.resume(), closed, ask };
  }
  async function openTunnel() {
    const options = { ca: authority.cert, headers: { authorization: 'good' } };
    const websocket = new WebSocket(`wss://${host}:${port}${agentPaths.tunnel}`, options);
    onTestFinished(() => websocket.terminate());
    await once(websocket, 'open');
    return websocket;
  }
  return { server, clock, log, authenticate, admission, open, openTunnel };
}

test.each([
  ['says nothing', false, ''],
  ['stops within the handshake', false, '\x16\x03\x01'],
  ['sends no request', true, ''],
  ['stops within the headers', true, beat().slice(0, 40)],
  ['stops within the body', true, beat('bad').slice(0, -1)],
  ['is kept alive by an answer of Node.js itself', true, head('GET /', 'expect: nothing')],
])('an unauthenticated client that %s is closed when its time is up', async (_, isTls, text) => {
  const { clock, open, server } = await startListener();
  const { socket, closed } = await open(isTls);
  socket.write(text);
  await clock.advance(preAuthTimeoutMs - 1);
  expect(await new Promise((resolve) => server.getConnections((_, count) => resolve(count)))).toBe(1);
  await clock.advance(1);
  await closed;
});

test.each([
  ['a wrong token', beat('bad'), /401.*KeyRejected/s],
  ['a wrong token in a test', post(agentPaths.testHeartbeat, 'bad'), /401.*KeyRejected/s],
  ['a health check', head('GET /healthz'), /200/],
  ['an unknown path', head('GET /'), /404/],
  ['an upgrade', head(`GET ${agentPaths.tunnel}`, 'connection: upgrade', 'upgrade: websocket'), /401/],
  ['a long header', head('GET /', `a: ${'a'.repeat(maxAgentHeaderBytes)}`), /431/],
  ['a long join', post(agentPaths.join, 'bad', ' '.repeat(maxJoinBytes + 1)), /413.*limit of 4 KiB/s],
  [
    'a long heartbeat',
    post(agentPaths.heartbeat, 'good', ' '.repeat(maxBodyBytes + 1)),
    /413.*limit of 64 KiB/s,
  ],
  [
    'the start of a long body with a wrong token',
    post(agentPaths.heartbeat, 'bad', ' '.repeat(2 * maxJoinBytes)).slice(0, -1),
    /401/,
  ],
])('%s is answered and closed at once, and leaves no timer', async (_, text, answer) => {
  const { clock, open, log } = await startListener();
  const { ask, closed } = await open();
  expect(await ask(text)).toMatch(answer);
  await closed;
  await expect.poll(() => clock.pending).toBe(0);
  expect(log.warn).not.toHaveBeenCalled();
});

test('an unauthenticated client sends 100 requests in a row, and one is looked at', async () => {
  const { open, authenticate } = await startListener();
  const { socket, closed } = await open();
  socket.write(beat('bad').repeat(100));
  await closed;
  expect(authenticate).toHaveBeenCalledTimes(1);
});

test('a health check is no login for the requests behind it', async () => {
  const { open, authenticate } = await startListener();
  const { socket, closed } = await open();
  socket.write(head('GET /healthz') + beat('bad').repeat(100));
  await closed;
  expect(authenticate.mock.calls.length).toBeLessThan(2);
});

test('an agent keeps its connection, at one check of its token for each later heartbeat', async () => {
  const { clock, open, authenticate } = await startListener();
  const { ask } = await open();
  await ask(beat());
  await clock.advance(10 * preAuthTimeoutMs);
  authenticate.mockClear();
  expect(await ask(beat())).toMatch('200 OK');
  expect([authenticate.mock.calls.length, clock.pending]).toEqual([1, 0]);
});

test("a heartbeat's reply names a reconnect window that the grace period covers", async () => {
  const { open } = await startListener();
  const answer = await (await open()).ask(beat());
  const { testEveryMs, reconnectMs } = JSON.parse(answer.slice(answer.indexOf('{')));
  expect(reconnectMs).toBe(10_000);
  expect(reconnectMs).toBeLessThanOrEqual(returnSpreadMs(testEveryMs));
});

test('once the listener stops accepting, a new connection is refused and the open ones still work', async () => {
  const { server, open, openTunnel } = await startListener();
  const [{ ask }, tunnel, { port }] = [await open(), await openTunnel(), server.address()];
  await ask(beat());
  stopAccepting(server);
  await expect(once(connectTcp({ host, port }), 'connect')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  expect(await ask(beat())).toMatch('200 OK');
  expect(tunnel.readyState).toBe(WebSocket.OPEN);
});

test('a tunnel beyond the bound is told when to return, while heartbeats and tests are served', async () => {
  const { clock, admission, open, log } = await startListener();
  const ask = async (text: string) => (await open()).ask(text);
  for (let count = 0; count < admittedPerSecond; count++) admission.request(`other-${count}`);
  expect(await ask(upgrade(agentPaths.tunnel, 'good'))).toMatch(/ 503 .*retry-after: 1\r.*HubOverloaded/s);
  expect(admission.isTurningAway).toBe(true);
  expect(await ask(beat())).toMatch('200 OK');
  expect(await ask(upgrade(agentPaths.testDial, 'good'))).toMatch(' 101 ');
  await clock.advance(1000);
  expect(await ask(upgrade(agentPaths.tunnel, 'good'))).toMatch(' 101 ');
  expect(log.warn).not.toHaveBeenCalled();
});

test('a client without a key neither takes a place nor makes the hub turn agents away', async () => {
  const { admission, open } = await startListener();
  const knock = async () => (await open()).ask(upgrade(agentPaths.tunnel, 'bad'));
  for (let count = 1; count < admittedPerSecond; count++) admission.request(`other-${count}`);
  expect(await knock()).toMatch(' 401 ');
  expect(admission.request('the last')).toBeUndefined();
  expect(await knock()).toMatch(' 401 ');
  expect(admission.isTurningAway).toBe(false);
});

test('unauthenticated clients fill every place: the oldest go, agents stay, and a new agent gets in', async () => {
  const { open, openTunnel, log } = await startListener();
  const [connected, tunnel] = [await open(), await openTunnel()];
  await connected.ask(beat());
  const [first, second, third] = [await open(), await open(false), await open()];
  for (let count = 3; count < places; count++) await open(false);
  expect(log.warn).not.toHaveBeenCalled();

  await open(false);
  expect(await (await open()).ask(beat())).toMatch('200 OK');
  await Promise.all([first.closed, second.closed]);
  expect(log.warn).toHaveBeenCalledWith(expect.stringContaining(`limit of ${places}`));
  // A slow agent that still has its place.
  expect(await third.ask(beat())).toMatch('200 OK');
  expect(await connected.ask(beat())).toMatch('200 OK');
  expect(tunnel.readyState).toBe(WebSocket.OPEN);
});

test.each([
  ['a health check', head('GET /healthz')],
  ['a request that Node.js answers itself', head('GET /', 'expect: nothing')],
])('an upgrade that is sent right behind %s ends only its connection', async (_, first) => {
  const { open } = await startListener();
  const { socket, closed } = await open();
  socket.write(first + head(`GET ${agentPaths.tunnel}`, 'connection: upgrade', 'upgrade: websocket'));
  await closed;
  expect(await (await open()).ask(beat())).toMatch('200 OK');
});

test('a token is answered with the offer of tickets, and a ticket with nothing', async () => {
  const { ask } = await (await startListener()).open();
  expect(await ask(beat())).toMatch(new RegExp(`200 OK.*${ticketsHeader}: .*testEveryMs`, 's'));
  expect(await ask(beat(ticketOf('good')))).toMatch(/ 204 .*\r\n\r\n$/s);
});

test("an unknown ticket is refused, and ends a stranger's connection but not one that agents share", async () => {
  const { open } = await startListener();
  const [shared, stranger] = [await open(), await open()];
  await shared.ask(beat());
  for (const { ask } of [shared, stranger]) expect(await ask(beat(ticketOf('bad')))).toMatch(' 401 ');
  await stranger.closed;
  expect(await shared.ask(beat())).toMatch('200 OK');
});
