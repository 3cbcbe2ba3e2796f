/**
 * Clusters: the registry of MemberClusters, with one `ClusterEntry` for each on every replica. It takes and gives up
 * clusters as the membership changes, and higher layers attach their per-cluster work through its hooks.
 *
 * `entry.member` reads a cluster from any replica, and follows it when it moves. `entry.health` is current only on the
 * owner; elsewhere it is the stored status, so use `liveStatus` or `provenState` where that matters.
 */

import { FedError } from '../../../shared/base/errors.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { RawRequest } from '../../../shared/kube/raw-request.ts';
import type { ListRequest, WatchRequest } from '../../../shared/member/member.ts';
import type { Peers } from '../peers/index.ts';
import { prefetchCatalogue, shareCatalogues } from './catalogues.ts';
import type { StatusAnswer } from './entry.ts';
import type { EventRecorder } from './events.ts';
import { ClusterRegistry } from './registry.ts';

export { type ClusterEntry, liveStatus, provenState } from './entry.ts';
export { type ClusterEvent, createEventRecorder, type EventRecorder } from './events.ts';
export { HubMetrics } from './metrics.ts';
export type { ClusterRegistry } from './registry.ts';

export function createRegistry(peers: Peers, recordEvent: EventRecorder, runtime: Runtime): ClusterRegistry {
  const registry = new ClusterRegistry(peers, recordEvent, runtime);
  provideMemberServices(registry, peers);
  shareCatalogues(registry, peers, runtime);
  registry.onOwned((entry, signal) => prefetchCatalogue(entry, { ...runtime, signal }));
  return registry;
}

function provideMemberServices(registry: ClusterRegistry, { membership }: Peers): void {
  registry.provide<ListRequest>('list', ({ tunnels }, request, signal) => tunnels.list(request, signal));
  registry.provide<WatchRequest>('watch', ({ tunnels }, request, signal) => tunnels.watch(request, signal));
  registry.provide<{ timeoutMs: number; knownHash?: string }>(
    'catalogue',
    async function* ({ tunnels, catalogue }, { timeoutMs, knownHash }, signal) {
      await tunnels.catalogue(timeoutMs, signal);
      const { current } = catalogue;
      yield { type: 'catalogue', bytes: current?.hash === knownHash ? undefined : current?.packed };
    },
  );
  registry.provide<{ head: RawRequest; hasBody: boolean }>(
    'request',
    async function* ({ tunnels }, input, signal, upload) {
      const request = { ...input.head, body: input.hasBody ? upload : undefined };
      const { body, ...head } = await tunnels.request(request, signal);
      yield { type: 'head', ...head };
      for await (const bytes of body) yield { type: 'chunk', bytes };
    },
  );
  registry.provide<boolean>(
    'status',
    async function* ({ health }, withHistory): AsyncGenerator<StatusAnswer> {
      if (!membership.holdsLease)
        throw new FedError('Unknown', `its hub replica ${membership.self.name} cannot renew its Lease`);
      yield {
        type: 'status',
        isProven: health.isProven,
        status: { ...health.liveStatus, history: withHistory ? health.history.changes : undefined },
      };
    },
  );
}
