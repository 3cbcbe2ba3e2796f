import type { HubList, HubReplica } from '../../../../shared/api/endpoints.ts';
import type { StoreHealth } from '../../../../shared/api/store-health.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import type { ClusterRegistry } from '../../clusters/index.ts';
import { firstRecord, type Gossip, peerCallMs, type Peers, type Replica } from '../../peers/index.ts';
import type { ProxyCall } from './request.ts';
import { visibleStore } from './store-report.ts';

interface Share {
  type: 'share';
  state: HubReplica['state'];
  memoryBytes: number;
  store?: StoreHealth;
  owned: string[];
  /** A cluster's name for each tunnel that the replica holds. */
  held: string[];
  isOverloaded: boolean;
  /** The names of the replicas that it cannot reach. */
  unreachable: string[];
}

/** Each replica reports what it really holds, since the membership only says what it should. */
export function createHubLister(
  peers: Peers,
  gossip: Gossip,
  registry: ClusterRegistry,
  store: { readonly health: StoreHealth },
): (request: ProxyCall) => Promise<HubList> {
  const { membership } = peers;
  peers.provide('share', async function* (): AsyncGenerator<Share> {
    const entries = [...registry.entries.values()];
    yield {
      type: 'share',
      state: !membership.holdsLease ? 'LeaseLapsed' : membership.self.draining ? 'Draining' : 'Ready',
      memoryBytes: process.memoryUsage.rss(),
      store: store.health,
      owned: entries.filter(({ health }) => health.isOwned).map(({ name }) => name),
      held: entries.flatMap(({ name, links }) => links.routes.flatMap(({ holder }) => (holder ? [] : name))),
      isOverloaded: gossip.load().isOverloaded,
      unreachable: peers.links.flatMap((link) =>
        link.unreachableSince === undefined ? [] : link.replica.name,
      ),
    };
  });

  return async ({ rights, clock, signal }) => {
    const names = [...registry.entries.keys()];
    const maySee = await Promise.all(names.map((name) => rights.maySee(name)));
    const visible = new Set(names.filter((_, index) => maySee[index]));
    const refusal = visible.size > 0 ? undefined : rights.explainHidden();
    if (refusal) throw refusal;
    const unowned = new Set(visible);
    const shares = new Map<string, Share>();

    async function describe(replica: Replica): Promise<HubReplica> {
      const { name, version } = replica;
      using scope = new Scope(signal).setDeadline(clock, peerCallMs);
      try {
        const share = await firstRecord<Share>(peers.call(replica, { service: 'share' }, scope.signal));
        const { state, memoryBytes } = share;
        const owned = share.owned.filter((cluster) => visible.has(cluster));
        const tunnels = share.held.filter((cluster) => visible.has(cluster)).length;
        if (state !== 'LeaseLapsed') for (const cluster of owned) unowned.delete(cluster);
        shares.set(name, share);
        return { name, state, version, clusters: owned.length, tunnels, memoryBytes, store: share.store };
      } catch (error) {
        signal.throwIfAborted();
        const due = [...visible].filter(
          (cluster) => membership.ranking(cluster)[0]?.instanceId === replica.instanceId,
        );
        const problem = FedError.from(error).message;
        return { name, state: 'NoAnswer', version, clusters: due.length, problem };
      }
    }
    const items = await Promise.all(membership.replicas.map(describe));
    for (const item of items) {
      item.problem ??= problemOf(item.name, shares);
      item.store &&= await visibleStore(item.store, rights);
    }
    return { items, unowned: unowned.size };
  };
}

function problemOf(name: string, shares: Map<string, Share>): string | undefined {
  const { state, isOverloaded, unreachable = [] } = shares.get(name) ?? {};
  if (state === 'LeaseLapsed') return 'it cannot renew its Lease';
  // A replica that does not answer has a problem of its own, and one that is stopping closes its port.
  const cutOff = unreachable.filter((other) => shares.get(other)?.state === 'Ready');
  if (cutOff.length > 0) return `it cannot reach replica ${cutOff.join(' or ')}`;
  return isOverloaded ? 'it is short of CPU, or is admitting many agents' : undefined;
}
