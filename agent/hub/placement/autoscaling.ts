/** The replicas of a workload that an autoscaler targets are the autoscaler's, whoever made that autoscaler. */
import type { Manifest } from '../../../shared/api/placement.ts';
import type { KubeList } from '../../../shared/kube/objects.ts';
import { isScaledBy, isWorkload, scalesToZero } from '../../../shared/placement/workloads.ts';
import type { Copy } from './copy.ts';
import type { Target } from './write-copy.ts';

export interface Scaled {
  object: Manifest;
  /** The name of an autoscaler that is in the member only, and whose count stands in place of the manifest's. */
  yieldedTo?: string;
}

/**
 * The object to apply over `found`. It repeats the live count, since leaving the field out would reset it to 1 while
 * the hub is its only manager. The write is conditional on `found`, so it cannot undo a later scaling.
 */
export async function withLiveReplicas(
  { site, namespace }: Pick<Target, 'site' | 'namespace'>,
  object: Manifest,
  found: Pick<Copy, 'replicas'> | undefined,
  manifests: Manifest[],
): Promise<Scaled> {
  const live = found?.replicas;
  const wanted = object.spec?.replicas ?? undefined;
  if (live === undefined || live === wanted) return { object };
  const withReplicas = (replicas: unknown): Manifest => ({ ...object, spec: { ...object.spec, replicas } });
  const isInCharge = (autoscaler: Manifest): boolean =>
    (live > 0 && wanted !== 0) || scalesToZero(autoscaler);

  const own = manifests.find((manifest) => isScaledBy(manifest, object));
  if (own) return { object: withReplicas(isInCharge(own) ? live : (wanted ?? 1)) };
  if (wanted === undefined) return { object: isWorkload(object) ? withReplicas(live) : object };

  const type = { apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler' };
  const path = `/apis/${type.apiVersion}/namespaces/${namespace}/horizontalpodautoscalers`;
  const { items } = await site.send<KubeList<Manifest>>('GET', path);
  const other = items.map((item) => ({ ...item, ...type })).find((each) => isScaledBy(each, object));
  return other && isInCharge(other)
    ? { object: withReplicas(live), yieldedTo: other.metadata.name }
    : { object };
}
