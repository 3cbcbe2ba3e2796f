import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Agent, type AgentOptions } from 'node:https';
import { WebSocket } from 'ws';
import { minIntervalMs } from '../../../shared/api/settings.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { abortable, type Clock, Scope } from '../../../shared/base/runtime.ts';
import { networkError } from '../../../shared/kube/errors.ts';
import { type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import { maxStreams, Tunnel, websocketOptions } from '../../../shared/tunnel/tunnel.ts';
import type { Replica } from './replica.ts';

/**
 * Replicas call each other through the same kind of tunnel as agents use, over mutual TLS, and do not validate each
 * other's records. A change that an older replica would misread needs a new path, as both run during a rolling update.
 */
export const peerPath = '/fed/v1/peer';

/** The name in every replica's peer certificate. */
export const peerName = 'peer.fed-hub.invalid';

/** A replica that relays an agent's request puts its own instance ID in this header. */
export const viaHeader = 'fed-via';

/** Replicas are close to each other, so a paused one is noticed well before its Lease expires. */
export const peerTimers: Timers = { ...timersFor(minIntervalMs), silenceMs: 5000 };

export interface PeerCall {
  service: string;
  cluster?: string;
  input?: unknown;
  /** Whether it is unsafe to repeat, in which case the caller must be told if the answer is lost. */
  isWrite?: boolean;
}

export interface PeerRecord {
  type: string;
  bytes?: Uint8Array;
}

/** Answers one kind of call. `upload` is what the caller writes. */
export type Service = (
  call: PeerCall,
  signal: AbortSignal,
  upload?: AsyncIterable<Buffer>,
) => AsyncIterable<PeerRecord>;

interface Slot {
  tunnel: Promise<Tunnel>;
  calls: number;
}

/** This leaves room for streams whose reset is still on its way. */
const callsPerTunnel = maxStreams - 32;

/** This is enough for the heartbeats of 1,000 agents while each takes 80 ms. */
const pooledConnections = 32;

/** Our connections to one other replica. When it cannot be reached, a call fails with `Unknown`. */
export class PeerLink {
  readonly replica: Replica;
  /** Ends when the replica leaves, which closes every connection. */
  readonly life: Scope;
  /** Since when its catalogue feed has been failing. A replica that has just joined counts as reachable. */
  unreachableSince: number | undefined;
  /** Short requests share these connections, or a slow replica would be sent a new handshake for each. */
  readonly pool = new Agent({ keepAlive: true, maxSockets: pooledConnections });
  readonly #agent = new Agent();
  readonly #tls: () => AgentOptions;
  readonly #clock: Clock;
  readonly #slots = new Set<Slot>();

  constructor(replica: Replica, tls: () => AgentOptions, clock: Clock, signal: AbortSignal) {
    this.replica = replica;
    this.#tls = tls;
    this.#clock = clock;
    this.life = new Scope(signal);
    this.life.signal.addEventListener('abort', () => {
      this.#agent.destroy();
      this.pool.destroy();
      const gone = new FedError('Cancelled', 'the replica has left');
      // A failed dial has already been reported to its callers.
      for (const { tunnel } of this.#slots)
        tunnel.then(
          (open) => open.close(gone),
          () => {},
        );
    });
  }

  get connection(): AgentOptions & { agent: Agent } {
    return { ...this.#tls(), agent: this.#agent };
  }

  async *call(
    call: PeerCall,
    signal: AbortSignal,
    upload?: AsyncIterable<Uint8Array>,
  ): AsyncGenerator<unknown> {
    const slot = [...this.#slots].find(({ calls }) => calls < callsPerTunnel) ?? this.#addSlot();
    slot.calls++;
    let tunnel: Tunnel | undefined;
    try {
      tunnel = await abortable(slot.tunnel, signal);
      using stream = tunnel.open(call, signal);
      if (upload) void stream.writeAll(upload);
      yield* decodeRecords(stream);
    } catch (error) {
      signal.throwIfAborted();
      if (tunnel && !tunnel.closed.aborted && !hasCode(error, 'Cancelled')) throw error;
      const { message } = FedError.from(tunnel?.closed.reason ?? error);
      const warning =
        tunnel && call.isWrite ? '; the request was not sent again, and may have taken effect' : '';
      throw new FedError(
        'Unknown',
        `its hub replica ${this.replica.name} does not answer (${message})${warning}`,
      );
    } finally {
      slot.calls--;
    }
  }

  #addSlot(): Slot {
    const slot = { tunnel: this.#dial(), calls: 0 };
    const remove = (): void => void this.#slots.delete(slot);
    this.#slots.add(slot);
    slot.tunnel.then(({ closed }) => closed.addEventListener('abort', remove), remove);
    return slot;
  }

  async #dial(): Promise<Tunnel> {
    const clock = this.#clock;
    const { address } = this.replica;
    using scope = new Scope(this.life.signal);
    scope.setDeadline(clock, peerTimers.silenceMs, () => `no answer from ${address}`);
    const websocket = new WebSocket(`wss://${address}${peerPath}`, {
      ...websocketOptions,
      ...this.connection,
    });
    let tunnel: Tunnel | undefined;
    websocket.once('upgrade', ({ socket }: IncomingMessage) =>
      websocket.once('open', () => (tunnel = new Tunnel(websocket, socket, { clock, timers: peerTimers }))),
    );
    try {
      await abortable(once(websocket, 'upgrade'), scope.signal);
      if (tunnel) return tunnel;
      throw new FedError('ProtocolError', `${address} did not open a websocket`);
    } catch (error) {
      websocket.on('error', () => {}).terminate();
      throw networkError(error, address);
    }
  }
}
