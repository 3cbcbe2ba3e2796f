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

/** Controllers and people pass an object's labels on to other objects. This tells ours from those. */
const identityAnnotation = `${group}/object`;
export const retainClaims = { whenDeleted: 'Retain', whenScaled: 'Retain' };

export interface MemberObject extends Manifest {
  metadata: ObjectMeta & { generation?: number };
  status?: { observedGeneration?: number; readyReplicas?: number; updatedReplicas?: number };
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
  /** For a workload: every replica is ready and of the current template. */
  isReady: boolean;
}

export function copyOf(object: MemberObject): Copy {
  const { metadata, status, ...content } = object;
  const { namespace = '', name, uid, resourceVersion = '', labels, annotations, generation = 0 } = metadata;
  const { observedGeneration = 0, readyReplicas = 0, updatedReplicas = 0 } = status ?? {};
  const replicas = Number(object.spec?.replicas ?? 1);
  // These leave old pods in place on purpose.
  const strategy: { type?: string; rollingUpdate?: { partition?: number } } =
    object.spec?.updateStrategy ?? {};
  const toUpdate = strategy.type === 'OnDelete' ? 0 : replicas - (strategy.rollingUpdate?.partition ?? 0);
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
    isReady:
      replicas === 0 ||
      (observedGeneration >= generation && readyReplicas >= replicas && updatedReplicas >= toUpdate),
  };
}

/** What is applied. Owners, finalizers and the like belong to the cluster that a manifest was saved from. */
export function renderCopy(
  manifest: Manifest,
  { metadata: { name, namespace, uid = '' } }: Placement,
  revision: number,
  replicas: number | undefined,
): MemberObject {
  const { labels, annotations } = manifest.metadata;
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
