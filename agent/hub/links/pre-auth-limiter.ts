import type { Server } from 'node:https';
import type { Socket } from 'node:net';
import type { Runtime } from '../../../shared/base/runtime.ts';

/** This covers the handshake and the first request, even on a slow link to a busy hub. */
export const preAuthTimeoutMs = 20_000;
/** 1,000 clusters return at once with two pods each, and a pod has a tunnel, a heartbeat and at times a test. */
export const maxPreAuthConnections = 5000;

interface PendingConnection {
  /** The TCP socket beneath TLS. */
  socket: Socket;
  cancelDeadline(): void;
  hasRequested?: boolean;
}

/**
 * Limits the connections on which no agent has authenticated yet. Each gets one request and a fixed time. When there
 * are too many, the oldest is closed: an agent needs its slot for only a few round trips, so holding slots locks
 * nobody out. There is no limit per address, since a whole fleet may come through one ingress.
 */
export class PreAuthLimiter {
  /** The connections by `keyOf`, oldest first. */
  readonly #waiting = new Map<string, PendingConnection>();
  /** The key of each TLS socket that is still unauthenticated. */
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

  /** Refuses a second request before authentication, since pipelined requests would otherwise all run at once. */
  allowRequest(socket: Socket): boolean {
    const key = this.#keys.get(socket);
    if (key === undefined) return true;
    const pending = this.#waiting.get(key);
    if (!pending || pending.hasRequested) return false;
    pending.hasRequested = true;
    return true;
  }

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
      this.#dismiss(oldest);
      log.warn(`closed the oldest unauthenticated connection, as they are at the limit of ${this.#max}`);
    }
    // A socket that was reset at once has no addresses from which to make a key.
    if (socket.remotePort === undefined) return void socket.destroy();
    const key = keyOf(socket);
    this.#dismiss(key);
    const cancelDeadline = clock.after(preAuthTimeoutMs, () => this.#dismiss(key));
    this.#waiting.set(key, { socket, cancelDeadline });
    socket.once('close', () => {
      if (this.#waiting.get(key)?.socket === socket) this.#forget(key);
    });
  }

  #dismiss(key: string): void {
    this.#waiting.get(key)?.socket.destroy();
    this.#forget(key);
  }

  #forget(key: string): void {
    this.#waiting.get(key)?.cancelDeadline();
    this.#waiting.delete(key);
  }
}

/** Node.js has no public link from a TLS socket to the one beneath it. */
function keyOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
