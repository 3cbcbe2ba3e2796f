import { headlineOf, type MemberCluster, servesData } from '../../../shared/api/member-cluster.ts';
import { leaveAnnotation, leaveLimitMs, type LeftBehind } from '../../../shared/api/placement.ts';
import type { Cluster } from '../health/cluster.ts';
import type { Plan } from './plan-binding.ts';

type Why = Omit<LeftBehind, 'name'>;

/** Why the copies of a cluster that has left, or is out of our reach for good, stay. `last` is its last object. */
export function whyLeftBehind(
  plan: Plan,
  namespace: string,
  cluster: Cluster | undefined,
  last: MemberCluster | undefined,
): Why | undefined {
  const { annotations, deletionTimestamp } = (cluster?.object ?? last)?.metadata ?? {};
  if (!cluster) {
    if (annotations?.[leaveAnnotation] === 'keep-workloads')
      return { reason: 'KeepWorkloads', message: 'it was unjoined with --keep-workloads' };
    if (Date.now() - Date.parse(deletionTimestamp ?? '') >= leaveLimitMs)
      return { reason: 'TimedOut', message: 'its copies could not be replaced and removed in five minutes' };
    return { reason: 'Forced', message: 'its key was revoked before its copies were removed' };
  }
  if (!cluster.object.spec?.editNamespaces?.includes(namespace))
    return { reason: 'Unreachable', message: `it lacks ${namespace} in its --edit-namespaces` };
  if (!deletionTimestamp) return undefined;
  const state = headlineOf(cluster.status);
  if (!servesData(cluster.status.state) && state !== 'Unknown')
    return { reason: 'Unreachable', message: `it was ${state} when it left` };
  if (plan.mode !== 'deleting' && plan.reason !== 'Scheduled' && !plan.isUndecided)
    return { reason: 'NoReplacement', message: `nothing replaces its copies: ${plan.message}` };
  return undefined;
}
