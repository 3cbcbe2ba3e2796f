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

/** The kind's plural must be regular. */
export function defineResource<T>(
  apiVersion: string,
  kind: string,
  scope: 'Namespaced' | 'Cluster',
): ResourceType<T> {
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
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

const namespaced = <Model>(apiVersion: string, kind: string): ResourceType<BuiltIn<Model>> =>
  defineResource(apiVersion, kind, 'Namespaced');
const clusterScoped = <Model>(apiVersion: string, kind: string): ResourceType<BuiltIn<Model>> =>
  defineResource(apiVersion, kind, 'Cluster');

const admission = 'admissionregistration.k8s.io/v1';
const authorization = 'authorization.k8s.io/v1';
const rbac = 'rbac.authorization.k8s.io/v1';

/** The built-in types that we read or write ourselves. All others are found by discovery. */
export const builtIn = {
  configMaps: namespaced<k8s.V1ConfigMap>('v1', 'ConfigMap'),
  events: namespaced<k8s.CoreV1Event>('v1', 'Event'),
  namespaces: clusterScoped<k8s.V1Namespace>('v1', 'Namespace'),
  persistentVolumeClaims: namespaced<k8s.V1PersistentVolumeClaim>('v1', 'PersistentVolumeClaim'),
  pods: namespaced<k8s.V1Pod>('v1', 'Pod'),
  secrets: namespaced<k8s.V1Secret>('v1', 'Secret'),
  serviceAccounts: namespaced<k8s.V1ServiceAccount>('v1', 'ServiceAccount'),
  services: namespaced<k8s.V1Service>('v1', 'Service'),

  daemonSets: namespaced<k8s.V1DaemonSet>('apps/v1', 'DaemonSet'),
  deployments: namespaced<k8s.V1Deployment>('apps/v1', 'Deployment'),
  horizontalPodAutoscalers: namespaced<k8s.V2HorizontalPodAutoscaler>(
    'autoscaling/v2',
    'HorizontalPodAutoscaler',
  ),
  leases: namespaced<k8s.V1Lease>('coordination.k8s.io/v1', 'Lease'),
  podDisruptionBudgets: namespaced<k8s.V1PodDisruptionBudget>('policy/v1', 'PodDisruptionBudget'),

  clusterRoleBindings: clusterScoped<k8s.V1ClusterRoleBinding>(rbac, 'ClusterRoleBinding'),
  clusterRoles: clusterScoped<k8s.V1ClusterRole>(rbac, 'ClusterRole'),
  roleBindings: namespaced<k8s.V1RoleBinding>(rbac, 'RoleBinding'),
  roles: namespaced<k8s.V1Role>(rbac, 'Role'),
  selfSubjectAccessReviews: clusterScoped<k8s.V1SelfSubjectAccessReview>(
    authorization,
    'SelfSubjectAccessReview',
  ),
  subjectAccessReviews: clusterScoped<k8s.V1SubjectAccessReview>(authorization, 'SubjectAccessReview'),

  apiServices: clusterScoped<k8s.V1APIService>('apiregistration.k8s.io/v1', 'APIService'),
  customResourceDefinitions: clusterScoped<k8s.V1CustomResourceDefinition>(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
  ),
  validatingAdmissionPolicies: clusterScoped<k8s.V1ValidatingAdmissionPolicy>(
    admission,
    'ValidatingAdmissionPolicy',
  ),
  validatingAdmissionPolicyBindings: clusterScoped<k8s.V1ValidatingAdmissionPolicyBinding>(
    admission,
    'ValidatingAdmissionPolicyBinding',
  ),
};

export function findBuiltIn({ apiVersion, kind }: TypeMeta): ResourceType | undefined {
  return Object.values(builtIn).find((type) => type.apiVersion === apiVersion && type.kind === kind);
}
