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
  status?: { version?: { kubernetes?: string }; conditions?: Condition[] } & {
    [Field in ProvidersField]?: AccessProvider[];
  };
}

/** Older releases of the CRD have only the second of these, or neither. */
export const providersFields = ['accessProviders', 'credentialProviders'] as const;
export type ProvidersField = (typeof providersFields)[number];

/** One way to reach the cluster. A reader chooses a login by the name, and `cluster` is a kubeconfig's cluster entry. */
export interface AccessProvider {
  name: string;
  cluster?: object;
}

/** This reads the spec, which is immutable, because anybody may edit the label. */
export function isOurProfile({ spec }: ClusterProfile): boolean {
  return spec?.clusterManager?.name === profileManager;
}
