import { FedError } from '../../../shared/base/errors.ts';
import type { Clock } from '../../../shared/base/runtime.ts';
import type { Claims, StreamRequest } from '../../../shared/tunnel/messages.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import type { Gossip, Peers, Topic } from '../peers/index.ts';
import type { AgentLink } from './agent-link.ts';
import type { AgentView, Route } from './agent-view.ts';
import { HeartbeatRequests } from './heartbeat-requests.ts';
import { LinkTable } from './link-table.ts';
import { type ClusterSignals, shiftSignals } from './signals.ts';

/** Names a tunnel to the replica that holds it. */
export interface TunnelAddress {
  key: string;
  agent: string;
  id: number;
}

/** The links of all clusters on this replica. It publishes their signals, and lets every replica use their tunnels. */
export class LinkHost {
  readonly clock: Clock;
  readonly deadlines: Clock;
  readonly heartbeatRequests: HeartbeatRequests;
  /** This replica's links, oldest first. */
  readonly links = new Set<AgentLink>();
  /** The links with a tunnel that their agent has not replaced by a working one. */
  readonly needed = new Set<AgentLink>();
  readonly #tables = new Map<string, LinkTable>();
  readonly #peers: Peers;
  readonly #gossip: Gossip;
  readonly #signals: Topic<ClusterSignals>;

  constructor(peers: Peers, gossip: Gossip) {
    ({ clock: this.clock, deadlines: this.deadlines } = peers.clocks);
    this.#gossip = gossip;
    this.heartbeatRequests = new HeartbeatRequests(peers);
    this.#peers = peers;
    this.#signals = gossip.topic<ClusterSignals>('signals', {
      keys: () => this.#tables.keys(),
      read: (key) => this.#tables.get(key)?.signals,
      shift: shiftSignals,
      changed: (key, from, signals) => this.#tables.get(key)?.receive(from, signals),
    });
    // The bytes pass through unopened, so the replica that asked reads them as it would from a tunnel of its own.
    peers.providePipe('relay', async ({ input }, outer) => {
      const { request, ...address } = input as TunnelAddress & { request: StreamRequest };
      try {
        const inner = this.tunnelAt(address).open(request, outer.signal);
        if (request.type === 'request' && request.hasBody) void inner.writeAll(outer);
        await outer.writeAll(inner);
      } catch (error) {
        outer.reset(FedError.from(error));
      }
    });
  }

  /** Returns this replica's link to an agent that has just reached it. Throws if nobody would hear of the agent here. */
  admit(table: LinkTable, claims: Claims): AgentLink {
    if (this.#gossip.isExcluded) throw new FedError('HubDown', 'this replica is cut off from the others');
    return table.of(claims);
  }

  /** The table lasts until the signal aborts. */
  addTable(key: string, signal: AbortSignal): LinkTable {
    const table = new LinkTable(key, this);
    this.#tables.set(key, table);
    signal.addEventListener('abort', () => {
      this.#tables.delete(key);
      this.publish(key, false);
    });
    // Another replica may have learnt of the cluster first.
    for (const link of this.#peers.links) table.receive(link, this.#signals.get(key, link));
    return table;
  }

  /** Opens a stream to an agent, in one hop at most. Whichever part of the route fails, it fails with `TunnelDown`. */
  open({ key }: LinkTable, route: Route, request: StreamRequest, signal: AbortSignal): Stream {
    const address = addressOf(key, route);
    if (!route.holder) return this.tunnelAt(address).open(request, signal);
    return route.holder.open({ service: 'relay', cluster: key, input: { ...address, request } }, signal);
  }

  tunnelAt({ key, agent, id }: TunnelAddress): Tunnel {
    const link = this.#tables.get(key)?.find(agent);
    if (link?.tunnel && link.signals.tunnel?.id === id) return link.tunnel;
    throw new FedError('TunnelDown', 'the tunnel has closed');
  }

  publish(key: string, isUrgent: boolean): void {
    this.#signals.publish(key, isUrgent);
  }

  track(link: AgentLink, view: AgentView): void {
    const { tunnel, isClosed } = link;
    const isReplaced = tunnel?.draining.aborted === true && view.routes.some(isSound);
    if (isReplaced) tunnel.retire();
    if (isClosed) this.links.delete(link);
    else this.links.add(link);
    if (tunnel && !isReplaced) this.needed.add(link);
    else this.needed.delete(link);
  }
}

export function addressOf(key: string, { agent, tunnel }: Route): TunnelAddress {
  return { key, agent: agent.claims.agent, id: tunnel.id };
}

/** Whether its probes succeed, and it is going to stay. */
export function isSound({ tunnel, holder }: Route): boolean {
  return tunnel.workedAt !== undefined && !tunnel.isDraining && holder?.isCurrent !== false;
}
