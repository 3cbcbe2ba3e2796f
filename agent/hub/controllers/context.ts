import type { RateLimiter } from '../../../shared/base/limiters.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { LastKnownCache } from '../cache/index.ts';
import type { ClusterRegistry, EventRecorder } from '../clusters/index.ts';
import type { Membership, Peers } from '../peers/index.ts';
import type { Store } from '../store/index.ts';

export interface ControllerContext extends Runtime {
  api: ApiClient;
  registry: ClusterRegistry;
  peers: Peers;
  /** Says which keys this replica owns. That is certain only while `holdsLease` is true. */
  membership: Membership;
  caches: LastKnownCache;
  store: Store;
  recordEvent: EventRecorder;
  /** Admits the keys of `addRateLimited`, which wait until the hub has time to spare. */
  limiter: RateLimiter;
}
