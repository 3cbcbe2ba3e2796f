import type { IncomingMessage } from 'node:http';
import type { Server } from 'node:net';
import { respondToUpgrade } from '../links/responses.ts';

/** Hands requests for an upgrade to the server's ordinary handler. After a 101, that uses `request.socket`. */
export function acceptUpgrades<S extends Server>(server: S): S {
  return server.on('upgrade', (request: IncomingMessage, _: unknown, head: Buffer) => {
    const response = respondToUpgrade(request);
    if (!response) return;
    request.socket.on('drain', () => response.emit('drain')).unshift(head);
    server.emit('request', request, response);
  });
}
