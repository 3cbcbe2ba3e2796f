import { type SendHandle, spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { createServer, Server } from 'node:net';
import { FedError } from '../../../shared/base/errors.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';

/** Each handle adds up to one 3 ms handshake to a turn of the event loop, so this many still leave time for queries. */
const extraHandles = 15;

/** Node.js duplicates a descriptor only to send it to another process, so this program sends it back. */
const echo = `process.on('message', (left, handle) => { while (left-- > 0) process.send(left, handle); })`;
/** The program takes about 0.1 s, and the hub's start waits for it. */
const echoTimeoutMs = 10_000;

/**
 * In each turn of its event loop Node.js serves every open connection, but accepts only one for each handle, so a busy
 * hub would lock out the agents that dial. This gives a listening server more handles. When the runtime's signal
 * aborts, the port refuses new connections, and the open ones stay.
 */
export async function acceptInBulk(server: Server, { log, signal }: Runtime): Promise<void> {
  const listeners = [server];
  // An HTTP server's own `close` cuts every connection that is idle.
  signal.addEventListener('abort', () => listeners.forEach((one) => Server.prototype.close.call(one)));
  try {
    for await (const handle of copiesOf(server, signal)) {
      const listener = createServer({ noDelay: true }, (socket) => server.emit('connection', socket));
      listeners.push(listener.listen(handle));
    }
  } catch (error) {
    signal.throwIfAborted();
    log.warn(`new connections will wait longer while the hub is busy: ${FedError.from(error).message}`);
  }
}

/** This ends only once the child process has, since the child holds the port open too. */
async function* copiesOf(server: Server, signal: AbortSignal): AsyncGenerator<SendHandle> {
  const child = spawn(process.execPath, ['--eval', echo], {
    env: { ...process.env, NODE_OPTIONS: '' },
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    timeout: echoTimeoutMs,
    signal,
  });
  await once(child, 'spawn');
  const answers = on(child, 'message', { close: ['exit'] });
  // Only the handle is sent, since a child that is sent a server would accept its connections.
  child.send(extraHandles, Reflect.get(server, '_handle') as SendHandle);
  let copies = 0;
  for await (const [, handle] of answers) {
    yield handle as SendHandle;
    if (++copies === extraHandles) child.kill();
  }
  if (copies < extraHandles) throw new Error('the process that copies the listening socket has ended early');
}
