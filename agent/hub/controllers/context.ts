import type { Runtime } from '../../../shared/base/runtime.ts';
import type { RateLimiter } from '../../../shared/base/work-queue.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { LastKnownCache } from '../cache/index.ts';
import type { EventRecorder } from '../clusters/events.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import type { Membership } from '../peers/membership.ts';
import type { Peers } from '../peers/peers.ts';

export interface ControllerContext extends Runtime {
  api: ApiClient;
  registry: ClusterRegistry;
  peers: Peers;
  /** Says which keys this replica owns. That is certain only while `holdsLease` is true. */
  membership: Membership;
  caches: LastKnownCache;
  events: EventRecorder;
  /** Admits the keys of `addRateLimited`, which wait until the hub has time to spare. */
  limiter: RateLimiter;
}
