import type { KubeObject } from '../kube/objects.ts';
import { defineResource } from '../kube/resources.ts';
import type { Condition } from './member-cluster.ts';
import { hub } from './names.ts';

/** SIG Multicluster's inventory API (KEP-4322). Others install its CRD. */
export const profileApi = { group: 'multicluster.x-k8s.io', version: 'v1alpha1' } as const;
export const clusterProfileType = defineResource<ClusterProfile>(
  'multicluster.x-k8s.io/v1alpha1',
  'ClusterProfile',
  'clusterprofiles',
  'Namespaced',
);
export const profilesPath = `/apis/${profileApi.group}/${profileApi.version}/namespaces/${hub.namespace}/clusterprofiles`;
export const profileManager = 'kubectl-fed';
export const managerLabel = 'x-k8s.io/cluster-manager';

export interface ProfileCondition extends Omit<Condition, 'type'> {
  type: string;
  observedGeneration?: number;
}

/** Only the fields that the hub writes. */
export interface ClusterProfile extends KubeObject {
  spec?: { displayName?: string; clusterManager?: { name: string } };
  status?: { version?: { kubernetes?: string }; conditions?: ProfileCondition[] };
}

/** This reads the spec, which is immutable, because anybody may edit the label. */
export function isOurProfile({ spec }: ClusterProfile): boolean {
  return spec?.clusterManager?.name === profileManager;
}
