import type { LiveClusterList, MemberCluster } from '../../shared/api/member-cluster.ts';
import { memberClustersPath } from '../../shared/api/names.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { KubeList } from '../../shared/kube/objects.ts';
import { type Candidate, candidateOf } from '../../shared/placement/schedule.ts';
import type { ControlPlane } from '../control-plane.ts';
import { askHub } from '../hub/ask-hub.ts';

/** The hub's verdicts of this moment, or why there are none. Only they show that a stored status is kept current. */
export type LiveFleet = MemberCluster[] | FedError;

export async function askLiveFleet(plane: ControlPlane): Promise<LiveFleet> {
  try {
    return (await askHub<LiveClusterList>(plane, '/clusters', { selection: '{}' })).items;
  } catch (error) {
    // The hub's answer when no cluster has joined.
    return hasCode(error, 'Usage') ? [] : FedError.from(error);
  }
}

/** The clusters that the scheduler may use. Stored ones need no hub, but only an administrator may read them. */
export async function listCandidates({ client }: ControlPlane, live: LiveFleet): Promise<Candidate[]> {
  const clusters =
    live instanceof FedError
      ? await client.json<KubeList<MemberCluster>>({ path: memberClustersPath }).then(
          ({ items }) => items,
          (error: unknown) => Promise.reject(hasCode(error, 'Forbidden') ? live : FedError.from(error)),
        )
      : live;
  return clusters.filter(({ metadata }) => !metadata.deletionTimestamp).map(candidateOf);
}
