/** The replicas of a workload that an autoscaler targets are the autoscaler's, whoever made that autoscaler. */
import type { Manifest } from '../api/placement.ts';
import { isScaledBy, isWorkload, scalesToZero } from './workloads.ts';

export const autoscalerType = { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler' };

/**
 * The object to apply over a copy that has `live` replicas. It repeats the live count, since leaving the field out
 * would reset it to 1 while the hub is its only manager. The member's autoscalers are listed only if they matter.
 */
export async function keepLiveReplicas(
  object: Manifest,
  live: number | undefined,
  manifests: Manifest[],
  listAutoscalers: () => Promise<Manifest[]>,
): Promise<Manifest> {
  const wanted = object.spec?.replicas ?? undefined;
  if (live === undefined || live === wanted) return object;
  const withReplicas = (replicas: unknown): Manifest => ({ ...object, spec: { ...object.spec, replicas } });
  const isInCharge = (autoscaler: Manifest): boolean =>
    (live > 0 && wanted !== 0) || scalesToZero(autoscaler);

  const own = manifests.find((manifest) => isScaledBy(manifest, object));
  if (own) return withReplicas(isInCharge(own) ? live : (wanted ?? 1));
  // A zero that the hub set goes with the manifest or the share that asked for it. Anybody else's stays.
  if (wanted === undefined) return isWorkload(object) && live > 0 ? withReplicas(live) : object;

  const other = (await listAutoscalers()).find((each) => isScaledBy(each, object));
  return other && isInCharge(other) ? withReplicas(live) : object;
}

/** The count that an autoscaler raises its target to, if that has fewer. */
export function minimumOf(autoscaler: Manifest | undefined): number {
  const { minReplicas, minReplicaCount } = autoscaler?.spec ?? {};
  return Number(minReplicas ?? minReplicaCount) || 0;
}
