import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { AgentOptions } from 'node:https';
import { WebSocket } from 'ws';
import { minIntervalMs } from '../../../shared/api/settings.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { abortable, Scope } from '../../../shared/base/runtime.ts';
import { networkError } from '../../../shared/kube/errors.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import { type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import { Tunnel, type TunnelOptions, websocketOptions } from '../../../shared/tunnel/tunnel.ts';
import type { Replica } from './replica.ts';

/**
 * Replicas call each other through the same kind of tunnel as agents use, over mutual TLS, and do not validate each
 * other's records. A change that an older replica would misread needs a new path, as both run during a rolling update.
 */
export const peerPath = '/fed/v2/peer';

/** The name in every replica's peer certificate. */
export const peerName = 'peer.fed-hub.invalid';

/** Replicas are close to each other, so a paused one is noticed well before its Lease expires. */
export const peerTimers: Timers = { ...timersFor(minIntervalMs), silenceMs: 5000 };

/** One tunnel carries the streams of a whole fleet, each of which also counts toward its own tunnel's limit. */
export const peerTunnelOptions = { timers: peerTimers, maxStreams: Infinity, highWaterBytes: 1 << 20 };

export type PeerClocks = Required<Pick<TunnelOptions, 'clock' | 'deadlines'>>;

export interface PeerCall {
  service: string;
  cluster?: string;
  input?: unknown;
}

export interface PeerRecord {
  type: string;
  bytes?: Uint8Array;
}

/** What a replica says of itself in each batch of its feed. */
export interface Load {
  tunnels: number;
  isOverloaded: boolean;
}

/** Three batches of a feed are due in this time. */
export const lateMs = 1500;

/** Our connection to one other replica. When it cannot be reached, a call fails with `Unknown`. */
export class PeerLink {
  readonly replica: Replica;
  /** Ends when the replica leaves, which closes the connection. */
  readonly life: Scope;
  /** Since when its feed has been failing. A replica that has just joined counts as reachable. */
  unreachableSince: number | undefined;
  /** The time up to which we have all of its feed. */
  heardAt = -Infinity;
  load: Load = { tunnels: 0, isOverloaded: false };
  readonly #tls: () => AgentOptions;
  readonly #clocks: PeerClocks;
  #connecting: Promise<Tunnel> | undefined;
  #tunnel: Tunnel | undefined;

  constructor(replica: Replica, tls: () => AgentOptions, clocks: PeerClocks, signal: AbortSignal) {
    this.replica = replica;
    this.#tls = tls;
    this.#clocks = clocks;
    this.life = new Scope(signal);
    this.life.signal.addEventListener('abort', () =>
      this.#tunnel?.close(
        new FedError('Cancelled', signal.aborted ? 'the hub is stopping' : 'the replica has left'),
      ),
    );
  }

  /** Whether what its feed has told us still holds. */
  get isCurrent(): boolean {
    return this.#clocks.clock.now() - this.heardAt < lateMs;
  }

  /** Opens a stream on the connection that carries the feed, so it fails with `TunnelDown` when the feed does. */
  open(call: PeerCall, signal: AbortSignal): Stream {
    if (!this.#tunnel) throw new FedError('TunnelDown', `hub replica ${this.replica.name} does not answer`);
    return this.#tunnel.open(call, signal);
  }

  async *call(
    call: PeerCall,
    signal: AbortSignal,
    upload?: AsyncIterable<Uint8Array>,
  ): AsyncGenerator<unknown> {
    let tunnel: Tunnel | undefined;
    try {
      tunnel = await abortable((this.#connecting ??= this.#connect()), signal);
      using stream = tunnel.open(call, signal);
      if (upload) void stream.writeAll(upload);
      yield* decodeRecords(stream);
    } catch (error) {
      signal.throwIfAborted();
      if (tunnel && !tunnel.closed.aborted && !hasCode(error, 'Cancelled')) throw error;
      const { message } = FedError.from(tunnel?.closed.reason ?? error);
      throw new FedError('Unknown', `hub replica ${this.replica.name} does not answer (${message})`);
    }
  }

  async #connect(): Promise<Tunnel> {
    const { address } = this.replica;
    const forget = (): void => (this.#connecting = this.#tunnel = undefined);
    using scope = new Scope(this.life.signal);
    scope.setDeadline(this.#clocks.deadlines, peerTimers.silenceMs, () => `no answer from ${address}`);
    const websocket = new WebSocket(`wss://${address}${peerPath}`, { ...websocketOptions, ...this.#tls() });
    websocket.once('upgrade', ({ socket }: IncomingMessage) =>
      websocket.once('open', () => {
        this.#tunnel = new Tunnel(websocket, socket, { ...this.#clocks, ...peerTunnelOptions });
        this.#tunnel.closed.addEventListener('abort', forget);
      }),
    );
    try {
      await abortable(once(websocket, 'upgrade'), scope.signal);
      if (this.#tunnel) return this.#tunnel;
      throw new FedError('ProtocolError', `${address} did not open a websocket`);
    } catch (error) {
      websocket.on('error', () => {}).terminate();
      forget();
      throw networkError(error, address);
    }
  }
}
