import type { ClientRequest } from 'node:http';
import { isIP } from 'node:net';
import { connect, type ConnectionOptions, TLSSocket } from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { WebSocket } from 'ws';
import { connectFirst } from '../../../shared/base/connect.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { abortable, Scope } from '../../../shared/base/runtime.ts';
import { bareHost, portOf } from '../../../shared/kube/connection.ts';
import { proxyOptions, secureContextOf } from '../../../shared/kube/dispatcher.ts';
import { networkError } from '../../../shared/kube/errors.ts';
import { protocols } from '../../../shared/tunnel/frame.ts';
import { agentPaths, agreeProtocol, helloSchema, parseMessage } from '../../../shared/tunnel/messages.ts';
import { Tunnel, type TunnelOptions, websocketOptions } from '../../../shared/tunnel/tunnel.ts';
import type { AgentContext } from './context.ts';
import { hubRefusal } from './hub-client.ts';

export const dialStages = ['dns', 'proxy', 'tcp', 'tls', 'upgrade', 'auth'] as const;
export type DialStage = (typeof dialStages)[number];

export type Dialer = Pick<AgentContext, 'route' | 'identity' | 'timers' | 'clock' | 'deadlines' | 'signal'>;

interface DialOptions extends Partial<TunnelOptions> {
  /** One deadline covers all stages, so that a trickle of bytes cannot prolong a dial. */
  timeoutMs: number;
  /** Called as each stage begins. A route has either `proxy`, or `dns` and `tcp`. */
  onStage?: (stage: DialStage) => void;
  onSecure?: (socket: TLSSocket) => void;
}

/** Opens a tunnel, and resolves once the hub has said hello. A timeout's message names the stage that hung. */
export async function dial(
  { route, identity, timers, clock, deadlines, signal }: Dialer,
  path: string,
  { timeoutMs, onStage, onSecure, ...handlers }: DialOptions,
): Promise<Tunnel> {
  const { tunnelUrl, proxyUrl, ca } = route();
  const { host } = tunnelUrl;
  const name = bareHost(tunnelUrl);
  const authorization = await identity.authorization();
  const awaited: Record<DialStage, string> = {
    dns: `the name lookup of ${host}`,
    proxy: `the CONNECT request to proxy ${proxyUrl?.host}`,
    tcp: `the TCP connection to ${host}`,
    tls: `the TLS handshake with ${host}`,
    upgrade: `the websocket upgrade at ${host}`,
    auth: `the tunnel's hello from ${host}`,
  };
  let stage: DialStage = isIP(name) ? 'tcp' : 'dns';
  function enter(next: DialStage): void {
    stage = next;
    onStage?.(next);
  }
  enter(proxyUrl ? 'proxy' : stage);
  const late = (waited: string): string => `no answer to ${awaited[stage]} in ${waited}`;
  using scope = new Scope(signal).setDeadline(deadlines, timeoutMs, late);

  function followStages(request: ClientRequest): void {
    request.once('proxyConnect', ({ statusCode }: { statusCode: number }) => {
      if (statusCode === 200) return enter('tls');
      const refusal = statusCode === 407 ? 'wants a valid login (407)' : `answered HTTP ${statusCode}`;
      scope.abort(new FedError('ProxyRefused', `the proxy ${proxyUrl?.host} ${refusal} for ${host}`));
    });
    request.once('socket', (socket) => {
      if (!(socket instanceof TLSSocket)) return;
      socket.once('secureConnect', () => {
        enter('upgrade');
        onSecure?.(socket);
      });
    });
    request.end();
  }

  async function connectDirectly(): Promise<TLSSocket> {
    const options = { ...trust, port: portOf(tunnelUrl), servername: isIP(name) ? undefined : name };
    const socket = await connectFirst(name, scope.signal, (address) => {
      if (stage === 'dns') enter('tcp');
      return connect({ ...options, host: address });
    }).catch((error: unknown) => Promise.reject(networkError(error, host)));
    enter('tls');
    return socket;
  }

  // Ending a request does not end a CONNECT that it still waits for.
  const proxySocket = new AbortController();
  const trust: Pick<ConnectionOptions, 'secureContext'> = { secureContext: secureContextOf({ ca }) };
  const direct = proxyUrl ? undefined : await connectDirectly();
  const websocket = new WebSocket(tunnelUrl.origin + tunnelUrl.pathname.replace(/\/$/, '') + path, {
    ...websocketOptions,
    ...trust,
    headers: { authorization },
    agent:
      proxyUrl && new HttpsProxyAgent(proxyUrl, { ...proxyOptions(proxyUrl), signal: proxySocket.signal }),
    createConnection: direct && (() => direct),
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
      enter('auth');
      websocket.once('open', () => {
        const onHello = (hello: unknown): void => {
          const { protocol } = parseMessage(helloSchema, hello);
          agreeProtocol({ min: protocol, max: protocol }, protocols);
          resolve(tunnel);
        };
        const tunnel: Tunnel = new Tunnel(websocket, socket, {
          clock,
          deadlines,
          timers,
          ...handlers,
          onHello,
        });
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

/** Dials the test path, which displaces no real tunnel. */
export async function testDial(dialer: Dialer, options: DialOptions): Promise<void> {
  const tunnel = await dial(dialer, agentPaths.testDial, options);
  tunnel.close(new FedError('Cancelled', 'the test is over'));
}
