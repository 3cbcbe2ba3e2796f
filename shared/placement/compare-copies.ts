/**
 * Compares copies of one object, from several clusters or from several times. It leaves out the status and what a
 * server allocates, and its result never holds a Secret's value.
 */
import type { Manifest } from '../api/placement.ts';
import { compareFields, type Difference, fingerprintOf, follow, type Step } from '../kube/compare-fields.ts';
import { groupKindOfLive, groupOfLive, isRecord, listAt, valueAt } from '../kube/live-object.ts';
import { dropAllocated, isAuthoredIn } from './drop-allocated.ts';

export interface Copy {
  object: Manifest;
  /** The hub keeps no managedFields, so their absence from its copy says nothing about the object. */
  isRemembered?: boolean;
}

/** Equal secrets of one field have the same number. A digest would let a reader guess a short password. */
export type FieldValue = { value: unknown } | { placeholder: 'unset' | 'allocated' | `secret ${number}` };

export interface FieldDifference extends Omit<Difference, 'values'> {
  /** One for each copy. */
  values: FieldValue[];
}

/** In Kubernetes' own kinds, the order of these lists has no effect. A custom kind may give any order a meaning. */
const unorderedLists: Step[] = [
  'containers',
  'volumes',
  'volumeMounts',
  'ports',
  'imagePullSecrets',
  'ownerReferences',
];

/** These tie a manifest to its cluster, but they also change what the object does there. */
const effective = {
  metadata: ['deletionTimestamp'],
  spec: ['storageClassName', 'priority', 'preemptionPolicy', 'overhead', 'ephemeralContainers'],
};

/** An author or a server may set these fields of the spec, and only managedFields tell which did. */
const choosable: Record<string, string[] | undefined> = {
  'Service.': ['clusterIP', 'clusterIPs', 'ipFamilies', 'ports', 'healthCheckNodePort'],
  'Pod.': ['nodeName'],
};

export function compareCopies(copies: Copy[]): FieldDifference[] {
  return compareContents(
    copies.map(({ object }) => object),
    copies.map(contentOf),
  );
}

/** What would be a difference if authors chose it. Copies with no managedFields are the same only if this is empty. */
export function compareChoosable(objects: Manifest[]): FieldDifference[] {
  const contents = objects.map((object) => {
    const fields = choosable[groupKindOfLive(object)] ?? [];
    return { spec: Object.fromEntries(fields.map((field) => [field, valueAt(object, 'spec', field)])) };
  });
  return compareContents(objects, contents);
}

/** Within one object's life, a new value is a change even if a server picked it, as with a node port or a pod's node. */
export function compareOverTime(before: Manifest, after: Manifest): FieldDifference[] {
  const isOneObject = before.metadata.uid === after.metadata.uid;
  const contents = [before, after].map((object) => ({
    ...contentOf({ object, isRemembered: true }),
    ...(isOneObject && isRecord(object.spec) && { spec: withoutNullTimes(object.spec) }),
  }));
  return compareContents([before, after], contents);
}

function compareContents(objects: Manifest[], contents: object[]): FieldDifference[] {
  const isBuiltIn = objects.every((object) => !groupOfLive(object).includes('.'));
  const hasSecret = objects.some((object) => groupKindOfLive(object) === 'Secret.');
  const isUnordered = (path: Step[]): boolean => isBuiltIn && unorderedLists.includes(path.at(-1) ?? '');
  return compareFields(contents, isUnordered).flatMap((difference) => {
    const values =
      hasSecret && !isPublic(difference.path) ? mask(difference.values) : withAllocated(difference, objects);
    return new Set(values.map(fingerprintOf)).size > 1 ? { ...difference, values } : [];
  });
}

function contentOf({ object, isRemembered }: Copy): object {
  const content = dropAllocated(object);
  const pick = (part: keyof typeof effective, fields: string[] = []): object => {
    const entries = [...effective[part], ...fields].map((field) => [field, valueAt(object, part, field)]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as object;
  };
  const kind = groupKindOfLive(object);
  const chosen: string[] = [];
  if (kind === 'Service.') {
    if (isAuthoredIn(object, 'clusterIP') || isAuthoredIn(object, 'clusterIPs'))
      chosen.push('clusterIP', 'clusterIPs');
    // With no record of who set what, any node port may have been chosen.
    if (!isRemembered && !object.metadata.managedFields?.length) chosen.push('ports', 'healthCheckNodePort');
  }
  const owners = listAt(object, 'metadata', 'ownerReferences').filter(isRecord);
  return withoutNullTimes({
    // An empty map lets each key be a field of its own.
    ...((kind === 'ConfigMap.' || kind === 'Secret.') && { data: {}, binaryData: {} }),
    ...content,
    ...(isRecord(content.spec) && { spec: { ...content.spec, ...pick('spec', chosen) } }),
    metadata: {
      labels: {},
      annotations: {},
      ...content.metadata,
      ...pick('metadata'),
      finalizers: listAt(object, 'metadata', 'finalizers').map(String).sort(),
      ownerReferences: owners.map((owner) => ({ ...owner, uid: undefined })),
    },
  }) as object;
}

/** Before Kubernetes 1.34, the metadata of every template has `creationTimestamp: null`. */
function withoutNullTimes(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNullTimes);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([key, each]) => key !== 'creationTimestamp' || each !== null);
  return Object.fromEntries(entries.map(([key, each]) => [key, withoutNullTimes(each)]));
}

/** Where one author chose a value that servers allocate in the other copies, those may have got the same or another. */
function withAllocated({ path, values, isOrder }: Difference, objects: Manifest[]): FieldValue[] {
  const chosen = new Set(values.map(fingerprintOf));
  return values.map((value, index) => {
    if (value !== undefined) return { value };
    const allocated = isOrder ? undefined : follow(objects[index], path);
    if (allocated === undefined) return { placeholder: 'unset' };
    return chosen.has(fingerprintOf(allocated)) ? { value: allocated } : { placeholder: 'allocated' };
  });
}

/** Many tools keep a copy of the whole Secret in an annotation, so none of those is public. */
const isPublic = ([field, inner]: Step[]): boolean =>
  field === 'metadata'
    ? inner !== undefined && inner !== 'annotations'
    : field === 'type' || field === 'immutable';

function mask(values: unknown[]): FieldValue[] {
  const distinct = [...new Set(values.filter((value) => value !== undefined).map(fingerprintOf))];
  return values.map((value) => ({
    placeholder: value === undefined ? 'unset' : `secret ${distinct.indexOf(fingerprintOf(value)) + 1}`,
  }));
}
