/**
 * Links: the hub's end of its agents' connections. The listener authenticates joins, heartbeats and tunnels, which stay
 * on the replica where they land. There each has an `AgentLink`, which probes the tunnel and records signals.
 * `LinkHost` publishes those, so every replica's `LinkTable` of a cluster has a view of all its agents, and
 * `TunnelMember` reads the cluster through a tunnel on any replica.
 *
 * The listener may face the internet, so an unauthenticated connection gets one small request and a fixed time, and
 * learns no cluster's name. This folder only records signals: what they mean is decided in `health/`.
 */

import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { WebSocketServer } from 'ws';
import { bounded, readJsonBody } from '../../../shared/base/byte-streams.ts';
import { type ErrorCode, FedError } from '../../../shared/base/errors.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import {
  agentPaths,
  faultOf,
  heartbeatSchema,
  hubTimeHeader,
  isTicket,
  parseMessage,
  reportSchema,
  ticketsHeader,
} from '../../../shared/tunnel/messages.ts';
import { reconnectWindowMs, timersFor } from '../../../shared/tunnel/timers.ts';
import { Tunnel, websocketOptions } from '../../../shared/tunnel/tunnel.ts';
import type { Admission } from './admission.ts';
import { type Authenticated, Enrolments } from './enrolments.ts';
import type { LinkHost } from './link-host.ts';
import type { LinkedClusters } from './link-table.ts';
import { maxPreAuthConnections, PreAuthLimiter } from './pre-auth-limiter.ts';
import { respondToUpgrade, sendJson } from './responses.ts';
import { Rotations } from './rotations.ts';
import { verifyTokenOrTicket } from './token.ts';

export { Admission } from './admission.ts';
export type { AgentView, Route, Signals } from './agent-view.ts';
export { type AuditEvent, logAudit } from './audit-line.ts';
export { attemptRemedy } from './ceiling-remedy.ts';
export type { Enrolments } from './enrolments.ts';
export { findCatalogue, internCatalogue, KnownCatalogue, type PackedCatalogue } from './known-catalogue.ts';
export { addressOf, LinkHost, type TunnelAddress } from './link-host.ts';
export type { LinkedCluster, LinkedClusters, LinkTable } from './link-table.ts';
export { respondToUpgrade, sendJson } from './responses.ts';
export { Shedder } from './shedding.ts';
export type { Cut } from './signals.ts';
export { chunksOf, type TunnelledCluster, TunnelMember } from './tunnel-member.ts';

/** This limits a handshake and also each request, since behind an ingress anybody may share an agent's connection. */
export const arrivalMs = 10_000;
/** A token takes under 2 KiB, and the rest is for what proxies add. */
export const maxAgentHeaderBytes = 16 << 10;
/** A token and a key take some hundred bytes. No more of any body is read before authentication. */
export const maxJoinBytes = 4 << 10;
/** This is the longest that undici keeps an idle connection. An agent on a metered link sends heartbeats rarely. */
export const keepAliveMs = 600_000;

const statusByCode: Partial<Record<ErrorCode, number>> = {
  KeyRejected: 401,
  TokenRejected: 401,
  ClockSkew: 401,
  NameTaken: 409,
  AlreadyJoined: 409,
  VersionMismatch: 409,
  BadRequest: 400,
  ProtocolError: 400,
  NotFound: 404,
  TooLarge: 413,
  UpgradeRefused: 426,
  HubOverloaded: 503,
};

/** Load the enrolments before the server listens. */
export function createLinks(
  api: ApiClient,
  host: LinkHost,
  clusters: LinkedClusters,
  admission: Admission,
  runtime: Runtime,
): { enrolments: Enrolments; server: Server } {
  const enrolments = new Enrolments(api, clusters, runtime);
  const rotations = new Rotations(enrolments, host, runtime);
  return { enrolments, server: createAgentServer(enrolments, rotations, host, clusters, admission, runtime) };
}

/**
 * Starts TLS only once a connection has sent something. The agents' tests of TCP never do, and so cost no TLS state.
 * Node.js also sizes a connection's read buffer by what has arrived, where it would otherwise take 64 KiB.
 */
function deferTls(server: Server): void {
  const listeners = server.listeners('connection');
  server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    const close = (): void => void socket.destroy();
    socket.on('error', close).setTimeout(arrivalMs, close);
    socket.once('readable', () => {
      socket.setTimeout(0, close);
      if (socket.readableLength === 0) close();
      else for (const startTls of listeners) startTls.call(server, socket);
    });
  });
}

export function createAgentServer(
  enrolments: Enrolments,
  rotations: Rotations,
  host: LinkHost,
  clusters: LinkedClusters,
  admission: Admission,
  { clock, log }: Runtime,
  maxPreAuth = maxPreAuthConnections,
): Server {
  const server = createServer({
    handshakeTimeout: arrivalMs,
    headersTimeout: arrivalMs,
    requestTimeout: arrivalMs,
    connectionsCheckingInterval: arrivalMs / 5,
    keepAliveTimeout: keepAliveMs,
    maxHeaderSize: maxAgentHeaderBytes,
  });
  deferTls(server);
  const preAuth = new PreAuthLimiter(server, { clock, log }, maxPreAuth);
  const websockets = new WebSocketServer({ ...websocketOptions, noServer: true, clientTracking: false });

  function refuse(response: ServerResponse, cause: unknown): void {
    if (response.headersSent) return void response.destroy();
    let error = FedError.from(cause);
    const status = statusByCode[error.code];
    if (!status) {
      // The error's text is about the control plane, and the caller may be anybody.
      log.warn({ reason: error.code }, `cannot serve an agent: ${error.message}`);
      error = new FedError('HubDown', 'the hub cannot serve this now; see its log');
    }
    // Behind an ingress, tickets often reach a replica that has yet to see their token. That must cost no connection.
    const { headers, socket, complete } = response.req;
    const mayStay =
      error.code === 'KeyRejected' && isTicket(headers.authorization) && complete && !preAuth.has(socket);
    sendJson(response, status ?? 503, faultOf(error), {
      [hubTimeHeader]: Date.now(),
      ...(!mayStay && { connection: 'close' }),
    });
  }

  /** Authenticates before the body is read, so that an outsider can send no more than `maxJoinBytes`. */
  async function authenticateFirst(request: IncomingMessage): Promise<Authenticated> {
    try {
      return await enrolments.authenticate(request.headers.authorization, verifyTokenOrTicket);
    } catch (error) {
      // Closing a connection with unread bytes may lose the refusal on its way to the agent.
      await Promise.allSettled([buffer(bounded(request, maxJoinBytes))]);
      throw error;
    }
  }

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<object | undefined> {
    const { authorization } = request.headers;
    switch (`${request.method} ${request.url}`) {
      case `POST ${agentPaths.join}`:
      case `POST ${agentPaths.testJoin}`: {
        const isTest = request.url === agentPaths.testJoin;
        await enrolments.join(authorization, await readJsonBody(request, maxJoinBytes), isTest);
        return {};
      }
      case `POST ${agentPaths.heartbeat}`: {
        if (preAuth.has(request.socket)) await authenticateFirst(request);
        const body = await readJsonBody(request);
        const { cluster, claims } = await enrolments.authenticate(authorization, verifyTokenOrTicket);
        const { findings, leases, ...report } = parseMessage(heartbeatSchema, body);
        if (!host.admit(cluster.links, claims).heartbeat(report)) response.shouldKeepAlive = false;
        const diagnose = host.heartbeatRequests.exchange(claims, 'diagnose', findings);
        const readLeases = host.heartbeatRequests.exchange(claims, 'readLeases', leases);
        const rotate = rotations.announce({ cluster, claims }, !isTicket(authorization));
        if (isTicket(authorization) && !diagnose && !readLeases && rotate === undefined) return undefined;
        response.setHeader(ticketsHeader, 1);
        const { testEveryMs } = clusters;
        const reconnectMs = reconnectWindowMs(testEveryMs);
        return { diagnose, readLeases, rotate, trustId: rotations.trustId, testEveryMs, reconnectMs };
      }
      case `POST ${agentPaths.rotate}`: {
        const caller = await authenticateFirst(request);
        return await rotations.exchange(caller, await readJsonBody(request));
      }
      case `POST ${agentPaths.testHeartbeat}`:
        await authenticateFirst(request);
        await readJsonBody(request);
        return {};
      case `GET ${agentPaths.tunnel}`:
      case `GET ${agentPaths.testDial}`:
        throw new FedError('UpgradeRefused', 'the request reached the hub without its Upgrade header');
      default:
        throw new FedError('NotFound', 'the hub has no such path');
    }
  }

  async function upgrade(request: IncomingMessage, response: ServerResponse, head: Buffer): Promise<void> {
    const { socket } = request;
    const isTest = request.url === agentPaths.testDial;
    if (!isTest && request.url !== agentPaths.tunnel)
      throw new FedError('NotFound', 'the hub has no such path');
    const { cluster, claims, protocol } = await enrolments.authenticate(request.headers.authorization);
    const retryAfter = isTest ? undefined : admission.request(claims.sub);
    if (retryAfter !== undefined) {
      response.setHeader('retry-after', retryAfter);
      throw new FedError('HubOverloaded', 'the hub is admitting many agents, and has asked this one to wait');
    }
    preAuth.admit(socket);
    const link = isTest ? undefined : host.admit(cluster.links, claims);
    // Otherwise the socket would hold the request and its headers for as long as the tunnel lasts.
    response.detachSocket(socket);
    websockets.handleUpgrade(request, socket, head, (websocket) => {
      const tunnel = new Tunnel(websocket, socket, {
        clock,
        deadlines: host.deadlines,
        timers: timersFor(claims.intervalMs),
        onPing: (report) => link?.report(parseMessage(reportSchema, report)),
      });
      if (link) cluster.links.traffic.addTunnel(socket, tunnel.closed);
      tunnel.send({ type: 'hello', stream: 0, value: { protocol } });
      if (!link) return tunnel.close(new FedError('Cancelled', 'the test is over'));
      link.attach(tunnel);
    });
  }

  server.on('request', (request, response) => {
    // This comes first, since its 200 must not count as authentication.
    if (request.url === '/healthz') return sendJson(response, 200, {}, { connection: 'close' });
    const { socket } = request;
    if (!preAuth.allowRequest(socket)) return void socket.destroy();
    const answer = async (): Promise<void> => {
      const reply = await serve(request, response);
      const headers = { [hubTimeHeader]: Date.now() };
      response.sendDate = false;
      if (reply) sendJson(response, 200, reply, headers);
      else response.writeHead(204, headers).end();
      preAuth.admit(socket);
    };
    answer().catch((error: unknown) => refuse(response, error));
  });
  server.on('upgrade', (request, socket: Socket, head) => {
    const response = respondToUpgrade(request);
    if (!response || !preAuth.allowRequest(socket)) return void socket.destroy();
    upgrade(request, response, head).catch((error: unknown) => refuse(response, error));
  });
  return server;
}
