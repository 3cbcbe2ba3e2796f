import { createHash } from 'node:crypto';
import type { Manifest } from '../../../shared/api/placement.ts';
import { stringifyJson } from '../../../shared/json.ts';
import {
  outcomeOf,
  type Readiness,
  readinessOf,
  readyAnnotation,
  runsOldPods,
} from '../../../shared/kube/readiness.ts';
import { marksOf, type Version, versionAnnotations } from '../../../shared/placement/render.ts';
import { runsOnce } from '../../../shared/placement/workloads.ts';

export interface MemberObject extends Manifest {
  status?: { readyReplicas?: unknown };
}

/** All that the hub keeps of an object in a member. */
export interface Copy {
  namespace: string;
  name: string;
  uid?: string;
  resourceVersion: string;
  /** The UID of its Placement, if we made it. */
  owner?: string;
  /** Of the manifest that it was written from. */
  hash?: string;
  version: Version;
  /** For `parseKinds`. */
  kinds?: string;
  /** Of everything that a manifest can set. */
  fingerprint: string;
  isTerminating: boolean;
  replicas?: number;
  readyReplicas: number;
  readiness: Readiness;
  runsOldPods: boolean;
  /** How a Job or a Pod has ended. */
  outcome?: 'Succeeded' | 'Failed';
}

/** `hasStatus` says whether the kind has a status subresource. */
export function copyOf(object: MemberObject, hasStatus?: boolean): Copy {
  const { metadata, status, ...content } = object;
  const { namespace = '', name, uid, resourceVersion = '', labels } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !versionAnnotations.includes(key),
  );
  const fields = Object.entries(content).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    ...marksOf(object),
    fingerprint: createHash('sha256')
      .update(stringifyJson([uid, labels, annotations, fields]))
      .digest('base64'),
    isTerminating: metadata.deletionTimestamp !== undefined,
    replicas: countOf(object.spec?.replicas),
    readyReplicas: countOf(status?.readyReplicas) ?? 0,
    readiness: readinessOf(runsOnce(object) ? undeclared(object) : object, { hasStatus }),
    runsOldPods: runsOldPods(object),
    outcome: runsOnce(object) ? outcomeOf(object) : undefined,
  };
}

const countOf = (value: unknown): number | undefined =>
  typeof value === 'number' && Number.isSafeInteger(value) ? value : undefined;

/** A run is not applied again when its declared readiness changes, so only the manifest's declaration counts. */
function undeclared(object: MemberObject): MemberObject {
  const { [readyAnnotation]: _, ...annotations } = object.metadata.annotations ?? {};
  return { ...object, metadata: { ...object.metadata, annotations } };
}
