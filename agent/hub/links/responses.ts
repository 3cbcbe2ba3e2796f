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
 * The response that Node.js does not make for an upgrade. Its end closes the connection. There is none, and the
 * connection is closed at once, if the answer to an earlier request on it is still under way.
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
