import type { Manifest } from '../../../shared/api/placement.ts';
import type { KubeList } from '../../../shared/kube/objects.ts';
import { autoscalerType, keepLiveReplicas, type Scaled } from '../../../shared/placement/autoscaling.ts';
import type { Copy } from './copy.ts';
import type { Target } from './write-copy.ts';

/** The object to apply over `found`. The write is conditional on `found`, so it cannot undo a later scaling. */
export function withLiveReplicas(
  { site, namespace }: Pick<Target, 'site' | 'namespace'>,
  object: Manifest,
  found: Pick<Copy, 'replicas'> | undefined,
  manifests: Manifest[],
): Promise<Scaled> {
  return keepLiveReplicas(object, found?.replicas, manifests, async () => {
    const path = `/apis/${autoscalerType.apiVersion}/namespaces/${namespace}/horizontalpodautoscalers`;
    const { items } = await site.send<KubeList<Manifest>>('GET', path);
    return items.map((item) => ({ ...item, ...autoscalerType }));
  });
}
