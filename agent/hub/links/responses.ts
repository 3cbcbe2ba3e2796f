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
 * Creates the response that Node.js does not make for an upgrade. Ending it closes the connection. If the answer to an
 * earlier request is still under way, this closes the connection at once and returns nothing.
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
