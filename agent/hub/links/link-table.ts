import type { Socket } from 'node:net';
import type { Clock } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { Claims } from '../../../shared/tunnel/messages.ts';
import { AgentLink } from './agent-link.ts';

/** The running agents of one cluster. */
export class LinkTable {
  readonly #byAgent = new Map<string, AgentLink>();
  readonly #clock: Clock;
  readonly #onChange: () => void;
  /** The last heartbeat of those that are gone. */
  #earlierBeatAt = -Infinity;

  constructor(clock: Clock, onChange: () => void) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  /** Oldest first. */
  get all(): AgentLink[] {
    return [...this.#byAgent.values()];
  }

  /** Infinite if there has been none. */
  get heartbeatAgeMs(): number {
    const times = this.all.map(({ heartbeatAt = -Infinity }) => heartbeatAt);
    return this.#clock.now() - Math.max(this.#earlierBeatAt, ...times);
  }

  get isBeating(): boolean {
    return this.heartbeatAgeMs < (this.all.at(-1)?.timers.detectionMs ?? 0);
  }

  get areWell(): boolean {
    return this.#byAgent.size > 0 && this.all.every(({ isWell }) => isWell);
  }

  of(claims: Claims): AgentLink {
    const link = this.#byAgent.get(claims.agent) ?? new AgentLink(claims, this.#clock, this.#onChange);
    this.#byAgent.set(claims.agent, link);
    return link;
  }

  /** Sends them all to another replica. */
  retire(): void {
    for (const link of this.#remove(this.all)) link.retire();
    this.#earlierBeatAt = -Infinity;
  }

  close(reason: FedError): void {
    for (const link of this.#remove(this.all)) link.close(reason);
  }

  forgetSilent(): void {
    const now = this.#clock.now();
    const silent = this.all.filter(
      ({ tunnel, signals, timers }) => !tunnel && now - signals.heardAt >= timers.detectionMs,
    );
    for (const link of this.#remove(silent)) link.close(new FedError('Timeout', 'the agent has gone silent'));
  }

  #remove(links: AgentLink[]): AgentLink[] {
    for (const { claims, heartbeatAt = -Infinity } of links) {
      this.#byAgent.delete(claims.agent);
      this.#earlierBeatAt = Math.max(this.#earlierBeatAt, heartbeatAt);
    }
    return links;
  }
}

type Counted = Pick<Socket, 'bytesRead' | 'bytesWritten'>;

/** What has happened to one cluster since this hub learnt of it. */
export class ClusterTally {
  tunnelsOpened = 0;
  readonly answers: Record<ClusterCoverage['state'], number> = { fresh: 0, stale: 0, missing: 0 };
  readonly #sockets = new Set<Counted>();
  readonly #closed = { bytesRead: 0, bytesWritten: 0 };

  addTunnel(socket: Counted, closed: AbortSignal): void {
    this.tunnelsOpened++;
    this.#sockets.add(socket);
    closed.addEventListener('abort', () => {
      this.#sockets.delete(socket);
      this.#closed.bytesRead += socket.bytesRead;
      this.#closed.bytesWritten += socket.bytesWritten;
    });
  }

  bytes(direction: keyof Counted): number {
    return [...this.#sockets].reduce((total, socket) => total + socket[direction], this.#closed[direction]);
  }
}
