/**
 * Renders a manifest into the copy that the hub sends to a member. The copy carries marks (a label and annotations)
 * that say which Placement wrote it, from which manifest and at which version. Members store these marks and the
 * status stores the hashes, so neither may change between releases.
 */
import { hash } from 'node:crypto';
import { group, hub } from '../api/names.ts';
import { type Manifest, placementAnnotation, placementLabel, revisionAnnotation } from '../api/placement.ts';
import { stringifyJson, withSortedKeys } from '../base/json.ts';
import type { ObjectMeta } from '../kube/objects.ts';
import { readyAnnotation } from '../kube/readiness.ts';
import { groupKindOf, isStatefulSet, keyOf, type Kind, runsOnce } from './workloads.ts';

/** Controllers and people copy an object's labels to other objects. This annotation names the object that is ours. */
const identityAnnotation = `${group}/object`;
const hashAnnotation = `${group}/manifest-hash`;
/** Holds `STAMP/GENERATION`. */
const specAnnotation = `${group}/spec`;
/** Lists `APIVERSION/KIND` with commas, so that a restored Placement can find the copies of a later spec. */
const kindsAnnotation = `${group}/kinds`;
/** Each member's Deployment controller keeps its own count here, and would undo ours for ever. */
const rolloutAnnotation = 'deployment.kubernetes.io/revision';
export const retainClaims = { whenDeleted: 'Retain', whenScaled: 'Retain' };

/** The annotations that change with the Placement, whether or not the object's content does. */
export const versionAnnotations = [hashAnnotation, kindsAnnotation, specAnnotation, revisionAnnotation];

/** Whether the hub sets this label or annotation, as opposed to a manifest's author. */
export const isOwnMark = (key: string): boolean => key.startsWith(`${group}/`) && key !== readyAnnotation;

/** The version of the Placement that wrote a copy. Versions are compared field by field, in this order. */
export interface Version {
  /** `status.stamp.at`. Unlike the counters, it is never used twice after a restore of the control plane. */
  stamp: number;
  /** Absent from copies that release 0.1.0 wrote. */
  generation?: number;
  revision: number;
}

interface Rendering {
  metadata: Pick<ObjectMeta, 'name' | 'namespace' | 'uid'>;
  version: Version;
  /** This cluster's share of a divided workload. */
  replicas?: number;
  kinds?: Kind[];
}

export function renderCopy(manifest: Manifest, rendering: Rendering): Manifest {
  const { metadata, version, replicas, kinds = [] } = rendering;
  const content = contentOf(manifest, replicas);
  const { name, labels, annotations } = content.metadata;
  return {
    ...content,
    ...(isStatefulSet(manifest) && {
      spec: { ...content.spec, persistentVolumeClaimRetentionPolicy: retainClaims },
    }),
    metadata: {
      name,
      namespace: metadata.namespace,
      labels: { ...labels, [placementLabel]: metadata.uid ?? '' },
      annotations: {
        ...annotations,
        [placementAnnotation]: metadata.name,
        [identityAnnotation]: keyOf(manifest),
        [hashAnnotation]: manifestHash(manifest, replicas),
        [kindsAnnotation]: kinds.map(({ apiVersion, kind }) => `${apiVersion}/${kind}`).join(),
        [specAnnotation]: `${version.stamp}/${version.generation ?? 0}`,
        [revisionAnnotation]: String(version.revision),
      },
    },
  };
}

export interface PlacementMarks {
  /** The UID of the Placement that created the object, if one did. */
  owner?: string;
  /** The hash of the manifest that it was written from. */
  hash?: string;
  /** The kinds that its Placement had then, for `parseKinds`. */
  kinds?: string;
  version: Version;
}

export function marksOf(object: Manifest): PlacementMarks {
  const { labels, annotations = {} } = object.metadata;
  const [stamp, generation] = annotations[specAnnotation]?.split('/').map(wholeNumber) ?? [];
  return {
    owner: annotations[identityAnnotation] === keyOf(object) ? labels?.[placementLabel] : undefined,
    hash: annotations[hashAnnotation]?.slice(0, hashLength),
    kinds: annotations[kindsAnnotation]?.slice(0, maxKindsLength),
    version: { stamp: stamp ?? 0, generation, revision: wholeNumber(annotations[revisionAnnotation] ?? '') },
  };
}

/** Allows about 40 kinds. The text comes from a member, and each kind costs a watch in every member. */
const maxKindsLength = 1000;

export function parseKinds(text = ''): Kind[] {
  return text.split(',').flatMap((entry) => {
    const [, apiVersion, kind] =
      /^((?:[a-z0-9][-a-z0-9.]*\/)?[a-z][-a-z0-9]*)\/([A-Za-z][-A-Za-z0-9]*)$/.exec(entry) ?? [];
    return apiVersion && kind && groupKindOf({ apiVersion, kind }) !== 'Secret.' ? { apiVersion, kind } : [];
  });
}

/** The command that marks an object as this Placement's again, if the hub made it and somebody dropped the marks. */
export function handBackCommand(found: Manifest, uid: string, cluster: string): string | undefined {
  const { name, namespace, managedFields = [] } = found.metadata;
  if (!managedFields.some(({ manager }) => manager === hub.name)) return undefined;
  const metadata = { labels: { [placementLabel]: uid }, annotations: { [identityAnnotation]: keyOf(found) } };
  const type = groupKindOf(found).toLowerCase().replace(/\.$/, '');
  return `kubectl --context ${cluster} patch ${type}/${name} -n ${namespace} --type merge -p '${JSON.stringify({ metadata })}'`;
}

/** Returns a positive number if the copy's version is the newer one. */
export function compareVersions(copy: Version, current: Version): number {
  const generations = copy.generation === undefined ? 0 : copy.generation - (current.generation ?? 0);
  return copy.stamp - current.stamp || generations || copy.revision - current.revision;
}

const wholeNumber = (text: string): number => (/^\d{1,15}$/.test(text) ? Number(text) : 0);

/** Runs are recorded under this hash, so a change to what it covers would start every finished Job again. */
export function manifestHash(manifest: Manifest, replicas?: number): string {
  const content = contentOf(manifest, replicas);
  // Accepting a run's outcome does not ask for another run.
  if (runsOnce(manifest)) delete content.metadata.annotations?.[readyAnnotation];
  return hashOf(content);
}

const hashLength = 16;

/** Hashes JSON data, regardless of the order of its keys. */
export function hashOf(value: unknown): string {
  return hash('sha256', stringifyJson(withSortedKeys(value))).slice(0, hashLength);
}

/** The status, owners, finalizers and the like belong to the cluster that a manifest was saved from. */
function contentOf(manifest: Manifest & { status?: unknown }, replicas: number | undefined): Manifest {
  const { status: _status, metadata, ...content } = manifest;
  const { [rolloutAnnotation]: _count, ...annotations } = metadata.annotations ?? {};
  return {
    ...content,
    ...(replicas !== undefined && { spec: { ...manifest.spec, replicas } }),
    metadata: { name: metadata.name, labels: { ...metadata.labels }, annotations },
  };
}
