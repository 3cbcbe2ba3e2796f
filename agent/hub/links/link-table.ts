import type { Socket } from 'node:net';
import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import type { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Notifier } from '../../../shared/base/runtime.ts';
import { type Claims, faultOf } from '../../../shared/tunnel/messages.ts';
import type { PeerLink } from '../peers/index.ts';
import { AgentLink } from './agent-link.ts';
import { AgentView, type Holder, type Route } from './agent-view.ts';
import type { ClusterSignals, LinkSignals } from './signals.ts';

type ByteCounts = Pick<Socket, 'bytesRead' | 'bytesWritten'>;

/** What a table needs of its replica. `LinkHost` implements it. */
interface Host {
  readonly clock: Clock;
  /** This replica's signals of the cluster have changed. */
  publish(key: string, isUrgent: boolean): void;
  /** One of this replica's links has begun, changed or ended. */
  track(link: AgentLink, view: AgentView): void;
}

/** One cluster's agents: this replica's links to them, and a view of each that joins the signals of all replicas. */
export class LinkTable {
  /** The cluster's name and UID, by which the replicas refer to it. */
  readonly key: string;
  /** Notified of a signal that is news, such as a tunnel that has opened or a probe that has failed. */
  readonly changes = new Notifier();
  /** Called for every other signal. */
  onRoutine: (() => void) | undefined;
  readonly traffic = new TunnelTraffic();
  /** When a read last worked through a tunnel of any agent, also of one that is gone. */
  workedAt = -Infinity;
  /** When the last heartbeat came from any agent. */
  heartbeatAt = -Infinity;
  readonly #host: Host;
  readonly #links = new Map<string, AgentLink>();
  readonly #views = new Map<string, AgentView>();
  #refusals: Map<Holder, ClusterSignals['refusal']> | undefined;

  constructor(key: string, host: Host) {
    this.key = key;
    this.#host = host;
  }

  /** Its agents on all replicas, in the order in which this replica learnt of them. */
  get agents(): AgentView[] {
    for (const [id, view] of this.#views) if (view.isGone) this.#views.delete(id);
    return [...this.#views.values()];
  }

  get routes(): Route[] {
    return [...this.#views.values()].flatMap(({ routes }) => routes);
  }

  get hasTunnel(): boolean {
    return this.routes.length > 0;
  }

  /** The newest refusal that any replica has recorded. */
  get refusal(): ClusterSignals['refusal'] {
    return [...(this.#refusals?.values() ?? [])].sort((a, b) => (b?.at ?? 0) - (a?.at ?? 0))[0];
  }

  /** What this replica publishes. */
  get signals(): ClusterSignals | undefined {
    const links = [...this.#links.values()].map(({ signals }) => signals);
    const refusal = this.#refusals?.get(undefined);
    return links.length > 0 || refusal ? { links, refusal } : undefined;
  }

  /** This replica's link to the agent, if it has one. */
  find(agent: string): AgentLink | undefined {
    return this.#links.get(agent);
  }

  /** This replica's link to the agent, which begins if there is none. */
  of(claims: Claims): AgentLink {
    const link = this.find(claims.agent) ?? new AgentLink(claims, this.#host.clock, this.#onLinkChange);
    this.#links.set(claims.agent, link);
    return link;
  }

  /** Disconnects every agent from this replica. Those that still hold the right key connect again. */
  close(reason: FedError): void {
    for (const link of this.#links.values()) link.close(reason);
  }

  /** Records why this replica refused an agent, or forgets that. */
  setRefusal(error: FedError | undefined): void {
    const refusal = error && { ...faultOf(error), at: this.#host.clock.now() };
    if (!refusal && !this.#refusals?.has(undefined)) return;
    const isNews = this.#storeRefusal(undefined, refusal);
    this.#host.publish(this.key, isNews);
    this.#announce(isNews);
  }

  /** Takes all that another replica has of this cluster. */
  receive(from: PeerLink, { links, refusal }: ClusterSignals = { links: [] }): void {
    let isNews = this.#storeRefusal(from, refusal);
    for (const [id, view] of this.#views)
      if (!links.some(({ claims }) => claims.agent === id)) isNews = view.update(from, undefined) || isNews;
    for (const signals of links) isNews = this.#absorb(from, signals) || isNews;
    if (isNews) this.#trackLinks();
    this.#announce(isNews);
  }

  readonly #onLinkChange = (link: AgentLink): void => {
    const { agent } = link.signals.claims;
    const view = this.#viewOf(link.signals.claims);
    if (link.isClosed) this.#links.delete(agent);
    const isNews = link.isClosed ? view.update(undefined, undefined) : this.#absorb(undefined, link.signals);
    if (isNews) this.#host.track(link, view);
    // Without a working tunnel, any heartbeat may be the one that shows the cause.
    this.#host.publish(this.key, isNews || !view.hasWorkingTunnel);
    this.#announce(isNews);
  };

  #trackLinks(): void {
    for (const link of this.#links.values()) this.#host.track(link, this.#viewOf(link.signals.claims));
  }

  #viewOf(claims: Claims): AgentView {
    const view = this.#views.get(claims.agent) ?? new AgentView(claims, this.#host.clock);
    this.#views.set(claims.agent, view);
    return view;
  }

  #absorb(holder: Holder, signals: LinkSignals): boolean {
    const { probedAt = -Infinity, heartbeatAt = -Infinity, tunnel } = signals;
    this.workedAt = Math.max(this.workedAt, tunnel?.workedAt ?? probedAt);
    this.heartbeatAt = Math.max(this.heartbeatAt, heartbeatAt);
    return this.#viewOf(signals.claims).update(holder, signals);
  }

  #storeRefusal(holder: Holder, refusal: ClusterSignals['refusal']): boolean {
    const before = this.#refusals?.get(holder);
    if (refusal) (this.#refusals ??= new Map()).set(holder, refusal);
    else this.#refusals?.delete(holder);
    return before?.message !== refusal?.message;
  }

  #announce(isNews: boolean): void {
    if (isNews) this.changes.notify();
    else this.onRoutine?.();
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
  readonly object: MemberCluster;
  readonly links: LinkTable;
  /** Shows users why an agent that proved its token or key was refused. */
  reportRefusal(error: FedError): void;
  /** As `reportRefusal`, for a refusal that anybody could have caused. */
  reportUnprovenRefusal(error: FedError): void;
}

/** What the agents' listener needs of the `ClusterRegistry`, which documents these members. */
export interface LinkedClusters {
  readonly entries: ReadonlyMap<string, LinkedCluster>;
  readonly withLeaving: ReadonlyMap<string, LinkedCluster>;
  readonly share: number;
  readonly testEveryMs: number;
}
