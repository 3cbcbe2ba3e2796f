/**
 * Removes the fields that tie a manifest to the cluster that it was saved from. A field that an author could have
 * written goes only from a saved object, and only if nothing shows that its author set it.
 */
import type { Manifest } from '../api/placement.ts';
import { tryParseJson } from '../base/json.ts';
import { isRecord, listAt, textAt, valueAt } from '../kube/live-object.ts';
import { isOwnMark } from './render.ts';
import { groupKindOf } from './workloads.ts';

const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';

/** Only a server sets these, so any of them marks a saved object. */
const serverFields = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'managedFields',
  'selfLink',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
];

const controllerAnnotations = [
  /^deployment\.kubernetes\.io\/(revision|revision-history|desired-replicas|max-replicas)$/,
  /^deprecated\.daemonset\.template\.generation$/,
  /^batch\.kubernetes\.io\/job-tracking$/,
  /^autoscaling\.alpha\.kubernetes\.io\/(conditions|current-metrics)$/,
  /^endpoints\.kubernetes\.io\/last-change-trigger-time$/,
  /^pv\.kubernetes\.io\//,
  /^volume\.(beta\.)?kubernetes\.io\/(storage-provisioner|storage-resizer|selected-node)$/,
  /^kubernetes\.io\/(config\.\w+|limit-ranger)$/,
  /^cni\.projectcalico\.org\/(containerID|podIPs?)$/,
  /^k8s\.v1\.cni\.cncf\.io\/networks?-status$/,
  /^cloud\.google\.com\/neg-status$/,
  /^ingress\.kubernetes\.io\/(backends|(https-)?(forwarding-rule|target-proxy)|url-map|ssl-cert)$/,
  /^metallb\.(io|universe\.tf)\/ip-allocated-from-pool$/,
];

/** A controller would take a pod with these for one of its own. */
const controllerLabels = [
  'pod-template-hash',
  'pod-template-generation',
  'controller-revision-hash',
  'statefulset.kubernetes.io/pod-name',
  'apps.kubernetes.io/pod-index',
];
const jobLabels = ['controller-uid', 'job-name'].flatMap((name) => [name, `batch.kubernetes.io/${name}`]);

interface Origin {
  manifest: Manifest;
  isSaved: boolean;
  /** The manifest that `kubectl apply` was last given, if the object says. */
  authored: unknown;
}

function originOf(manifest: Manifest): Origin {
  const { metadata } = manifest;
  const isSaved = serverFields.some((field) => valueAt(metadata, field));
  return { manifest, isSaved, authored: tryParseJson(metadata.annotations?.[lastApplied] ?? '') };
}

export function dropAllocated(manifest: Manifest): Manifest {
  const { metadata } = manifest;
  const origin = originOf(manifest);
  // Aliases make parts of a manifest share one value, which `structuredClone` would keep shared.
  const object = copyOf(manifest) as Manifest;
  drop(object, [], ['status']);
  drop(object, ['metadata'], [...serverFields, 'ownerReferences']);
  if (origin.isSaved) drop(object, ['metadata'], ['finalizers', 'generateName']);
  for (const field of ['labels', 'annotations'] as const)
    drop(object, ['metadata', field], Object.keys(metadata[field] ?? {}).filter(isState));
  rules.get(groupKindOf(manifest))?.(object, origin);
  return object;
}

const isState = (key: string): boolean =>
  key === lastApplied || isOwnMark(key) || controllerAnnotations.some((pattern) => pattern.test(key));

const rules = new Map<string, (object: Manifest, origin: Origin) => void>([
  ['Service.', dropAddresses],
  ['Job.batch', dropJobSelector],
  ['PersistentVolumeClaim.', dropBinding],
  ['Pod.', dropScheduling],
  ['ServiceAccount.', dropTokens],
  ['Route.route.openshift.io', dropHost],
]);

function dropAddresses(service: Manifest, origin: Origin): void {
  if (!origin.isSaved) return;
  // Even a cluster IP that the author chose is in the range of the source cluster.
  if (service.spec?.clusterIP !== 'None') drop(service, ['spec'], ['clusterIP', 'clusterIPs']);
  dropUnlessAuthored(service, origin, ['ipFamilies', 'healthCheckNodePort']);
  for (const port of listAt(service, 'spec', 'ports')) {
    const key = `k:${JSON.stringify({ port: valueAt(port, 'port'), protocol: textAt(port, 'protocol') })}`;
    const isAuthored =
      isManaged(origin, 'f:ports', key, 'f:nodePort') ||
      listAt(origin.authored, 'spec', 'ports').some(
        (each) => valueAt(each, 'nodePort') === valueAt(port, 'nodePort'),
      );
    if (!isAuthored) drop(port, [], ['nodePort']);
  }
}

/** A generated selector names the UID of the saved Job, so no other Job can have it. */
function dropJobSelector(job: Manifest): void {
  const selected = valueAt(job, 'spec', 'selector', 'matchLabels');
  if (job.spec?.manualSelector === true || !jobLabels.some((label) => valueAt(selected, label))) return;
  drop(job, ['spec'], ['selector']);
  drop(job, ['metadata', 'labels'], jobLabels);
  drop(job, ['spec', 'template', 'metadata', 'labels'], jobLabels);
}

function dropBinding(claim: Manifest, origin: Origin): void {
  const { annotations = {}, uid } = origin.manifest.metadata;
  if ('pv.kubernetes.io/bound-by-controller' in annotations || claim.spec?.volumeName === `pvc-${uid}`)
    drop(claim, ['spec'], ['volumeName']);
  // The cluster's default class can be told from a chosen one only by the record of the last apply.
  if (origin.authored) dropUnlessAuthored(claim, origin, ['volumeName', 'storageClassName']);
}

function dropScheduling(pod: Manifest, origin: Origin): void {
  if (!origin.isSaved) return;
  dropUnlessAuthored(pod, origin, ['nodeName', 'priority', 'preemptionPolicy', 'overhead']);
  drop(pod, ['spec'], ['ephemeralContainers']);
  drop(pod, ['metadata', 'labels'], [...controllerLabels, ...jobLabels]);
  const account = textAt(pod, 'spec', 'serviceAccountName') || 'default';
  const isToken = (name: string): boolean => isGenerated(name, 'kube-api-access', `${account}-token`);
  dropNamed(pod.spec, 'volumes', isToken);
  dropNamed(pod.spec, 'imagePullSecrets', (name) => isGenerated(name, `${account}-dockercfg`));
  for (const container of ['containers', 'initContainers'].flatMap((field) => listAt(pod, 'spec', field)))
    dropNamed(container, 'volumeMounts', isToken);
}

function dropTokens(account: Manifest, { isSaved }: Origin): void {
  const { name: owner } = account.metadata;
  for (const field of isSaved ? ['secrets', 'imagePullSecrets'] : [])
    dropNamed(account, field, (name) => isGenerated(name, `${owner}-token`, `${owner}-dockercfg`));
}

function dropHost(route: Manifest): void {
  const generated = 'openshift.io/host.generated';
  if (route.metadata.annotations?.[generated] !== 'true') return;
  drop(route, ['spec'], ['host']);
  drop(route, ['metadata', 'annotations'], [generated]);
}

/** Whether it is one of the prefixes with the random suffix of `generateName`. */
const isGenerated = (name: string, ...prefixes: string[]): boolean =>
  /-[a-z0-9]{5}$/.test(name) && prefixes.includes(name.slice(0, -6));

/** A server allocates after it has noted who set which field, so an allocated one has no manager. */
const isManaged = ({ manifest }: Origin, ...path: string[]): boolean =>
  listAt(manifest, 'metadata', 'managedFields').some((entry) =>
    valueAt(entry, 'fieldsV1', 'f:spec', ...path),
  );

/** Whether a saved object shows that its author set this field of its spec. */
export const isAuthoredIn = (manifest: Manifest, field: string, origin = originOf(manifest)): boolean =>
  Boolean(valueAt(origin.authored, 'spec', field)) ||
  // A claim's binder is a manager like any other.
  (field !== 'volumeName' && isManaged(origin, `f:${field}`));

function dropUnlessAuthored(object: Manifest, origin: Origin, fields: string[]): void {
  for (const field of fields)
    if (!isAuthoredIn(origin.manifest, field, origin)) drop(object, ['spec'], [field]);
}

/** Removes keys from the map at `path`, and the map too if that empties it. */
function drop(object: unknown, path: string[], keys: string[]): void {
  const map = valueAt(object, ...path);
  if (!isRecord(map) || !keys.some((key) => key in map)) return;
  for (const key of keys) delete map[key];
  if (Object.keys(map).length === 0 && path.length > 1) drop(object, path.slice(0, -1), path.slice(-1));
}

function dropNamed(holder: unknown, field: string, isAllocated: (name: string) => boolean): void {
  const items = listAt(holder, field);
  const kept = items.filter((item) => !isAllocated(textAt(item, 'name')));
  if (!isRecord(holder) || kept.length === items.length) return;
  if (kept.length > 0) holder[field] = kept;
  else delete holder[field];
}

function copyOf(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(copyOf);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([, each]) => each !== undefined);
  return Object.fromEntries(entries.map(([key, each]) => [key, copyOf(each)]));
}
