import type { BoundCluster, PlacementCondition } from '../../../shared/api/placement.ts';
import { timeNow } from '../../../shared/kube/timestamps.ts';
import type { Plan } from './plan-binding.ts';

type Verdict = Pick<PlacementCondition, 'status' | 'reason' | 'message'>;

/** Each cluster's own entry has the rest. */
const maxNamed = 3;

/** `unready` names the clusters with a workload that is not ready. Nothing is true of a cluster that cannot be seen. */
export function conditionsOf(
  plan: Plan,
  clusters: BoundCluster[],
  unready: Set<string>,
  before: PlacementCondition[] = [],
): PlacementCondition[] {
  const { reason, message } = plan;
  const scheduled: Verdict = { status: reason === 'Scheduled' ? 'True' : 'False', reason, message };
  const about = (status: Verdict['status'], why: string, some: BoundCluster[]): Verdict | undefined => {
    const lines = some.slice(0, maxNamed).map((cluster) => `${cluster.name}: ${cluster.message}`);
    if (some.length > maxNamed) lines.push(`and ${some.length - maxNamed} more`);
    return some.length > 0 ? { status, reason: why, message: lines.join('; ') } : undefined;
  };
  const idle = plan.mode !== 'placing' || clusters.length === 0 ? scheduled : undefined;
  const unapplied = about(
    'False',
    'NotApplied',
    clusters.filter(({ applied }) => !applied),
  );
  const stale = about(
    'Unknown',
    'Stale',
    clusters.filter((cluster) => cluster.stale),
  );
  const waiting = clusters.filter((cluster) => unready.has(cluster.name) && !cluster.stale);
  const verdicts: [PlacementCondition['type'], Verdict][] = [
    ['Scheduled', scheduled],
    [
      'Applied',
      idle ??
        unapplied ??
        stale ?? { status: 'True', reason: 'Applied', message: 'every cluster has the manifests' },
    ],
    [
      'Ready',
      (scheduled.status === 'False' ? scheduled : undefined) ??
        unapplied ??
        about('False', 'ReplicasNotReady', waiting) ??
        stale ?? { status: 'True', reason: 'Ready', message: 'every replica is ready' },
    ],
  ];
  const now = timeNow();
  return verdicts.map(([type, verdict]) => {
    const last = before.find((condition) => condition.type === type && condition.status === verdict.status);
    return { type, ...verdict, lastTransitionTime: last?.lastTransitionTime ?? now };
  });
}
