import { connect as dial, isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { addAbortSignal, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { checkServerIdentity, createSecureContext, type PeerCertificate, type SecureContext } from 'node:tls';
import { setFlagsFromString } from 'node:v8';
import { LRUCache } from 'lru-cache';
import type { SocksProxy } from 'socks';
import { buildConnector, type Dispatcher, Pool, ProxyAgent } from 'undici';
import { connectFirst } from '../base/connect.ts';
import { FedError } from '../base/errors.ts';
import { bareHost, type Connection, type Credentials, portOf } from './connection.ts';
import type { RawHeaders, RawRequest, RawResponse } from './raw-request.ts';
import { readSystemRoots } from './system-roots.ts';

// undici's HTTP parser is WebAssembly. Optimising it costs each process 80 ms and more, and it reads only headers.
setFlagsFromString('--liftoff-only');

/** Idle connections are kept for long, because a firewall that blocks new connections often spares open ones. */
export const keepAliveTimeout = 80_000;

/** `signal` ends the connections that are still being made, which undici's `destroy` leaves open. */
export function createDispatcher(
  { server, proxyUrl, tlsServerName, insecureSkipTlsVerify, maxConnections }: Connection,
  credentials: Credentials,
  signal: AbortSignal,
): Dispatcher {
  const connect = {
    secureContext: secureContextOf(credentials, server.protocol === 'https:' && !insecureSkipTlsVerify),
    rejectUnauthorized: !insecureSkipTlsVerify,
    // An IP address is checked against the certificate, but TLS forbids sending it as the server name.
    ...(tlsServerName && isIP(tlsServerName)
      ? {
          checkServerIdentity: (_: string, peer: PeerCertificate) => checkServerIdentity(tlsServerName, peer),
        }
      : { servername: tlsServerName }),
  };
  const pooling = { keepAliveTimeout, connections: maxConnections };
  if (!proxyUrl) return new Pool(server.origin, { ...pooling, connect: connectorOf(connect, signal) });

  // Given the URL, undici would drop a user who has no password.
  const [userId, password] = [proxyUrl.username, proxyUrl.password].map((part) => unescape(part));
  if (proxyUrl.protocol !== 'socks5:') {
    const auth = userId ? Buffer.from(`${userId}:${password}`).toString('base64') : undefined;
    const clientFactory = (origin: URL): Pool =>
      new Pool(origin, { connect: connectorOf(proxyOptions(proxyUrl), signal) });
    const uri = proxyUrl.origin;
    return new ProxyAgent({ ...pooling, uri, auth, clientFactory, requestTls: connect });
  }

  // undici's own SOCKS support prints a warning, and keeps the process alive while a proxy is silent.
  const proxy = { type: 5, host: bareHost(proxyUrl), port: portOf(proxyUrl), userId, password } as const;
  const secure = buildConnector(connect);
  return new Pool(server.origin, {
    ...pooling,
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
  // The connector returns the socket, though its type does not say so.
  const connect: (...args: Parameters<buildConnector.connector>) => unknown = buildConnector(options);
  return (target, callback) => {
    // The certificate is still checked against the name, which undici takes from `host`.
    const winner: Promise<Socket | void> = connectFirst(target.hostname, signal, (hostname) => {
      const socket = connect({ ...target, hostname }, (...result) => {
        void winner.then((first) => first === socket && callback(...result));
      }) as Socket;
      return socket;
    }).then(
      (socket) => endWith(signal, socket),
      (error: Error) => callback(error, null),
    );
  };
}

/** The socket options for an HTTP proxy. Where a library makes that connection, its addresses are tried in turn. */
export function proxyOptions({ protocol }: URL): {
  secureContext?: SecureContext;
  autoSelectFamilyAttemptTimeout: number;
} {
  return {
    secureContext: protocol === 'https:' ? secureContextOf({}) : undefined,
    // This is the least that kubectl gives an address.
    autoSelectFamilyAttemptTimeout: 2000,
  };
}

/** A socket's own `signal` option leaves a listener behind, which holds the closed socket as long as the signal. */
function endWith(signal: AbortSignal, socket: Socket): Socket {
  const end = (): void => void socket.destroy(FedError.from(signal.reason, 'Cancelled'));
  if (signal.aborted) end();
  else signal.addEventListener('abort', end);
  return socket.once('close', () => signal.removeEventListener('abort', end));
}

async function socksTunnel(proxy: SocksProxy, server: URL, signal: AbortSignal): Promise<Socket> {
  const { SocksClient } = (await import('socks')).default;
  const socket = await connectFirst(proxy.host ?? '', signal, (host) => dial({ host, port: proxy.port }));
  endWith(signal, socket);
  const destination = { host: bareHost(server), port: portOf(server) };
  try {
    const options = { command: 'connect', proxy, destination, existing_socket: socket } as const;
    return (await SocksClient.createConnection(options)).socket;
  } catch (error) {
    // The error is not kept as the cause, since it holds the password.
    throw new FedError(
      'ProxyRefused',
      `cannot reach ${server.host} through the proxy ${proxy.host}:${proxy.port}: ${(error as Error).message}`,
    );
  }
}

/** A hub or an agent uses a few sets of credentials. The limit evicts those that were rotated. */
const contexts = new LRUCache<string, SecureContext>({ max: 16 });

let systemRoots: string[] | undefined;

/**
 * Contexts are cached, because each costs a millisecond to make, and native memory that is collected late. The
 * system's CAs cost far more, so they are read only for a server that is verified and has no `ca`.
 */
export function secureContextOf(
  { ca, cert, key }: Omit<Credentials, 'headers'>,
  isVerified = true,
): SecureContext {
  const id = JSON.stringify([ca, cert, key, isVerified]);
  const trusted = ca ?? (isVerified ? (systemRoots ??= readSystemRoots(process.env)) : []);
  // kubectl trusts a CA even if it is not a root certificate.
  const context =
    contexts.get(id) ?? createSecureContext({ ca: trusted, cert, key, allowPartialTrustChain: true });
  contexts.set(id, context);
  return context;
}

/** undici's own `upgrade` would drop the answer of a server that refuses, so this dispatches by hand. */
export function dispatchRaw(
  dispatcher: Dispatcher,
  origin: string,
  { method, path, headers: { upgrade, ...headers }, body }: RawRequest,
  signal: AbortSignal,
): Promise<RawResponse> {
  return new Promise((resolve, reject) => {
    let running: Dispatcher.DispatchController | undefined;
    const answer = new Readable({
      read: () => running?.resume(),
      destroy(error, done) {
        if (!answer.readableEnded) running?.abort(error ?? new FedError('Cancelled', 'the reader has left'));
        done(error);
      },
    });
    // Once the head has arrived, `reject` does nothing and the body's reader gets the error.
    addAbortSignal(signal, answer).on('error', reject);
    const options = {
      origin,
      method,
      path,
      headers,
      upgrade: upgrade?.toString(),
      body: body && !upgrade ? Readable.from(body, { objectMode: false }) : undefined,
      headersTimeout: 0,
      bodyTimeout: 0,
    };
    dispatcher.dispatch(options, {
      onRequestStart(controller) {
        running = controller;
        if (signal.aborted) controller.abort(FedError.from(signal.reason, 'Cancelled'));
      },
      onRequestUpgrade(_, status, received, socket) {
        running = undefined;
        answer.destroy();
        addAbortSignal(signal, socket).on('error', reject);
        // A failure destroys the socket, which is how the reader learns of it.
        if (body) pipeline(body, socket).catch(reject);
        resolve({ status, headers: received as RawHeaders, body: socket });
      },
      onResponseStart(_, status, received) {
        if (status >= 200) resolve({ status, headers: received as RawHeaders, body: answer });
      },
      onResponseData(controller, chunk) {
        if (!answer.push(chunk)) controller.pause();
      },
      onResponseEnd() {
        running = undefined;
        answer.push(null);
      },
      onResponseError: (_, error) => void answer.destroy(error),
    });
  });
}
