import type { ClientRequest } from 'node:http';
import { isIP } from 'node:net';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { WebSocket } from 'ws';
import { FedError } from '../../shared/fed-error.ts';
import { bareHost } from '../../shared/kube/bare-host.ts';
import { networkError } from '../../shared/kube/network-error.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import { abortable, Scope } from '../../shared/time/scope.ts';
import { Tunnel, type TunnelOptions, websocketOptions } from '../../shared/tunnel/tunnel.ts';
import type { Route } from './agent-store.ts';
import { hubRefusal } from './hub-refusal.ts';
import type { Identity } from './identity.ts';

export interface Dial {
  route: Route;
  path: string;
  identity: Pick<Identity, 'authorization' | 'observeHubTime'>;
  tunnel: TunnelOptions;
  /** One deadline for every stage together, so that a drip of bytes cannot prolong it. */
  timeoutMs: number;
  signal: AbortSignal;
}

/** Resolves once the hub has said hello. A timeout names the stage that it struck in. */
export async function dial({
  route,
  path,
  identity,
  tunnel: options,
  timeoutMs,
  signal,
}: Dial): Promise<Tunnel> {
  const { tunnelUrl, proxyUrl, ca } = route;
  const { host } = tunnelUrl;
  const authorization = await identity.authorization();
  let stage = proxyUrl ? `the CONNECT request to proxy ${proxyUrl.host}` : `the name lookup of ${host}`;
  using scope = new Scope(signal).setDeadline(
    options.clock,
    timeoutMs,
    () => `no answer to ${stage} in ${formatSeconds(timeoutMs)}`,
  );

  function followStages(request: ClientRequest): void {
    request.once('socket', (socket) => {
      const connecting = (): string => (stage = `the TCP connection to ${host}`);
      const handshaking = (): string => (stage = `the TLS handshake with ${host}`);
      if (proxyUrl) handshaking();
      else if (isIP(bareHost(tunnelUrl))) connecting();
      socket.once('lookup', connecting).once('connect', handshaking);
      socket.once('secureConnect', () => (stage = `the websocket upgrade at ${host}`));
    });
    request.end();
  }

  // Ending a request does not end a CONNECT that it still waits for.
  const proxySocket = new AbortController();
  const websocket = new WebSocket(tunnelUrl.origin + tunnelUrl.pathname.replace(/\/$/, '') + path, {
    ...websocketOptions,
    ca,
    headers: { authorization },
    agent: proxyUrl && new HttpsProxyAgent(proxyUrl, { signal: proxySocket.signal }),
    finishRequest: followStages,
  });

  const greeted = new Promise<Tunnel>((resolve, reject) => {
    websocket.on('error', (error) => reject(networkError(error, host, proxyUrl?.host)));
    websocket.once('unexpected-response', (_, response) => {
      const { statusCode: status = 0, headers } = response;
      identity.observeHubTime(headers);
      response.on('error', reject);
      hubRefusal({ status, headers, body: response }, host).then(reject, reject);
    });
    websocket.once('upgrade', ({ socket }) => {
      stage = `the tunnel's hello from ${host}`;
      websocket.once('open', () => {
        const tunnel: Tunnel = new Tunnel(websocket, socket, { ...options, onHello: () => resolve(tunnel) });
        tunnel.closed.addEventListener('abort', () => reject(FedError.from(tunnel.closed.reason)));
      });
    });
  });
  try {
    return await abortable(greeted, scope.signal);
  } catch (error) {
    websocket.terminate();
    proxySocket.abort();
    throw FedError.from(error, 'ConnectionLost');
  }
}
