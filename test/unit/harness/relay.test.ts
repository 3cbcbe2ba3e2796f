import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Relay } from '../../harness/relay.ts';

/** A relay in front of a bare server, on a clock that jumps instead of sleeping. */
async function setUp() {
  const server = createServer({ allowHalfOpen: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  let now = 0;
  const clock = {
    now: () => now,
    async sleep(ms: number) {
      const due = now + ms;
      await nextTurn();
      now = Math.max(now, due);
    },
  };
  const owner = { defer: (close: () => unknown) => onTestFinished(() => void close()) };
  const relay = await Relay.start(owner, (server.address() as AddressInfo).port, clock);
  const dial = () => watch(connect({ port: relay.port, host: '127.0.0.1', allowHalfOpen: true }));
  const pair = async () => {
    const client = dial();
    const [target] = await once(server, 'connection');
    return { client, target: watch(target) };
  };
  return { relay, server, clock, dial, pair };
}

/** Records what reaches a socket. */
function watch(socket: Socket) {
  const seen = { socket, text: '', ending: undefined as string | undefined };
  socket.on('data', (chunk) => (seen.text += chunk.toString()));
  socket.on('end', () => (seen.ending ??= 'FIN'));
  socket.on('error', (error: NodeJS.ErrnoException) => (seen.ending ??= error.code));
  onTestFinished(() => void socket.destroy());
  return seen;
}

async function until(condition: () => unknown) {
  while (!condition()) await nextTurn();
}

/** Loopback delivers at once, so what has not arrived after this many turns of the event loop is not coming. */
async function settle() {
  for (let turn = 0; turn < 200; turn++) await nextTurn();
}

test('a healthy relay carries bytes and half-closes unchanged, and counts them', async () => {
  const { relay, server } = await setUp();
  server.on('connection', (socket) => socket.pipe(socket));
  const sent = randomBytes(4_000_000);
  const echoed = await buffer(connect(relay.port, '127.0.0.1').end(sent));
  expect(echoed.equals(sent)).toBe(true);
  await until(() => relay.open === 0);
  expect(relay).toMatchObject({ accepted: 1, bytes: { up: sent.length, down: sent.length } });
});

test('a reader that stalls holds the sender back', async () => {
  const { relay, pair } = await setUp();
  const { client, target } = await pair();
  client.socket.pause();
  const size = 100_000_000;
  target.socket.write(Buffer.alloc(size));
  await settle();
  const delivered = relay.bytes.down;
  await settle();
  expect(relay.bytes.down).toBe(delivered);
  expect(delivered).toBeLessThan(size / 2);
});

test('a cut resets both ends, and the next connection works', async () => {
  const { relay, pair } = await setUp();
  const { client, target } = await pair();
  client.socket.write('a');
  await until(() => target.text);
  relay.cut();
  await until(() => client.ending && target.ending);
  expect([client.ending, target.ending, relay.open]).toEqual(['ECONNRESET', 'ECONNRESET', 0]);
  const next = await pair();
  next.client.socket.write('b');
  await until(() => next.target.text === 'b');
});

test('a cut can be set to fall on an exact byte', async () => {
  const { relay, pair } = await setUp();
  const { client, target } = await pair();
  relay.cutAfter(4);
  target.socket.write('0123456789');
  await until(() => client.ending);
  expect([relay.bytes.down, relay.open]).toEqual([4, 0]);
});

test('a refusing relay refuses dials until it heals, on the same port', async () => {
  const { relay, dial, pair } = await setUp();
  const { client } = await pair();
  relay.refuse();
  const refused = dial();
  await until(() => refused.ending && client.ending);
  expect([client.ending, refused.ending]).toEqual(['ECONNRESET', 'ECONNREFUSED']);
  await relay.heal();
  await pair();
  expect(relay.open).toBe(1);
});

test.for([
  ['refuse', 'ECONNREFUSED'],
  ['swallow', undefined],
] as const)('a firewall that does %s new connections spares the open one', async ([how, ending]) => {
  const { relay, dial, pair } = await setUp();
  const { client, target } = await pair();
  relay.blockNew(how);
  const blocked = dial();
  blocked.socket.write('lost');
  client.socket.write('spared');
  await settle();
  expect([target.text, relay.bytes.up, blocked.ending]).toEqual(['spared', 6, ending]);
  await relay.heal();
  client.socket.write(' still');
  await until(() => target.text === 'spared still');
});

test('a black hole swallows bytes, FIN and RST, and counts a connection until both ends give up', async () => {
  const { relay, pair } = await setUp();
  const [closed, reset] = [await pair(), await pair()];
  relay.blackHole();
  closed.client.socket.end('lost');
  closed.target.socket.write('lost');
  reset.target.socket.resetAndDestroy();
  await settle();
  for (const end of [closed.client, closed.target, reset.client]) {
    expect(end).toMatchObject({ text: '', ending: undefined });
  }
  expect(relay.open).toBe(2);
  closed.target.socket.destroy();
  reset.client.socket.destroy();
  await until(() => relay.open === 0);
});

test('healing a black hole resets the connection that lost bytes, and spares the idle one', async () => {
  const { relay, pair } = await setUp();
  const [busy, idle] = [await pair(), await pair()];
  relay.blackHole();
  busy.client.socket.write('lost');
  await settle();
  await relay.heal();
  idle.client.socket.write('kept');
  await until(() => busy.target.ending && idle.target.text);
  expect([busy.target.text, busy.target.ending, idle.target.text]).toEqual(['', 'ECONNRESET', 'kept']);
});

test('a NAT that lost its table lets new connections through', async () => {
  const { relay, pair } = await setUp();
  const old = await pair();
  relay.blackHoleOpen();
  const next = await pair();
  old.client.socket.write('lost');
  next.client.socket.write('new');
  await settle();
  expect([old.target.text, next.target.text]).toEqual(['', 'new']);
});

test('connections share a throttled link', async () => {
  const { relay, clock, pair } = await setUp();
  const pairs = [await pair(), await pair()];
  relay.throttle(256_000);
  for (const { target } of pairs) target.socket.write('x'.repeat(64_000));
  await until(() => pairs.every(({ client }) => client.text.length === 64_000));
  expect(clock.now()).toBeCloseTo(4000);
});

test('a delay is paid once in each direction', async () => {
  const { relay, clock, pair } = await setUp();
  const { client, target } = await pair();
  relay.delay(150);
  target.socket.pipe(target.socket);
  client.socket.write('ping');
  await until(() => client.text === 'ping');
  expect(clock.now()).toBe(300);
});

test('a target that is not listening resets the client', async () => {
  const { relay, server, dial } = await setUp();
  await once(server.close(), 'close');
  const client = dial();
  await until(() => client.ending);
  expect([client.ending, relay.open]).toEqual(['ECONNRESET', 0]);
});
