import type { Socket } from 'node:net';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Notifier } from '../../../shared/base/runtime.ts';
import type { Claims } from '../../../shared/tunnel/messages.ts';
import { AgentLink } from './agent-link.ts';

type ByteCounts = Pick<Socket, 'bytesRead' | 'bytesWritten'>;

export class LinkTable {
  /** Notified when an agent's signals change in a way that may change its cluster's health. */
  readonly changes = new Notifier();
  readonly traffic = new TunnelTraffic();
  readonly #byAgent = new Map<string, AgentLink>();
  readonly #clock: Clock;
  /** When the last heartbeat came from an agent that is no longer in the table. */
  #earlierHeartbeatAt = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get all(): AgentLink[] {
    return [...this.#byAgent.values()];
  }

  get hasTunnel(): boolean {
    return this.all.some(({ tunnel }) => tunnel);
  }

  /** The age of the last heartbeat from any agent, or infinity if there has been none. */
  get heartbeatAgeMs(): number {
    const times = this.all.map(({ heartbeatAt = -Infinity }) => heartbeatAt);
    return this.#clock.now() - Math.max(this.#earlierHeartbeatAt, ...times);
  }

  get hasRecentHeartbeat(): boolean {
    return this.heartbeatAgeMs < (this.all.at(-1)?.timers.detectionMs ?? 0);
  }

  get areAllHealthy(): boolean {
    return this.#byAgent.size > 0 && this.all.every(({ isHealthy }) => isHealthy);
  }

  of(claims: Claims): AgentLink {
    const link =
      this.#byAgent.get(claims.agent) ?? new AgentLink(claims, this.#clock, () => this.changes.notify());
    this.#byAgent.set(claims.agent, link);
    return link;
  }

  /** Sends every agent to another replica. */
  retire(): void {
    for (const link of this.#remove(this.all)) link.retire();
    this.#earlierHeartbeatAt = -Infinity;
  }

  /** Disconnects every agent. Those that still hold the right key connect again. */
  close(reason: FedError): void {
    for (const link of this.#remove(this.all)) link.close(reason);
  }

  removeSilent(): void {
    const now = this.#clock.now();
    const silent = this.all.filter(
      ({ tunnel, signals, timers }) => !tunnel && now - signals.heardAt >= timers.detectionMs,
    );
    for (const link of this.#remove(silent)) link.close(new FedError('Timeout', 'the agent has gone silent'));
  }

  #remove(links: AgentLink[]): AgentLink[] {
    for (const { claims, heartbeatAt = -Infinity } of links) {
      this.#byAgent.delete(claims.agent);
      this.#earlierHeartbeatAt = Math.max(this.#earlierHeartbeatAt, heartbeatAt);
    }
    return links;
  }
}

/** Totals over all the tunnels that a cluster has had on this replica, for the metrics. */
class TunnelTraffic {
  tunnelsOpened = 0;
  readonly #open = new Set<ByteCounts>();
  readonly #closed = { bytesRead: 0, bytesWritten: 0 };

  addTunnel(socket: ByteCounts, closed: AbortSignal): void {
    this.tunnelsOpened++;
    this.#open.add(socket);
    closed.addEventListener('abort', () => {
      this.#open.delete(socket);
      this.#closed.bytesRead += socket.bytesRead;
      this.#closed.bytesWritten += socket.bytesWritten;
    });
  }

  bytes(direction: keyof ByteCounts): number {
    return [...this.#open].reduce((total, socket) => total + socket[direction], this.#closed[direction]);
  }
}

export interface LinkedCluster {
  readonly links: LinkTable;
  /** As `links.of`, but throws `Unknown` unless this replica owns the cluster. */
  link(claims: Claims): AgentLink;
  /** Shows users why an agent that proved its token or key was refused. */
  reportRefusal(error: FedError): void;
  /** As `reportRefusal`, for a refusal that anybody could have caused. */
  reportUnprovenRefusal(error: FedError): void;
}

/** What the agents' listener needs of the `ClusterRegistry`, which documents these members. */
export interface LinkedClusters {
  readonly entries: ReadonlyMap<string, LinkedCluster>;
  readonly withLeaving: ReadonlyMap<string, LinkedCluster>;
  readonly testEveryMs: number;
  readonly returnMs: number;
}
