import {
  headlineOf,
  type LiveClusterList,
  type MemberCluster,
  servesData,
} from '../../shared/api/member-cluster.ts';
import { memberClustersPath } from '../../shared/api/names.ts';
import { lastVerdict } from '../../shared/api/unconfirmed-status.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { KubeList } from '../../shared/kube/objects.ts';
import { type Candidate, candidateOf } from '../../shared/placement/schedule.ts';
import type { Outcome } from '../cli/outcome.ts';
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

/** For a change to a Placement that is stored, and that the hub has yet to take to these clusters. */
export function outcomeOfChange(names: string[], live: LiveFleet): Required<Outcome> {
  if (live instanceof FedError) {
    const message = `only a running hub carries it out, and ${live.message}`;
    return { coverage: 'none', findings: [{ kind: 'unproven', message }] };
  }
  const clusters = [...new Set(names)].sort().map((name) => {
    const outage = outageOf(name, live);
    return outage ? { name, state: 'missing' as const, ...outage } : { name, state: 'fresh' as const };
  });
  return { coverage: { clusters, hidden: 0, action: 'change' }, findings: [] };
}
