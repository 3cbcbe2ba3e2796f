import { groupKindOf } from '../../../shared/placement/workloads.ts';
import type { MemberObject } from './copy.ts';

/** Whether every pod that it should have is ready and of the current template. True of kinds that we cannot judge. */
export function isRolledOut(object: MemberObject): boolean {
  const { metadata, spec = {}, status = {} } = object;
  const { replicas = 0, readyReplicas = 0, updatedReplicas = 0 } = status;
  const isSeen = (status.observedGeneration ?? 0) >= (metadata.generation ?? 0);
  const wanted = Number(spec.replicas ?? 1);
  // These leave old pods in place on purpose.
  const strategy: { type?: string; rollingUpdate?: { partition?: number } } = spec.updateStrategy ?? {};
  const isUpdated = (count: number, of: number): boolean =>
    strategy.type === 'OnDelete' || count >= of - (strategy.rollingUpdate?.partition ?? 0);
  switch (groupKindOf(object)) {
    case 'Deployment.apps':
      // While a surge has left old pods, they may be the ready ones.
      return (
        wanted === 0 || (isSeen && readyReplicas >= wanted && updatedReplicas >= Math.max(wanted, replicas))
      );
    case 'StatefulSet.apps':
      return wanted === 0 || (isSeen && readyReplicas >= wanted && isUpdated(updatedReplicas, wanted));
    case 'DaemonSet.apps': {
      const { desiredNumberScheduled: nodes = 0, numberReady = 0, updatedNumberScheduled = 0 } = status;
      return isSeen && numberReady >= nodes && isUpdated(updatedNumberScheduled, nodes);
    }
    default:
      return true;
  }
}
