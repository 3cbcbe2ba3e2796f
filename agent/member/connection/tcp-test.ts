import { EventEmitter, once } from 'node:events';
import type { ClientRequest } from 'node:http';
import { connect, type Socket } from 'node:net';
import { addAbortSignal } from 'node:stream';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { connectFirst } from '../../../shared/base/connect.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Scope } from '../../../shared/base/runtime.ts';
import { bareHost, portOf } from '../../../shared/kube/connection.ts';
import { proxyOptions } from '../../../shared/kube/dispatcher.ts';
import { networkError } from '../../../shared/kube/errors.ts';
import { Attempts } from './attempts.ts';
import type { AgentContext } from './context.ts';

type Tester = Pick<AgentContext, 'route' | 'timers' | 'deadlines' | 'signal'>;

/**
 * Opens a TCP connection, closes it, and waits for the far end to close too. That shows that a firewall lets new
 * connections pass, and costs no data and no TLS handshake. It shows nothing of what answers.
 */
export function testTcp(tester: Tester, url: URL): Promise<void> {
  return new Attempts(tester.deadlines, tester.signal).run((signal) =>
    openAndClose({ ...tester, signal }, url),
  );
}

async function openAndClose({ route, timers, deadlines, signal }: Tester, url: URL): Promise<void> {
  const { proxyUrl } = route();
  using scope = new Scope(signal).setDeadline(deadlines, timers.newConnectionTimeoutMs);
  try {
    const socket = proxyUrl
      ? await connectThrough(proxyUrl, url, scope.signal)
      : await connectFirst(bareHost(url), scope.signal, (host) => connect({ host, port: portOf(url) }));
    // Leaving the scope destroys the socket with an error.
    addAbortSignal(scope.signal, socket).on('error', () => {});
    await once(socket.end().resume(), 'end');
  } catch (error) {
    scope.signal.throwIfAborted();
    throw networkError(error, url.host, proxyUrl?.host);
  }
}

async function connectThrough(proxyUrl: URL, url: URL, signal: AbortSignal): Promise<Socket> {
  // The proxy agent only emits events on the request that it connects for.
  const request = new EventEmitter() as ClientRequest;
  const target = { host: bareHost(url), port: portOf(url), secureEndpoint: false } as const;
  const socket = await new HttpsProxyAgent(proxyUrl, { ...proxyOptions(proxyUrl), signal }).connect(
    request,
    target,
  );
  if (socket.writable) return socket;
  throw new FedError('ProxyRefused', `the proxy ${proxyUrl.host} refused a connection to ${url.host}`);
}
