import { once } from 'node:events';
import { Server, type Socket } from 'node:net';
import { FedError } from './errors.ts';

export interface Address {
  /** If undefined, the server listens on every interface. */
  host: string | undefined;
  port: number;
}

export function parseAddress(text: string, flag: string): Address {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(text) ?? [];
  if (!port || Number(port) > 65_535) {
    throw new FedError(
      'Usage',
      `${flag}: "${text}" is not an address; write it like :8443, 127.0.0.1:8443 or [::1]:8443`,
    );
  }
  return { host: bracketed || plain || undefined, port: Number(port) };
}

/** Also takes several hosts in one pair of brackets, as a dual-stack pod's `status.podIPs` has them. */
export function parseAddresses(text: string, flag: string): [Address, ...Address[]] {
  const { host, port } = parseAddress(text, flag);
  const [first, ...others] = host?.split(',') ?? [];
  if (first === '' || others.includes('')) {
    throw new FedError('Usage', `${flag}: "${text}" has an empty host; write it like [127.0.0.1,::1]:8443`);
  }
  return [{ host: first, port }, ...others.map((other) => ({ host: other, port }))];
}

/** Closes the port and keeps every open connection. An HTTP server's own `close` cuts those that are idle. */
export function stopAccepting(server: Server): void {
  Server.prototype.close.call(server);
}

/** Sockets stay open this long after a stop, so that the tunnels' close frames are sent. */
export const lingerMs = 500;

/** A fleet may connect at once. Past Node.js's default of 511 the kernel drops connections, which then retry ever later. */
const backlog = 4096;

/** Listens until the signal aborts. */
export async function listen(server: Server, address: Address, signal: AbortSignal): Promise<void> {
  // The server's own list lacks upgraded sockets, and those in their TLS handshake.
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  signal.addEventListener('abort', () => {
    server.close();
    setTimeout(() => sockets.forEach((socket) => socket.destroy()), lingerMs).unref();
  });
  try {
    signal.throwIfAborted();
    await once(server.listen({ ...address, backlog }), 'listening');
  } catch (cause) {
    throw new FedError('BadConfig', `cannot listen: ${FedError.from(cause).message}`, { cause });
  }
}

/** Listens on each address until `signal` aborts. When `accepting` does, the ports close and the connections stay. */
export async function listenOnAll(
  server: Server,
  [first, ...others]: [Address, ...Address[]],
  signal: AbortSignal,
  accepting: AbortSignal,
): Promise<void> {
  const open = async (listener: Server, address: Address): Promise<void> => {
    await listen(listener, address, signal);
    accepting.addEventListener('abort', () => stopAccepting(listener));
  };
  await open(server, first);
  // A server has one socket, so the others pass their connections to it.
  for (const address of others)
    await open(new Server({ noDelay: true }, (socket) => server.emit('connection', socket)), address);
}
