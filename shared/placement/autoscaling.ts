/** The replicas of a workload that an autoscaler targets are the autoscaler's, whoever made that autoscaler. */
import type { Manifest } from '../api/placement.ts';
import { isScaledBy, isWorkload, scalesToZero } from './workloads.ts';

export const autoscalerType = { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler' };

export interface Scaled {
  object: Manifest;
  /** The name of an autoscaler that is in the member only, and whose count stands in place of the manifest's. */
  yieldedTo?: string;
}

/**
 * The object to apply over a copy that has `live` replicas. It repeats the live count, since leaving the field out
 * would reset it to 1 while the hub is its only manager. The member's autoscalers are listed only if they matter.
 */
export async function keepLiveReplicas(
  object: Manifest,
  live: number | undefined,
  manifests: Manifest[],
  listAutoscalers: () => Promise<Manifest[]>,
): Promise<Scaled> {
  const wanted = object.spec?.replicas ?? undefined;
  if (live === undefined || live === wanted) return { object };
  const withReplicas = (replicas: unknown): Manifest => ({ ...object, spec: { ...object.spec, replicas } });
  const isInCharge = (autoscaler: Manifest): boolean =>
    (live > 0 && wanted !== 0) || scalesToZero(autoscaler);

  const own = manifests.find((manifest) => isScaledBy(manifest, object));
  if (own) return { object: withReplicas(isInCharge(own) ? live : (wanted ?? 1)) };
  // A zero that the hub set goes with the manifest or the share that asked for it. Anybody else's stays.
  if (wanted === undefined) return { object: isWorkload(object) && live > 0 ? withReplicas(live) : object };

  const other = (await listAutoscalers()).find((each) => isScaledBy(each, object));
  return other && isInCharge(other)
    ? { object: withReplicas(live), yieldedTo: other.metadata.name }
    : { object };
}

/** The count that an autoscaler among the manifests is about to raise the workload to, if it has fewer. */
export function minimumFor(workload: Manifest, manifests: Manifest[]): number {
  const { minReplicas, minReplicaCount } = manifests.find((each) => isScaledBy(each, workload))?.spec ?? {};
  return Number(minReplicas ?? minReplicaCount) || 0;
}
