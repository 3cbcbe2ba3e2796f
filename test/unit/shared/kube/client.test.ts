import { getEventListeners, once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect as dial, createServer, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, expect, test, vi } from 'vitest';
import type { Connection, Credentials } from '../../../../shared/kube/connection.ts';
import { createDispatcher } from '../../../../shared/kube/dispatcher.ts';
import { podConnection } from '../../../../shared/kube/kubeconfig/context.ts';
import { createAuthority } from '../../../harness/authority.ts';
import { reservePort } from '../../../harness/reserve-port.ts';
import { base64, echo, type Seen, startKubeconfigLab } from '../../support/kubeconfig-lab.ts';

const { sandbox, authority, server, listen, serve, open, ask, config, connect, save } =
  await startKubeconfigLab();
const otherAuthority = await createAuthority(sandbox, 'other');
const [alice, bob] = [await authority.issue('alice'), await authority.issue('bob')];

const to = (
  url: string,
  fields: Partial<Connection> = {},
  credentials: Partial<Credentials> = {},
): Connection => ({
  server: new URL(url),
  credentials: async () => ({ ca: authority.cert, headers: {}, ...credentials }),
  ...fields,
});

/** Joins a proxy's client to the lab's server, whatever it asked for. */
function forward(socket: Socket): void {
  const upstream = dial(Number(new URL(server).port), '127.0.0.1');
  for (const end of [socket, upstream])
    end.on('error', () => [socket, upstream].forEach((one) => one.destroy()));
  socket.pipe(upstream).pipe(socket);
}

test('a query is escaped, and a body is sent as JSON', async () => {
  const url = await serve(async (request, response) => {
    response.end(JSON.stringify([request.url, request.headers['content-type'], await text(request)]));
  });
  const query = { labelSelector: 'a=b&c', limit: undefined };
  const seen = await open(to(url)).json({ method: 'POST', path: '/x', query, body: { a: 1 } });
  expect(seen).toEqual(['/x?labelSelector=a%3Db%26c', 'application/json', '{"a":1}']);
});

test('a 401 is passed on to the login', async () => {
  const rejected = vi.fn<() => void>();
  const connection = to(server, { rejected }, { headers: { authorization: 'Bearer revoked' } });
  await expect(ask(connection)).rejects.toMatchObject({ code: 'Unauthorized' });
  expect(rejected).toHaveBeenCalledOnce();
});

test('an address as tls-server-name is checked, but not sent', async () => {
  expect(await ask(to(server, { tlsServerName: '192.0.2.1' }))).not.toHaveProperty('name');
});

test('a trusted certificate need not be a root', async () => {
  const serving = await otherAuthority.issue('pinned');
  expect((await ask(to(await serve(echo, serving), {}, { ca: serving.cert }))).url).toBe('/api');
});

test.for<[string, string, () => Connection | Promise<Connection>]>([
  ['a closed port', 'ConnectionRefused', async () => to(`https://127.0.0.1:${await reservePort(sandbox)}`)],
  ['another CA', 'UntrustedCertificate', () => to(server, {}, { ca: otherAuthority.cert })],
  ['another name', 'UntrustedCertificate', () => to(server, { tlsServerName: 'other.test' })],
  ['another address', 'UntrustedCertificate', () => to(server, { tlsServerName: '192.0.2.2' })],
  ["another certificate's key", 'LoginFailed', () => to(server, {}, { cert: alice.cert, key: bob.key })],
  [
    'a damaged key',
    'LoginFailed',
    () => to(server, {}, { cert: alice.cert, key: alice.key.replace(/\n.{9}/, '\n') }),
  ],
  ['a port without TLS', 'Unreachable', async () => to(`https://${await listen(createHttpServer(echo))}`)],
  ['a login page', 'UnexpectedAnswer', async () => to(await serve((_, response) => response.end('<html>')))],
  [
    'a cut answer',
    'ConnectionLost',
    async () => to(await serve((_, response) => response.write('{', () => response.destroy()))),
  ],
])('%s is %s', async ([, code, connection]) => {
  await expect(ask(await connection())).rejects.toMatchObject({
    code,
    message: expect.stringMatching(/^.+$/),
  });
});

test.for(['direct', 'http', 'socks5'])(
  'closing ends a connection that is still being made (%s)',
  async (route) => {
    const silent = createServer();
    const host = await listen(silent);
    const connection =
      route === 'direct' ? to(`https://${host}`) : to(server, { proxyUrl: new URL(`${route}://${host}`) });
    const client = open(connection);
    const answer = client.json({ path: '/api' }).catch((error) => error);
    const [socket] = await once(silent, 'connection');
    await once(socket, 'data');
    await Promise.all([once(socket, 'close'), client.close()]);
    expect(await answer).toMatchObject({ code: 'Cancelled' });
  },
);

test.for(['direct', 'http', 'socks5'])('%s: connections that have ended are not held', async (route) => {
  const host = await listen(createServer((socket) => socket.resetAndDestroy()));
  const connection = to(`https://${host}`, {
    proxyUrl: route === 'direct' ? undefined : new URL(`${route}://${host}`),
  });
  const { signal } = new AbortController();
  const dispatcher = createDispatcher(connection, { headers: {} }, signal);
  for (let tries = 0; tries < 3; tries++) {
    const request = { origin: connection.server.origin, path: '/', method: 'GET' };
    await expect(dispatcher.request(request)).rejects.toThrow(Error);
  }
  await vi.waitFor(() => expect(getEventListeners(signal, 'abort')).toEqual([]), 30_000);
  await dispatcher.destroy();
});

describe('a redirect', async () => {
  const elsewhere = vi.fn<typeof echo>(echo);
  const [otherPort, plain] = [await serve(elsewhere), await listen(createHttpServer(elsewhere))];
  const url = await serve(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url!, server);
    const [status, location] = pathname === '/prefix/loop' ? [307, 'loop'] : searchParams.values();
    if (location) return response.writeHead(Number(status), { location }).end('moved');
    response.end(
      JSON.stringify([request.method, request.url, request.headers.authorization, await text(request)]),
    );
  });
  const client = () =>
    open(to(`${url}/prefix`, { followsRedirects: true }, { headers: { authorization: 'Bearer mine' } }));
  const moved = (status: number, location: string) => ({ path: '/old', query: { status, location } });

  test.for([
    [307, 'POST', '/new?a=b%26c', '/new?a=b%26c'],
    [308, 'PATCH', `${url}/new`, '/new'],
    [302, 'GET', 'new', '/prefix/new'],
  ] as const)(
    "on the server's own host is followed: %i of a %s",
    async ([status, method, location, path]) => {
      const body = method === 'GET' ? undefined : { a: 1 };
      const seen = await client().json({ ...moved(status, location), method, body });
      expect(seen).toEqual([method, path, 'Bearer mine', JSON.stringify(body) ?? '']);
    },
  );

  test('of a stream, such as a log, is followed', async () => {
    const request = { method: 'GET', path: '/old?status=307&location=/new', headers: {} } as const;
    expect(await text((await client().raw(request, sandbox.signal)).body)).toContain('"/new"');
  });

  test.for([
    otherPort,
    `http://${plain}`,
    otherPort.replace('https:', ''),
    url.replace('127.0.0.1', 'localhost'),
  ])('to another origin is not followed (%#)', async (origin) => {
    const error = await client()
      .json(moved(307, `${origin}/new?code=SECRET`))
      .catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'UnexpectedAnswer',
      message: expect.stringContaining('was not followed'),
    });
    expect(error.message).not.toContain('SECRET');
    expect(elsewhere).not.toHaveBeenCalled();
  });

  test('never turns a write into a read', async () => {
    await expect(client().json({ ...moved(302, '/new'), method: 'DELETE' })).rejects.toThrow(
      'was not followed',
    );
  });

  test('in a loop ends', async () => {
    await expect(client().json({ path: '/loop' })).rejects.toThrow('redirected a request 10 times');
  });

  test('is followed with a kubeconfig, but not by a hub or an agent', async () => {
    const content = config(undefined, { server: url });
    const request = moved(307, '/new');
    expect((await open(await connect(content)).request(request)).status).toBe(200);
    expect((await open(await podConnection(save(content))).request(request)).status).toBe(307);
  });
});

describe('through a proxy', async () => {
  const targets: string[] = [];
  const httpProxy = createHttpServer().on('connect', ({ url, headers }, socket: Socket) => {
    if (headers['proxy-authorization'] !== `Basic ${base64('me:p@ss')}`)
      return void socket.end('HTTP/1.1 407 No\r\n\r\n');
    targets.push(url!);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    forward(socket);
  });
  const socksProxy = createServer((socket) => void greet(socket));
  async function greet(socket: Socket) {
    const reply = async (...bytes: number[]) => (
      socket.write(Buffer.from(bytes)),
      (await once(socket, 'data'))[0] as Buffer
    );
    await once(socket, 'data');
    if ((await reply(5, 2)).toString() !== '\x01\x02me\x04p@ss') return void socket.end(Buffer.from([1, 1]));
    const target = await reply(1, 0);
    targets.push(`${target.subarray(5, -2).toString()}:${target.readUInt16BE(target.length - 2)}`);
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    forward(socket);
  }

  describe.for([
    ['http', await listen(httpProxy)],
    ['socks5', await listen(socksProxy)],
  ])('%s', ([scheme, host]) => {
    const via = (password: string, url = 'https://api.test:6443') =>
      to(url, { proxyUrl: new URL(`${scheme}://me:${password}@${host}`) }, alice);

    test('the proxy gets its password, and the server the certificate', async () => {
      targets.length = 0;
      const seen: Seen = await ask(via('p%40ss'));
      expect(seen).toMatchObject({ name: 'api.test', clientName: 'alice' });
      expect(seen.headers['proxy-authorization']).toBeUndefined();
      expect(targets).toEqual(['api.test:6443']);
    });

    test("the server's name is still checked", async () => {
      await expect(ask(via('p%40ss', 'https://other.test'))).rejects.toMatchObject({
        code: 'UntrustedCertificate',
      });
    });

    test('a refusal names the proxy and not its password', async () => {
      const error = await ask(via('SECRET')).catch((thrown) => thrown);
      expect(error).toMatchObject({
        code: 'ProxyRefused',
        message: expect.stringContaining(`proxy ${host}`),
      });
      expect(error.message).not.toContain('SECRET');
    });
  });
});
