import { type IncomingMessage, ServerResponse } from 'node:http';
import type { Server } from 'node:net';

/** Hands requests for an upgrade to the server's ordinary handler. After a 101, that uses `request.socket`. */
export function acceptUpgrades<S extends Server>(server: S): S {
  return server.on('upgrade', (request: IncomingMessage, _: unknown, head: Buffer) => {
    const { socket } = request;
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.once('finish', () => socket.destroySoon());
    // Node.js has taken its own listeners off. The handler learns of an error by the `close` that follows.
    socket.on('error', () => socket.destroy()).on('drain', () => response.emit('drain'));
    socket.unshift(head);
    server.emit('request', request, response);
  });
}
