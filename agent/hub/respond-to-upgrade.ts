import { type IncomingMessage, ServerResponse } from 'node:http';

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
