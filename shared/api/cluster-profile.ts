import { type Condition, defineResource, type KubeObject } from '../kube/objects.ts';

/** SIG Multicluster's inventory API (KEP-4322). Others install its CRD. */
export const clusterProfileType = defineResource<ClusterProfile>(
  'multicluster.x-k8s.io/v1alpha1',
  'ClusterProfile',
  'Namespaced',
);
export const profileManager = 'kubectl-fed';
export const managerLabel = 'x-k8s.io/cluster-manager';

/** Only the fields that the hub writes. */
export interface ClusterProfile extends KubeObject {
  spec?: { displayName?: string; clusterManager?: { name: string } };
  status?: { version?: { kubernetes?: string }; conditions?: Condition[] };
}

/** This reads the spec, which is immutable, because anybody may edit the label. */
export function isOurProfile({ spec }: ClusterProfile): boolean {
  return spec?.clusterManager?.name === profileManager;
}
