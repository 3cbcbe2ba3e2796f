import type { Runtime } from '../../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import type { LastKnownCache } from '../../cache/index.ts';
import type { ClusterEntry, ClusterRegistry } from '../../clusters/index.ts';
import type { Membership, Peers } from '../../peers/index.ts';
import type { Store } from '../../store/index.ts';

export interface FilesContext extends Runtime {
  api: ApiClient;
  registry: ClusterRegistry;
  peers: Peers;
  membership: Membership;
  caches: LastKnownCache;
  store: Store;
  /** The registry's clusters, also those that are leaving, by their IDs in the store. */
  entries: ReadonlyMap<string, ClusterEntry>;
}
