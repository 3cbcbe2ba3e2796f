import type { ServerResponse } from 'node:http';
import type { Server } from 'node:https';
import type { Socket } from 'node:net';
import type { Runtime } from '../../../shared/base/runtime.ts';

/** For the handshake and the first request together, on a link that is slow to a hub that is busy. */
export const preAuthTimeoutMs = 20_000;
/** 1,000 clusters return at once with two pods each, and a pod has a tunnel, a heartbeat and at times a test. */
export const maxPreAuthConnections = 5000;

interface PendingConnection {
  /** The one beneath TLS. */
  socket: Socket;
  cancelDeadline(): void;
  /** To its one request. */
  response?: ServerResponse;
}

/**
 * The connections on which no agent has logged in yet. Each gets one request and a fixed time. When there are too
 * many the oldest goes, not the newest: an agent needs its place for a few round trips only, so holding places
 * locks nobody out. Addresses count for nothing, since a whole fleet may come through one ingress.
 */
export class PreAuthLimiter {
  /** Oldest first. */
  readonly #waiting = new Map<string, PendingConnection>();
  /** By their TLS sockets, which are all that a request shows. */
  readonly #keys = new WeakMap<Socket, string>();
  readonly #runtime: Pick<Runtime, 'clock' | 'log'>;
  readonly #max: number;

  constructor(server: Server, runtime: Pick<Runtime, 'clock' | 'log'>, max: number) {
    this.#runtime = runtime;
    this.#max = max;
    server.on('connection', (socket: Socket) => this.#add(socket));
    server.prependListener('secureConnection', (socket: Socket) => this.#keys.set(socket, keyOf(socket)));
  }

  has(socket: Socket): boolean {
    return this.#keys.has(socket);
  }

  /** False for a stranger's second request. Requests sent in a row would otherwise all be at work at once. */
  mayAsk(socket: Socket, response: ServerResponse): boolean {
    const key = this.#keys.get(socket);
    if (key === undefined) return true;
    const stranger = this.#waiting.get(key);
    if (!stranger || (stranger.response && !isAccepted(stranger))) return false;
    if (stranger.response) this.admit(socket);
    stranger.response = response;
    return true;
  }

  /** An agent has logged in on it. */
  admit(socket: Socket): void {
    const key = this.#keys.get(socket);
    if (key === undefined) return;
    this.#keys.delete(socket);
    this.#forget(key);
  }

  #add(socket: Socket): void {
    const { clock, log } = this.#runtime;
    if (this.#waiting.size >= this.#max) {
      const [oldest = ''] = this.#waiting.keys();
      if (this.#dismiss(oldest))
        log.warn(`closed the oldest connection with no login, as they are at the limit of ${this.#max}`);
    }
    // One that was reset at once has no addresses to be told by.
    if (socket.remotePort === undefined) return void socket.destroy();
    const key = keyOf(socket);
    this.#dismiss(key);
    const cancelDeadline = clock.after(preAuthTimeoutMs, () => this.#dismiss(key));
    this.#waiting.set(key, { socket, cancelDeadline });
    socket.once('close', () => {
      if (this.#waiting.get(key)?.socket === socket) this.#forget(key);
    });
  }

  /** Whether it was closed. */
  #dismiss(key: string): boolean {
    const stranger = this.#waiting.get(key);
    this.#forget(key);
    if (!stranger || isAccepted(stranger)) return false;
    stranger.socket.destroy();
    return true;
  }

  #forget(key: string): void {
    this.#waiting.get(key)?.cancelDeadline();
    this.#waiting.delete(key);
  }
}

/** That another replica has accepted a login shows only by the answer that is being passed on. */
function isAccepted({ response }: PendingConnection): boolean {
  return response?.headersSent === true && [101, 200].includes(response.statusCode);
}

/** Node.js has no public link from a TLS socket to the one beneath it. */
function keyOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
