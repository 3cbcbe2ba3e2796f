/**
 * Objects as they are on the wire, and where each type lives in the API. Our own types are in shared/api. Only
 * client-node's types are imported, so this module loads nothing.
 */
import type * as k8s from '@kubernetes/client-node';

/** A client-node model as JSON has it. The models hold times as `Date`, and spell `continue` as `_continue`. */
export type Wire<Model> = unknown extends Model
  ? unknown
  : Model extends Date
    ? string
    : Model extends (infer Item)[]
      ? Wire<Item>[]
      : Model extends object
        ? { [Key in keyof Model as Key extends `_${infer Name}` ? Name : Key]: Wire<Model[Key]> }
        : Model;

export interface ObjectMeta extends Wire<k8s.V1ObjectMeta> {
  name: string;
  managedFields?: ManagedFields[];
}

export interface ManagedFields extends Wire<k8s.V1ManagedFieldsEntry> {
  fieldsV1?: FieldSet;
}

/** A tree of the fields that one manager owns, with keys such as `f:spec`. */
interface FieldSet {
  [key: string]: FieldSet | undefined;
}

export interface TypeMeta {
  apiVersion: string;
  kind: string;
}

export interface KubeObject extends Partial<TypeMeta> {
  metadata: ObjectMeta;
}

export interface KubeList<T> {
  metadata: Wire<k8s.V1ListMeta>;
  items: T[];
}

export type Status = Wire<k8s.V1Status>;

/** A built-in object as a server returns it, which is always with a name. */
export type BuiltIn<Model> = Omit<Wire<Model>, 'metadata'> & KubeObject;

export type APIService = BuiltIn<k8s.V1APIService>;
export type ConfigMap = BuiltIn<k8s.V1ConfigMap>;
export type CustomResourceDefinition = BuiltIn<k8s.V1CustomResourceDefinition>;
export type Deployment = BuiltIn<k8s.V1Deployment>;
export type Lease = BuiltIn<k8s.V1Lease>;
export type Pod = BuiltIn<k8s.V1Pod>;
export type Secret = BuiltIn<k8s.V1Secret>;
export type ValidatingAdmissionPolicy = BuiltIn<k8s.V1ValidatingAdmissionPolicy>;
export type ValidatingAdmissionPolicyBinding = BuiltIn<k8s.V1ValidatingAdmissionPolicyBinding>;

export type APIResource = Wire<k8s.V1APIResource>;
export type PolicyRule = Wire<k8s.V1PolicyRule>;
export type ResourceAttributes = Wire<k8s.V1ResourceAttributes>;

/** The present as a Kubernetes `Time`, which has whole seconds. */
export function timeNow(): string {
  return new Date().toISOString().replace(/\.\d+Z$/, 'Z');
}

/** The present as a `MicroTime`, which must have six decimals. */
export function microTimeNow(): string {
  return new Date().toISOString().replace('Z', '000Z');
}

export interface Condition<Type extends string = string> extends Wire<k8s.V1Condition> {
  type: Type;
  status: 'True' | 'False' | 'Unknown';
}

/** `lastTransitionTime` moves to `now` only when the status changes. */
export function buildCondition<Type extends string>(
  condition: Omit<Condition<Type>, 'lastTransitionTime'>,
  previous: readonly Condition[] | undefined,
  now: string,
): Condition<Type> {
  const unchanged = previous?.find(
    ({ type, status }) => type === condition.type && status === condition.status,
  );
  return { ...condition, lastTransitionTime: unchanged?.lastTransitionTime ?? now };
}

export function findCondition<C extends { type: string }>(
  object: { status?: { conditions?: C[] } } | undefined,
  type: C['type'],
): C | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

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
