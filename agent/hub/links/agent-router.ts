import type { IncomingMessage, ServerResponse } from 'node:http';
import { request as send } from 'node:https';
import type { Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { FedError } from '../../../shared/base/errors.ts';
import { abortable, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import { longestDrainMs, type PeerLink, type Peers, peerTimers, viaHeader } from '../peers/index.ts';
import type { LinkedClusters } from './link-table.ts';
import { claimedCluster } from './token.ts';

/** A relayed request waits this long for us to learn of a change of owner that its sender already knows. */
const catchUpMs = 1000;
/** Two pipelines add eight `close` listeners to a socket's own, and past ten Node.js warns of a leak in the log. */
const splicedListeners = 20;
/** Requests up to this size use the pool of connections. That covers every heartbeat without findings. */
const maxPooledBytes = 4 << 10;

export class AgentRouter {
  readonly #peers: Peers;
  readonly #clusters: LinkedClusters;
  readonly #runtime: Runtime;
  /** How many tunnels pass through this replica. */
  relayed = 0;

  constructor(peers: Peers, clusters: LinkedClusters, runtime: Runtime) {
    this.#peers = peers;
    this.#clusters = clusters;
    this.#runtime = runtime;
  }

  get testEveryMs(): number {
    return this.#clusters.testEveryMs;
  }

  /** Resolves with false if the request is this replica's to serve. The owner checks the agent's token. */
  async forward(request: IncomingMessage, response: ServerResponse): Promise<boolean> {
    const { membership } = this.#peers;
    const { clock, signal } = this.#runtime;
    if (membership.replicas.length === 1 && membership.isSelf(membership.replicas[0])) return false;
    const name = claimedCluster(request.headers.authorization);
    if (!this.#clusters.withLeaving.has(name) || membership.owns(name)) return false;
    const link = this.#peers.linkTo(membership.ranking(name)[0]);
    // A request is never relayed twice, so that replicas whose views differ make no loop.
    if (link && request.headers[viaHeader] === undefined) {
      await this.#relay(link, request, response);
      return true;
    }
    using scope = new Scope(signal);
    scope.setDeadline(clock, catchUpMs, () => `${name} is moving to another replica`);
    await membership.changes.until(() => membership.owns(name), scope.signal);
    return false;
  }

  /** Tells the agent to dial again before the replica that its tunnel passes through has stopped. */
  watchRoute(request: IncomingMessage, tunnel: Tunnel): void {
    const { membership } = this.#peers;
    const via = request.headers[viaHeader];
    if (via === undefined) return;
    const isStopping = (): boolean =>
      membership.replicas.some(({ instanceId, draining }) => instanceId === via && draining);
    if (isStopping()) return tunnel.drain();
    const reroute = async (): Promise<void> => {
      await membership.changes.until(isStopping, tunnel.closed);
      await sleep(this.#runtime.clock, this.drawRerouteMs(), tunnel.closed);
      tunnel.drain();
    };
    // It rejects only when the tunnel closes.
    reroute().catch(() => {});
  }

  /**
   * Picks how long a connection may stay on a stopping replica that only relays it. Such a connection still works, so
   * it lets the clusters that have changed owner dial first, as those cannot be read until they have.
   */
  drawRerouteMs(): number {
    return Math.min(this.#clusters.returnMs, longestDrainMs / 3) * (0.5 + Math.random());
  }

  async #relay(link: PeerLink, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { name, address } = link.replica;
    // The body is read first, so that a slow sender holds no connection of the pool.
    const isShort = !request.headers.upgrade && Number(request.headers['content-length']) <= maxPooledBytes;
    const body = isShort ? await buffer(request) : undefined;
    using scope = new Scope(link.life.signal);
    scope.setDeadline(this.#runtime.clock, peerTimers.silenceMs, () => `no answer from replica ${name}`);
    const headers = { ...request.headers, [viaHeader]: this.#peers.membership.self.instanceId };
    const onward = send(`https://${address}`, {
      ...link.connection,
      ...(body && { agent: link.pool }),
      method: request.method,
      path: request.url,
      headers,
    });
    const answered = new Promise<[IncomingMessage, Socket?, Buffer?]>((resolve, reject) => {
      onward.on('error', (cause) =>
        reject(new FedError('Unknown', `replica ${name}: ${cause.message}`, { cause })),
      );
      onward.once('response', (answer) => resolve([answer]));
      onward.once('upgrade', (...upgraded) => resolve(upgraded));
    });
    if (body || request.headers.upgrade) onward.end(body);
    else request.pipe(onward);
    const [answer, socket, head] = await abortable(answered, scope.signal).catch((error: unknown) => {
      onward.destroy();
      throw error;
    });
    // If we mean to close the connection, the owner's keep-alive header must not override that.
    const isLast = !socket && !response.shouldKeepAlive;
    response
      .writeHead(
        answer.statusCode ?? 502,
        isLast ? { ...answer.headers, connection: 'close' } : answer.rawHeaders,
      )
      .flushHeaders();
    if (!socket) return await pipeline(answer, response, { signal: scope.signal });
    scope.clearDeadline();
    if (head) socket.unshift(head);
    await this.#splice(request.socket, socket, scope.signal);
  }

  /** This needs no timeout, since the two ends ping each other and close a tunnel that goes silent. */
  async #splice(agent: Socket, owner: Socket, signal: AbortSignal): Promise<void> {
    this.relayed++;
    owner.setNoDelay();
    for (const socket of [agent, owner]) socket.setMaxListeners(splicedListeners);
    try {
      await Promise.race([pipeline(agent, owner, { signal }), pipeline(owner, agent, { signal })]);
    } catch {
      // A cut is how tunnels end, and both ends see it.
    } finally {
      this.relayed--;
      for (const socket of [agent, owner]) socket.destroySoon();
    }
  }
}
