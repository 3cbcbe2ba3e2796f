import dns from 'node:dns';
import { createServer } from 'node:https';
import { Socket, type TcpNetConnectOpts } from 'node:net';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { WebSocketServer } from 'ws';
import { testDial } from '../../../../agent/member/connection/dial.ts';
import { connectFirst } from '../../../../shared/base/connect.ts';
import { Scope, systemClock } from '../../../../shared/base/runtime.ts';
import { timersFor } from '../../../../shared/tunnel/timers.ts';
import { testTcp } from '../../../../agent/member/connection/tcp-test.ts';
import { encodeFrame, protocols } from '../../../../shared/tunnel/frame.ts';
import { echo, startKubeconfigLab } from '../../support/kubeconfig-lab.ts';

const { sandbox, authority, listen, config, send } = await startKubeconfigLab();
afterEach(() => void vi.restoreAllMocks());

function resolveTo(addresses: string[]): void {
  const found = addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 }));
  vi.spyOn(dns, 'lookup').mockImplementation((_name, _options, done) => done(null, found));
}

describe.for([
  ['the A record first', ['127.0.0.1', '::1']],
  ['the AAAA record first', ['::1', '127.0.0.1']],
] as const)('a far server with a dead AAAA record, and %s', async ([, addresses]) => {
  const server = createServer(await authority.issue('far', { hosts: ['far.test'] }), echo);
  new WebSocketServer({ server }).on('connection', (websocket) =>
    websocket.send(encodeFrame({ type: 'hello', stream: 0, value: { protocol: protocols.max } })),
  );
  const port = (await listen(server)).split(':')[1];

  /** The IPv4 address connects only after the other has been tried, and that one never does. */
  function stage(): Socket[] {
    resolveTo([...addresses]);
    const connect = Reflect.get(Socket.prototype, 'connect');
    const dead: Socket[] = [];
    let release: (() => void) | undefined;
    vi.spyOn(Socket.prototype, 'connect').mockImplementation(function (this: Socket, ...args) {
      const [options, done] = args.flat() as [TcpNetConnectOpts, () => void];
      const isDead = options.host === '::1';
      const lookup = (_name, _options, found) => {
        if (isDead) dead.push(this);
        else release = () => found(null, '127.0.0.1', 4);
        if (dead.length > 0) setImmediate(() => release?.());
      };
      expect(addresses).toContain(options.host);
      // A socket stays in its connecting state for as long as its lookup takes.
      return connect.call(this, { ...options, host: 'held.test', autoSelectFamily: false, lookup }, done);
    });
    return dead;
  }

  const agent = (name: string) => ({
    route: () => ({ tunnelUrl: new URL(`https://${name}:${port}`), ca: authority.cert }),
    identity: { authorization: async () => 'token' },
    timers: timersFor(10_000),
    clock: systemClock,
    deadlines: systemClock,
    signal: sandbox.signal,
  });
  const callers = {
    'a request': (name: string) => send(config(undefined, { server: `https://${name}:${port}` })),
    "an agent's tunnel": (name: string) => testDial(agent(name), { timeoutMs: 30_000 }),
    "an agent's test of TCP": (name: string) => testTcp(agent(name), new URL(`https://${name}:${port}`)),
  };

  test.for(Object.entries(callers))('%s gets through, and leaves no attempt behind', async ([, call]) => {
    const dead = stage();
    await call('far.test');
    expect(new Set(dead.map(({ destroyed }) => destroyed))).toEqual(new Set([true]));
  });

  test.for(Object.entries(callers).slice(0, 2))('%s still checks the name', async ([, call]) => {
    stage();
    await expect(call('other.test')).rejects.toMatchObject({ code: 'UntrustedCertificate' });
  });
});

test('every address fails: the families took turns, and the error is the most telling', async () => {
  resolveTo(['::1', '::2', '127.0.0.1', '127.0.0.2']);
  const tried: string[] = [];
  const connected = connectFirst('far.test', sandbox.signal, (address) => {
    tried.push(address);
    const code = address.includes(':') ? 'ENETUNREACH' : 'ECONNREFUSED';
    return new Socket().destroy(Object.assign(new Error(code), { code }));
  });
  await expect(connected).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  expect(tried).toEqual(['::1', '127.0.0.1', '::2', '127.0.0.2']);
});

test('the caller gives up: the attempt ends', async () => {
  const [scope, socket] = [new Scope(), new Socket()];
  const connected = connectFirst('127.0.0.1', scope.signal, () => socket);
  scope.abort();
  await expect(connected).rejects.toMatchObject({ code: 'Cancelled' });
  expect(socket.destroyed).toBe(true);
});
