/** Where each type of object lives in the API. Our own types are described beside their definitions, in shared/api. */
import type * as k8s from '@kubernetes/client-node';
import type { BuiltIn, KubeObject, TypeMeta } from './objects.ts';

export interface GroupVersion {
  /** Empty for the core group. */
  group: string;
  version: string;
}

/** All that a request needs to know of a resource. An entry of a member's catalogue is one too. */
export interface ResourceRef<T = KubeObject> extends GroupVersion {
  plural: string;
  namespaced: boolean;
  /** Never set. It only carries the type of the objects. */
  readonly objectType?: T;
}

export interface ResourceType<T = KubeObject> extends ResourceRef<T>, TypeMeta {}

export function defineResource<T>(
  apiVersion: string,
  kind: string,
  plural: string,
  scope: 'Namespaced' | 'Cluster',
): ResourceType<T> {
  return { ...parseApiVersion(apiVersion), apiVersion, kind, plural, namespaced: scope === 'Namespaced' };
}

export function parseApiVersion(apiVersion: string): GroupVersion {
  const slash = apiVersion.lastIndexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

export function apiVersionOf({ group, version }: GroupVersion): string {
  return group === '' ? version : `${group}/${version}`;
}

export function groupVersionPath({ group, version }: GroupVersion): string {
  return group === '' ? `/api/${version}` : `/apis/${group}/${version}`;
}

/** The path of a collection, or of one object in it. As in kubectl, a cluster-scoped resource ignores the namespace. */
export function resourcePath(
  resource: ResourceRef<unknown>,
  { namespace, name, subresource }: { namespace?: string; name?: string; subresource?: string } = {},
): string {
  const scope = resource.namespaced && namespace !== undefined ? ['namespaces', namespace] : [];
  const segments = [...scope, resource.plural, name, subresource].filter((segment) => segment !== undefined);
  return [groupVersionPath(resource), ...segments.map(encodeURIComponent)].join('/');
}

const namespaced = <Model>(apiVersion: string, kind: string, plural: string): ResourceType<BuiltIn<Model>> =>
  defineResource(apiVersion, kind, plural, 'Namespaced');
const clusterScoped = <Model>(
  apiVersion: string,
  kind: string,
  plural: string,
): ResourceType<BuiltIn<Model>> => defineResource(apiVersion, kind, plural, 'Cluster');

const admission = 'admissionregistration.k8s.io/v1';
const authorization = 'authorization.k8s.io/v1';
const rbac = 'rbac.authorization.k8s.io/v1';

/** The built-in types that we read or write ourselves. All others are found by discovery. */
export const builtIn = {
  configMaps: namespaced<k8s.V1ConfigMap>('v1', 'ConfigMap', 'configmaps'),
  events: namespaced<k8s.CoreV1Event>('v1', 'Event', 'events'),
  namespaces: clusterScoped<k8s.V1Namespace>('v1', 'Namespace', 'namespaces'),
  persistentVolumeClaims: namespaced<k8s.V1PersistentVolumeClaim>(
    'v1',
    'PersistentVolumeClaim',
    'persistentvolumeclaims',
  ),
  pods: namespaced<k8s.V1Pod>('v1', 'Pod', 'pods'),
  secrets: namespaced<k8s.V1Secret>('v1', 'Secret', 'secrets'),
  serviceAccounts: namespaced<k8s.V1ServiceAccount>('v1', 'ServiceAccount', 'serviceaccounts'),
  services: namespaced<k8s.V1Service>('v1', 'Service', 'services'),

  daemonSets: namespaced<k8s.V1DaemonSet>('apps/v1', 'DaemonSet', 'daemonsets'),
  deployments: namespaced<k8s.V1Deployment>('apps/v1', 'Deployment', 'deployments'),
  horizontalPodAutoscalers: namespaced<k8s.V2HorizontalPodAutoscaler>(
    'autoscaling/v2',
    'HorizontalPodAutoscaler',
    'horizontalpodautoscalers',
  ),
  leases: namespaced<k8s.V1Lease>('coordination.k8s.io/v1', 'Lease', 'leases'),
  podDisruptionBudgets: namespaced<k8s.V1PodDisruptionBudget>(
    'policy/v1',
    'PodDisruptionBudget',
    'poddisruptionbudgets',
  ),

  clusterRoleBindings: clusterScoped<k8s.V1ClusterRoleBinding>(
    rbac,
    'ClusterRoleBinding',
    'clusterrolebindings',
  ),
  clusterRoles: clusterScoped<k8s.V1ClusterRole>(rbac, 'ClusterRole', 'clusterroles'),
  roleBindings: namespaced<k8s.V1RoleBinding>(rbac, 'RoleBinding', 'rolebindings'),
  roles: namespaced<k8s.V1Role>(rbac, 'Role', 'roles'),
  selfSubjectAccessReviews: clusterScoped<k8s.V1SelfSubjectAccessReview>(
    authorization,
    'SelfSubjectAccessReview',
    'selfsubjectaccessreviews',
  ),
  subjectAccessReviews: clusterScoped<k8s.V1SubjectAccessReview>(
    authorization,
    'SubjectAccessReview',
    'subjectaccessreviews',
  ),

  apiServices: clusterScoped<k8s.V1APIService>('apiregistration.k8s.io/v1', 'APIService', 'apiservices'),
  customResourceDefinitions: clusterScoped<k8s.V1CustomResourceDefinition>(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    'customresourcedefinitions',
  ),
  validatingAdmissionPolicies: clusterScoped<k8s.V1ValidatingAdmissionPolicy>(
    admission,
    'ValidatingAdmissionPolicy',
    'validatingadmissionpolicies',
  ),
  validatingAdmissionPolicyBindings: clusterScoped<k8s.V1ValidatingAdmissionPolicyBinding>(
    admission,
    'ValidatingAdmissionPolicyBinding',
    'validatingadmissionpolicybindings',
  ),
};

/** The type of an object, if `builtIn` has it. */
export function findBuiltIn({ apiVersion, kind }: TypeMeta): ResourceType | undefined {
  return Object.values(builtIn).find((type) => type.apiVersion === apiVersion && type.kind === kind);
}
