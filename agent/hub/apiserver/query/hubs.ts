import type { HubList, HubReplica } from '../../../../shared/api/endpoints.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import type { ClusterRegistry } from '../../clusters/index.ts';
import { firstRecord, peerCallMs, type Peers, type Replica } from '../../peers/index.ts';
import type { ProxyCall } from './request.ts';

interface Share {
  type: 'share';
  state: HubReplica['state'];
  memoryBytes: number;
  owned: string[];
  /** A cluster's name for each tunnel that the replica holds. */
  held: string[];
}

/** Each replica reports what it really holds, since the membership only says what it should. */
export function createHubLister(
  peers: Peers,
  registry: ClusterRegistry,
): (request: ProxyCall) => Promise<HubList> {
  const { membership } = peers;
  peers.provide('share', async function* (): AsyncGenerator<Share> {
    const entries = [...registry.entries.values()];
    yield {
      type: 'share',
      state: !membership.holdsLease ? 'LeaseLapsed' : membership.self.draining ? 'Draining' : 'Ready',
      memoryBytes: process.memoryUsage.rss(),
      owned: entries.filter(({ health }) => health.isOwned).map(({ name }) => name),
      held: entries.flatMap(({ name, links }) => links.routes.flatMap(({ holder }) => (holder ? [] : name))),
    };
  });

  return async ({ rights, clock, signal }) => {
    const names = [...registry.entries.keys()];
    const maySee = await Promise.all(names.map((name) => rights.maySee(name)));
    const visible = new Set(names.filter((_, index) => maySee[index]));
    const refusal = visible.size > 0 ? undefined : rights.explainHidden();
    if (refusal) throw refusal;
    const unowned = new Set(visible);

    async function describe(replica: Replica): Promise<HubReplica> {
      const { name, version } = replica;
      using scope = new Scope(signal).setDeadline(clock, peerCallMs);
      try {
        const share = await firstRecord<Share>(peers.call(replica, { service: 'share' }, scope.signal));
        const { state, memoryBytes } = share;
        const owned = share.owned.filter((cluster) => visible.has(cluster));
        const tunnels = share.held.filter((cluster) => visible.has(cluster)).length;
        const problem = state === 'LeaseLapsed' ? 'it cannot renew its Lease' : undefined;
        if (!problem) for (const cluster of owned) unowned.delete(cluster);
        return { name, state, version, clusters: owned.length, tunnels, memoryBytes, problem };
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
    return { items, unowned: unowned.size };
  };
}
