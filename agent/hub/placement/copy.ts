import { createHash } from 'node:crypto';
import { group } from '../../../shared/api/names.ts';
import {
  type Manifest,
  type Placement,
  placementAnnotation,
  placementLabel,
  revisionAnnotation,
} from '../../../shared/api/placement.ts';
import { stringifyJson } from '../../../shared/json.ts';
import type { ObjectMeta } from '../../../shared/kube/objects.ts';
import { isStatefulSet, keyOf } from '../../../shared/placement/workloads.ts';
import { isRolledOut } from './is-rolled-out.ts';

/** Controllers and people pass an object's labels on to other objects. This tells ours from those. */
const identityAnnotation = `${group}/object`;
/** Each member's Deployment controller keeps its own count here, and would undo ours for ever. */
const rolloutAnnotation = 'deployment.kubernetes.io/revision';
export const retainClaims = { whenDeleted: 'Retain', whenScaled: 'Retain' };

export interface MemberObject extends Manifest {
  metadata: ObjectMeta & { generation?: number };
  status?: {
    observedGeneration?: number;
    replicas?: number;
    readyReplicas?: number;
    updatedReplicas?: number;
    desiredNumberScheduled?: number;
    numberReady?: number;
    updatedNumberScheduled?: number;
  };
}

/** All that the hub keeps of an object in a member. */
export interface Copy {
  namespace: string;
  name: string;
  uid?: string;
  resourceVersion: string;
  /** The UID of its Placement, if we made it. */
  owner?: string;
  revision: number;
  /** Of everything that a manifest can set. */
  fingerprint: string;
  isTerminating: boolean;
  readyReplicas: number;
  isReady: boolean;
}

export function copyOf(object: MemberObject): Copy {
  const { metadata, status, ...content } = object;
  const { namespace = '', name, uid, resourceVersion = '', labels, annotations } = metadata;
  const { readyReplicas = 0 } = status ?? {};
  const fields = Object.entries(content).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    owner: annotations?.[identityAnnotation] === keyOf(object) ? labels?.[placementLabel] : undefined,
    revision: Number(annotations?.[revisionAnnotation]) || 0,
    fingerprint: createHash('sha256')
      .update(stringifyJson([uid, labels, annotations, fields]))
      .digest('base64'),
    isTerminating: metadata.deletionTimestamp !== undefined,
    readyReplicas: Number.isSafeInteger(readyReplicas) ? readyReplicas : 0,
    isReady: isRolledOut(object),
  };
}

/** What is applied. Owners, finalizers and the like belong to the cluster that a manifest was saved from. */
export function renderCopy(
  manifest: Manifest,
  { metadata: { name, namespace, uid = '' } }: Placement,
  revision: number,
  replicas: number | undefined,
): MemberObject {
  const { labels } = manifest.metadata;
  const { [rolloutAnnotation]: _, ...annotations } = manifest.metadata.annotations ?? {};
  const overrides = {
    ...(replicas !== undefined && { replicas }),
    ...(isStatefulSet(manifest) && { persistentVolumeClaimRetentionPolicy: retainClaims }),
  };
  return {
    ...manifest,
    ...(Object.keys(overrides).length > 0 && { spec: { ...manifest.spec, ...overrides } }),
    status: undefined,
    metadata: {
      name: manifest.metadata.name,
      namespace,
      labels: { ...labels, [placementLabel]: uid },
      annotations: {
        ...annotations,
        [placementAnnotation]: name,
        [revisionAnnotation]: String(revision),
        [identityAnnotation]: keyOf(manifest),
      },
    },
  };
}
