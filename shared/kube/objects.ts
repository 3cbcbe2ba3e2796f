/** Objects as they are on the wire. Only client-node's types are imported, so this module loads nothing. */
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
