import { clusterAnnotation, group } from '../api/names.ts';
import type { ClusterCoverage } from './coverage.ts';
import type { KubeObject } from '../kube/objects.ts';

const staleAnnotation = `${group}/stale-as-of`;

export type Origin = Pick<ClusterCoverage, 'name' | 'state' | 'asOf'>;

/** Our two annotations say where an object is from and how old it is, so a member's own never pass. */
export function asItem(object: KubeObject, { name, state, asOf }: Origin): KubeObject {
  const { [staleAnnotation]: _forged, ...annotations } = object.metadata.annotations ?? {};
  if (state === 'stale') annotations[staleAnnotation] = asOf ?? '';
  annotations[clusterAnnotation] = name;
  return { ...object, metadata: { ...object.metadata, annotations } };
}
