import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { acceptInBulk } from '../../../../../agent/hub/links/accept-in-bulk.ts';
import { listen } from '../../../../../shared/base/listen.ts';

const host = '127.0.0.1';

async function serve() {
  const [life, accepting] = [new AbortController(), new AbortController()];
  onTestFinished(() => [accepting, life].forEach((one) => one.abort()));
  const server = createServer((_, response) => response.end('ok'));
  await listen(server, { host, port: 0 }, life.signal);
  const { port } = server.address();
  const warn = vi.fn<(message: string) => void>();
  await acceptInBulk(server, { log: { warn }, signal: accepting.signal });
  const dial = () => {
    const socket = connect(port, host).setEncoding('utf8');
    onTestFinished(() => void socket.destroy());
    return socket;
  };
  return { server, dial, warn, accepting };
}

async function ask(socket) {
  socket.write('GET / HTTP/1.1\r\nhost: hub\r\n\r\n');
  return (await once(socket, 'data'))[0];
}

test('connections that wait are accepted many in one turn, and served', async () => {
  const { server, dial, warn } = await serve();
  let accepted = 0;
  server.on('connection', () => accepted++);
  const sockets = Array.from({ length: 64 }, dial);
  let mostInOneTurn = 0;
  for (let before = 0; before < sockets.length; before = accepted) {
    await nextTurn();
    mostInOneTurn = Math.max(mostInOneTurn, accepted - before);
  }
  expect(mostInOneTurn).toBeGreaterThanOrEqual(16);
  for (const socket of sockets) expect(await ask(socket)).toMatch(/ 200 .*ok$/s);
  expect(warn).not.toHaveBeenCalled();
});

test('once it stops accepting, a new connection is refused and an idle one still works', async () => {
  const { dial, accepting } = await serve();
  const idle = dial();
  await ask(idle);
  accepting.abort();
  await expect(once(dial(), 'connect')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  expect(await ask(idle)).toMatch(/ok$/);
});

test.each([
  ['/no/such/node', /ENOENT/],
  ['false', /ended early|EPIPE|ECONNRESET/],
])('with %s in place of Node.js, it warns and the server goes on', async (execPath, cause) => {
  const real = process.execPath;
  onTestFinished(() => void (process.execPath = real));
  process.execPath = execPath;
  const { dial, warn } = await serve();
  expect(warn.mock.calls).toEqual([[expect.stringMatching(cause)]]);
  expect(await ask(dial())).toMatch(/ok$/);
});
