import { once } from 'node:events';
import { connect as dial, isIP, Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { setFlagsFromString } from 'node:v8';
import type { SocksProxy } from 'socks';
import { buildConnector, type Dispatcher, Pool, ProxyAgent } from 'undici';
import { FedError } from '../base/errors.ts';
import { bareHost } from './bare-host.ts';
import type { Connection, Credentials } from './connection.ts';
import { secureContextOf } from './secure-context.ts';

// undici's HTTP parser is WebAssembly. Optimising it costs each process 80 ms and more, and it reads only headers.
setFlagsFromString('--liftoff-only');

/** Idle connections stay open long, because a firewall often spares those that are. */
export const keepAliveTimeout = 80_000;

/** The connections to one server. `signal` ends those still being made, which undici's `destroy` leaves open. */
export function createDispatcher(
  { server, proxyUrl, tlsServerName, insecureSkipTlsVerify }: Connection,
  credentials: Credentials,
  signal: AbortSignal,
): Dispatcher {
  const connect = {
    secureContext: secureContextOf(credentials),
    rejectUnauthorized: !insecureSkipTlsVerify,
    // An address is checked against the certificate, but TLS forbids sending it as the name.
    ...(tlsServerName && isIP(tlsServerName)
      ? {
          checkServerIdentity: (_: string, peer: PeerCertificate) => checkServerIdentity(tlsServerName, peer),
        }
      : { servername: tlsServerName }),
  };
  if (!proxyUrl) return new Pool(server.origin, { keepAliveTimeout, connect: connectorOf(connect, signal) });

  // Given the URL, undici would drop a user who has no password.
  const [userId, password] = [proxyUrl.username, proxyUrl.password].map((part) => unescape(part));
  if (proxyUrl.protocol !== 'socks5:') {
    const auth = userId ? Buffer.from(`${userId}:${password}`).toString('base64') : undefined;
    const clientFactory = (origin: URL): Pool => new Pool(origin, { connect: connectorOf({}, signal) });
    return new ProxyAgent({
      keepAliveTimeout,
      uri: proxyUrl.origin,
      auth,
      clientFactory,
      requestTls: connect,
    });
  }

  // undici's own SOCKS support prints a warning, and keeps the process alive while a proxy is silent.
  const proxy = {
    type: 5,
    host: bareHost(proxyUrl),
    port: Number(proxyUrl.port || 1080),
    userId,
    password,
  } as const;
  const secure = buildConnector(connect);
  return new Pool(server.origin, {
    keepAliveTimeout,
    connect(options, callback) {
      socksTunnel(proxy, server, signal)
        .then((httpSocket) => {
          if (server.protocol === 'https:') secure({ ...options, httpSocket }, callback);
          else callback(null, httpSocket);
        })
        .catch((error: Error) => callback(error, null));
    },
  });
}

function connectorOf(options: buildConnector.BuildOptions, signal: AbortSignal): buildConnector.connector {
  // It returns the socket, which its type does not say.
  const connect: (...args: Parameters<buildConnector.connector>) => unknown = buildConnector(options);
  return (target, callback) => {
    const socket = connect(target, callback);
    if (socket instanceof Socket) endWith(signal, socket);
  };
}

/** A socket's own `signal` option leaves a listener behind, which holds the closed socket as long as the signal. */
function endWith(signal: AbortSignal, socket: Socket): void {
  const end = (): void => void socket.destroy(FedError.from(signal.reason, 'Cancelled'));
  if (signal.aborted) return end();
  signal.addEventListener('abort', end);
  socket.once('close', () => signal.removeEventListener('abort', end));
}

async function socksTunnel(proxy: SocksProxy, server: URL, signal: AbortSignal): Promise<Socket> {
  const { SocksClient } = (await import('socks')).default;
  const socket = dial({ host: proxy.host, port: proxy.port });
  endWith(signal, socket);
  await once(socket, 'connect');
  const destination = {
    host: bareHost(server),
    port: Number(server.port || (server.protocol === 'https:' ? 443 : 80)),
  };
  try {
    return (
      await SocksClient.createConnection({ command: 'connect', proxy, destination, existing_socket: socket })
    ).socket;
  } catch (error) {
    // Not kept as the cause, since it holds the password.
    throw new FedError(
      'ProxyRefused',
      `cannot reach ${server.host} through the proxy ${proxy.host}:${proxy.port}: ${(error as Error).message}`,
    );
  }
}
