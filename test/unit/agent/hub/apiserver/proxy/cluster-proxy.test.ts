import { once } from 'node:events';
import { createServer, request as send } from 'node:http';
import { buffer, text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { proxyCluster } from '../../../../../../agent/hub/apiserver/proxy/cluster-proxy.ts';
import { acceptUpgrades, sendFailure } from '../../../../../../agent/hub/apiserver/proxy/responses.ts';
import { serveStream } from '../../../../../../agent/member/serve/requests.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';
import { Notifier, Scope } from '../../../../../../shared/base/runtime.ts';
import { ApiClient } from '../../../../../../shared/kube/client.ts';
import { packCatalogue } from '../../../../../../shared/tunnel/messages.ts';
import { timersFor } from '../../../../../../shared/tunnel/timers.ts';
import { Tunnel } from '../../../../../../shared/tunnel/tunnel.ts';
import { HubLab } from '../../../../support/hub-lab.ts';
import { LabAgent } from '../../../../support/lab-agent.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

const pod = '/api/v1/namespaces/shop/pods/web';
const streamLifeMs = 4 * 3_600_000;
const limitNotice = 'the hub ends every stream after 4h';
const upgrade = { connection: 'Upgrade', upgrade: 'websocket' };

async function listen(server): Promise<number> {
  server.on('connection', (socket) => sockets.add(socket));
  const sockets = new Set();
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

/** The hub's proxy, two tunnels and an agent, in front of a member that `answer` plays. */
async function startProxy(answer) {
  const seen = [];
  const apiServer = createServer((request, response) => {
    // The hub asks this of both agents, to find out whether they read one etcd.
    if (request.url.includes('kubectl-fed-no-such-name'))
      response.end('{"metadata":{"resourceVersion":"1"}}');
    else answer(request, response, seen.push(request));
  });
  const reads = new ApiClient({
    server: new URL(`http://127.0.0.1:${await listen(apiServer)}`),
    credentials: async () => ({ headers: { authorization: 'Bearer fed-access' } }),
  });
  onTestFinished(() => reads.close());

  const lab = new HubLab();
  const replica = await lab.start();
  const still = { clock: lab.clock, timers: timersFor(10_000) };
  const agents = createServer();
  const onStream = (request, stream) => void serveStream({ ...still, api: { reads } }, request, stream);
  new WebSocketServer({ server: agents }).on(
    'connection',
    (websocket, { socket }) =>
      new Tunnel(websocket, socket, { ...still, onStream, onProbe: async () => ({ readMs: 0 }) }),
  );
  const port = await listen(agents);
  const links = [];
  const { member, health, catalogue } = replica.entry();
  // Otherwise the hub's first requests to the member would be for its catalogue.
  catalogue.update(await packCatalogue({ resources: [], failedGroups: [] }));
  for (const count of [1, 2]) {
    const websocket = new WebSocket(`ws://127.0.0.1:${port}`);
    const link = new LabAgent(lab).linkAt(replica);
    websocket.once('upgrade', ({ socket }) =>
      websocket.once('open', () => link.attach(new Tunnel(websocket, socket, still))),
    );
    links.push(link);
    link.heartbeat({});
    const isUp = () =>
      health.servingRoutes.filter(({ tunnel }) => tunnel.workedAt !== undefined).length === count;
    await health.changes.until(isUp, lab.life.signal);
  }

  const clock = new ManualClock();
  const registry = { entries: new Map([['eu-1', { member }]]), changes: new Notifier() };
  const hub = createServer((request, response) => {
    const { pathname: path, searchParams: parameters } = new URL(request.url, 'http://127.0.0.1');
    const scope = new Scope().setDeadline(clock, streamLifeMs, () => limitNotice);
    response.once('close', () => scope.abort());
    const rights = { allows: async () => true };
    proxyCluster(
      {
        request,
        response,
        path,
        parameters,
        rights,
        audit: { answered() {} },
        limitNotice,
        registry,
        metered: (same) => same,
        clock,
        signal: scope.signal,
      },
      'eu-1',
      { inNamespace: () => undefined },
    ).catch((error) => (response.headersSent ? response.destroy() : sendFailure(response, error)));
  });
  const address = { host: '127.0.0.1', port: await listen(acceptUpgrades(hub)) };
  const open = (path, options = {}) => send({ ...address, path, ...options });
  const ask = async (path, options = {}) =>
    (await once(open(path, options).end(options.body), 'response'))[0];
  const cutTunnel = () => links[0].tunnel.close(new FedError('ConnectionLost', 'cut'));
  return { seen, address, apiServer, clock, open, ask, cutTunnel };
}

test('no login, identity or cookie crosses the hub either way', async () => {
  const { ask, seen } = await startProxy((_, response) =>
    response.writeHead(200, { 'set-cookie': 'a=b', warning: ['299 - "a"', '299 - "b"'] }).end(),
  );
  const secrets = ['authorization', 'impersonate-user', 'x-remote-user', 'cookie'].map((name) => [
    name,
    'private',
  ]);
  const protocols = 'v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.private';
  const headers = { ...Object.fromEntries(secrets), ...upgrade, 'sec-websocket-protocol': protocols };
  const answer = await ask(`${pod}/exec`, { headers });
  expect(seen[0].rawHeaders.join()).not.toContain('private');
  expect(seen[0].headers).toMatchObject({
    authorization: 'Bearer fed-access',
    'sec-websocket-protocol': 'v5.channel.k8s.io',
  });
  expect([answer.headers['set-cookie'], answer.headers.warning]).toEqual([undefined, '299 - "a", 299 - "b"']);
});

test.each([
  ['GET', 200, 2, /^whole$/],
  ['PATCH', 503, 1, /not sent again, and may have taken effect/],
])('the tunnel is cut before a %s is answered', async (method, status, sent, body) => {
  const proxy = await startProxy((_, response, count) =>
    count === 1 ? proxy.cutTunnel() : response.end('whole'),
  );
  const answer = await proxy.ask(pod, { method, body: method === 'GET' ? undefined : '{}' });
  expect([answer.statusCode, await text(answer), proxy.seen.length]).toEqual([
    status,
    expect.stringMatching(body),
    sent,
  ]);
});

test.each([
  ['its tunnel is cut', ({ cutTunnel }) => cutTunnel()],
  ['its time is up', ({ clock }) => clock.advance(streamLifeMs)],
])('a stream fails, and ends on the member too, when %s', async (_name, end) => {
  const proxy = await startProxy((_, response) => response.write('half'));
  const body = text(await proxy.ask(`${pod}/log?follow=true`)).catch(({ code }) => code);
  const closed = new Promise((resolve) => proxy.seen[0].socket.once('close', resolve));
  await end(proxy);
  await closed;
  expect([await body, proxy.seen.length]).toEqual(['ECONNRESET', 1]);
});

test('an upgraded connection ends when its time is up', async () => {
  const { apiServer, open, clock } = await startProxy();
  apiServer.on('upgrade', (_, socket) => {
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n');
    socket.pipe(socket);
  });
  const [, socket] = await once(open(`${pod}/portforward`, { headers: upgrade }).end(), 'upgrade');
  socket.write('ping');
  expect(String(await once(socket, 'data'))).toBe('ping');
  await Promise.all([once(socket, 'close'), clock.advance(streamLifeMs)]);
});

test('an exec over WebSocket whose time is up inside a frame is closed with the cause', async () => {
  const { apiServer, address, clock } = await startProxy();
  const sizes = [1, 200, 70_000];
  new WebSocketServer({ server: apiServer }).on('connection', (member, { socket }) => {
    for (const size of sizes) member.send(Buffer.alloc(size));
    socket.write(Buffer.from([0x82, 9, 1]));
  });
  const client = new WebSocket(`ws://127.0.0.1:${address.port}${pod}/exec`);
  const received = [];
  client.on('message', (bytes) => received.push(bytes.length));
  await expect.poll(() => received).toEqual(sizes);
  const [[code, reason]] = await Promise.all([once(client, 'close'), clock.advance(streamLifeMs)]);
  expect([code, String(reason)]).toEqual([1001, expect.stringContaining('after 4h')]);
});

test("kubectl port-forward is warned of the limit, beside the member's own warnings", async () => {
  const { ask } = await startProxy((_, response) => response.writeHead(200, { warning: '299 - "a"' }).end());
  const warningFor = async (command) =>
    (await ask(pod, { headers: { 'kubectl-command': command } })).headers.warning;
  expect(await warningFor('kubectl port-forward')).toMatch(/^299 - "a", 299 - ".*after 4h/);
  expect(await warningFor('kubectl get')).toBe('299 - "a"');
});

test('an exec over SPDY whose time is up inside a frame is given a failure as its outcome', async () => {
  const { apiServer, open, clock } = await startProxy();
  const output = Buffer.from([0, 0, 0, 3, 0, 0, 0, 2, 104, 105]);
  apiServer.on('upgrade', (_, socket) => {
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n');
    socket.once('data', () => socket.write(Buffer.concat([output, output.subarray(0, 9)])));
  });
  const request = open(`${pod}/exec`, { method: 'POST', headers: { ...upgrade, upgrade: 'SPDY/3.1' } });
  const [, socket] = await once(request.end(), 'upgrade');
  socket.write('go');
  await once(socket, 'readable');
  const [bytes] = await Promise.all([buffer(socket), clock.advance(streamLifeMs)]);
  expect([...bytes.subarray(0, 18)]).toEqual([...output, 0, 0, 0, 1, 1, 0, 0, bytes.length - 18]);
  expect(JSON.parse(bytes.subarray(18))).toEqual({
    status: 'Failure',
    message: expect.stringMatching(/unknown: the hub ends/),
  });
});

test.each([
  ['v4.channel.k8s.io', [0, 0, 0, 1, 0, 0, 0, 1, 32]],
  ['v3.channel.k8s.io', []],
])('the outcome of an exec over SPDY in %s is begun at once only if it is JSON', async (version, begun) => {
  const { apiServer, open } = await startProxy();
  const [errorReply, outputReply] = [1, 3].map((stream) => [0x80, 3, 0, 2, 0, 0, 0, 4, 0, 0, 0, stream]);
  const outcome = [0, 0, 0, 1, 1, 0, 0, 0];
  apiServer.on('upgrade', (_, socket) => {
    const head = `Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${version}`;
    socket.write(`HTTP/1.1 101 Switching Protocols\r\n${head}\r\n\r\n`);
    socket.once('data', () => socket.end(Buffer.from([...errorReply, ...outputReply, ...outcome])));
  });
  const request = open(`${pod}/exec`, { method: 'POST', headers: { ...upgrade, upgrade: 'SPDY/3.1' } });
  const [, socket] = await once(request.end(), 'upgrade');
  socket.write('go');
  expect([...(await buffer(socket))]).toEqual([...errorReply, ...begun, ...outputReply, ...outcome]);
});

test.each([
  ['between events is told the cause', '{}\n', /^{}\n{"type":"ERROR".*after 4h.*}\n$/],
  ['inside an event gets nothing more', '{}\n{', /^{}\n{$/],
])('a watch that is cut %s', async (_name, sent, whole) => {
  const { ask, clock } = await startProxy((_, response) =>
    response.writeHead(200, { 'content-type': 'application/json' }).write(sent),
  );
  const answer = await ask('/api/v1/pods?watch=1');
  let received = '';
  answer.on('data', (chunk) => (received += chunk));
  await expect.poll(() => received).toBe(sent);
  const [[{ code }]] = await Promise.all([once(answer, 'error'), clock.advance(streamLifeMs)]);
  expect([code, received]).toEqual(['ECONNRESET', expect.stringMatching(whole)]);
});

test('a refused upgrade is passed on whole, and nothing that follows it reaches the member', async () => {
  const refusal = 'x'.repeat(1 << 20);
  const { open, seen } = await startProxy((_, response) => response.writeHead(400).end(refusal));
  const request = open(`${pod}/exec`, { headers: upgrade });
  request.end(() => request.socket.write('GET /api/v1/secrets HTTP/1.1\r\nHost: a\r\n\r\n'));
  const [answer] = await once(request, 'response');
  expect([answer.statusCode, (await text(answer)).length]).toEqual([400, refusal.length]);
  expect(seen.map(({ url }) => url)).toEqual([`${pod}/exec`]);
});

test('the member times a watch as its client asked, and reads `watch` as the hub did', async () => {
  const { ask, seen } = await startProxy((_, response) => response.end());
  for (const query of [
    'watch=&timeoutSeconds=9999',
    'watch=1&timeoutSeconds=5',
    'watch=1',
    'watch=0&watch=1',
  ])
    await ask(`/api/v1/pods?${query}`);
  expect(seen.map(({ url }) => url)).toEqual([
    '/api/v1/pods?timeoutSeconds=9999&watch=true',
    '/api/v1/pods?timeoutSeconds=5&watch=true',
    '/api/v1/pods?watch=true',
    '/api/v1/pods',
  ]);
});

test("the member refuses the agent's token, which is not the user's login failing", async () => {
  const { ask } = await startProxy((_, response) => response.writeHead(401).end());
  const answer = await ask(pod);
  expect([answer.statusCode, await text(answer)]).toEqual([503, expect.stringContaining("agent's token")]);
});
