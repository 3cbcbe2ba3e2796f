import { type IncomingMessage, type OutgoingHttpHeaders, ServerResponse } from 'node:http';

export function sendJson(
  response: ServerResponse,
  status: number,
  value: unknown,
  headers?: OutgoingHttpHeaders,
): void {
  const body = Buffer.from(JSON.stringify(value));
  response.writeHead(status, {
    'content-type': 'application/json',
    'content-length': body.length,
    ...headers,
  });
  response.end(body);
}

/**
 * Node.js makes no response for an upgrade, so this creates one that closes the connection when it ends. If an earlier
 * response is still under way, this closes the connection at once and returns nothing.
 */
export function respondToUpgrade(request: IncomingMessage): ServerResponse | undefined {
  const { socket } = request;
  // Node.js has taken its own listeners off. The handler learns of an error by the `close` that follows.
  socket.on('error', () => socket.destroy());
  const response = new ServerResponse(request);
  try {
    response.assignSocket(socket);
  } catch (error) {
    socket.destroy(error as Error);
    return undefined;
  }
  response.shouldKeepAlive = false;
  return response.once('finish', () => socket.destroySoon());
}
