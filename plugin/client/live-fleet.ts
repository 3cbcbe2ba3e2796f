import {
  headlineOf,
  type LiveClusterList,
  type MemberCluster,
  servesData,
} from '../../shared/api/member-cluster.ts';
import { memberClustersPath } from '../../shared/api/names.ts';
import { lastVerdict } from '../../shared/api/unconfirmed-status.ts';
import { FedError, hasCode } from '../../shared/base/errors.ts';
import type { KubeList } from '../../shared/kube/objects.ts';
import { type Candidate, candidateOf } from '../../shared/placement/schedule.ts';
import type { ControlPlane } from './hub/control-plane.ts';
import { askHub } from './hub/requests.ts';

/** The hub's verdicts of this moment, or why there are none. Only they show that a stored status is kept current. */
export type LiveFleet = MemberCluster[] | FedError;

export async function askLiveFleet(plane: ControlPlane): Promise<LiveFleet> {
  return (await askVisibleFleet(plane)).live;
}

/** With the number of clusters that the user may not see. */
export async function askVisibleFleet(plane: ControlPlane): Promise<{ live: LiveFleet; hidden: number }> {
  try {
    const { items, hidden } = await askHub<LiveClusterList>(plane, '/clusters', { selection: '{}' });
    return { live: items, hidden };
  } catch (error) {
    // The hub's answer when no cluster has joined.
    return { live: hasCode(error, 'Usage') ? [] : FedError.from(error), hidden: 0 };
  }
}

/** The clusters that the scheduler may use. Stored ones need no hub, but only an administrator may read them. */
export async function listCandidates({ client }: ControlPlane, live: LiveFleet): Promise<Candidate[]> {
  const clusters =
    live instanceof FedError
      ? await client.json<KubeList<MemberCluster>>({ path: memberClustersPath }).then(
          ({ items }) => items.map((item) => ({ ...item, status: item.status && lastVerdict(item.status) })),
          (error: unknown) => Promise.reject(hasCode(error, 'Forbidden') ? live : FedError.from(error)),
        )
      : live;
  return clusters.filter(({ metadata }) => !metadata.deletionTimestamp).map(candidateOf);
}

/** Why the hub cannot reach a cluster now, if it says so. */
export function outageOf(name: string, live: LiveFleet): { reason: string; message: string } | undefined {
  const status =
    live instanceof FedError ? undefined : live.find(({ metadata }) => metadata.name === name)?.status;
  if (!status || servesData(status.state)) return undefined;
  return { reason: headlineOf(status), message: status.message };
}

/** Whether the hub says that it reaches a cluster now. It says nothing of one that is hidden from the user. */
export function isReachable(name: string, live: MemberCluster[]): boolean {
  return live.some(({ metadata, status }) => metadata.name === name && status && servesData(status.state));
}
