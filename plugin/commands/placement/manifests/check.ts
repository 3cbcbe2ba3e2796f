/**
 * The checks of manifests that need no cluster: their shape, and whether a Placement can hold them. Faults are
 * collected rather than thrown, so that one run reports all of them.
 */
import { z } from 'zod';
import { group } from '../../../../shared/api/names.ts';
import type { Manifest } from '../../../../shared/api/placement.ts';
import { stringifyJson } from '../../../../shared/base/json.ts';
import { isRecord, listAt, textAt } from '../../../../shared/kube/live-object.ts';
import { isValidReadyWhen, readyAnnotation } from '../../../../shared/kube/readiness.ts';
import { dropAllocated } from '../../../../shared/placement/drop-allocated.ts';
import {
  groupKindOf,
  groupOf,
  identityOf,
  isScaledBy,
  isWorkload,
  keyOf,
} from '../../../../shared/placement/workloads.ts';
import { refuse } from '../../../cli/input.ts';
import { report } from '../../../cli/results.ts';

export interface Located<T = unknown> {
  value: T;
  /** `FILE:LINE` of a field such as `spec.ports[0].name`, or of the nearest one above it that is written. */
  where(field?: string): string;
}

export type Faults = string[];

/** The CRD's `maxItems`. */
export const maxObjects = 200;
/** etcd stores an object of 1.5 MiB by default, and the hub's status needs room in it too. */
export const maxBytes = 1.25 * 2 ** 20;
export const sizeLimit = `${maxBytes / 2 ** 20} MiB`;
/** Far more than a saved copy of the largest Placement takes, and quick to parse. */
export const maxFileBytes = 16 * 2 ** 20;
/** Real objects nest a few dozen levels, and thousands would overflow the stack. */
export const maxDepth = 200;

/** The usual cluster-scoped kinds, which are refused even offline. The policy and a member's discovery catch the rest. */
const clusterScoped = new Set([
  'Namespace.',
  'Node.',
  'PersistentVolume.',
  'ClusterRole.rbac.authorization.k8s.io',
  'ClusterRoleBinding.rbac.authorization.k8s.io',
  'CustomResourceDefinition.apiextensions.k8s.io',
  'IngressClass.networking.k8s.io',
  'PriorityClass.scheduling.k8s.io',
  'StorageClass.storage.k8s.io',
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
]);

/** The built-in groups in which every name is a DNS name. Roles, for one, may have freer names. */
const strictNames = new Set(['', 'apps', 'autoscaling', 'batch', 'networking.k8s.io']);
const hookAnnotation = 'helm.sh/hook';

const text = z.string({
  error: ({ input }) => (input === undefined || input === null ? 'is missing' : 'is not text; quote it'),
});
// As kubectl does, an empty value is taken for empty text.
const textMap = z.record(
  z.string(),
  text.nullable().transform((value) => value ?? ''),
  'must be a map',
);
const absentIfNull = <T>(value: T | null | undefined): T | undefined => value ?? undefined;
const shape = z.looseObject(
  {
    apiVersion: text.regex(/^([a-z0-9][-a-z0-9.]*\/)?[a-z][-a-z0-9]*$/, 'must be like v1 or apps/v1'),
    kind: text.regex(/^[A-Za-z][-A-Za-z0-9]{0,62}$/, 'must be like Deployment'),
    metadata: z.looseObject(
      {
        name: text.max(253, 'is longer than 253 characters').regex(/^(?!\.*$)[^/%]*$/, 'is not a valid name'),
        namespace: text.nullish().transform(absentIfNull),
        labels: textMap.nullish().transform(absentIfNull),
        annotations: textMap.nullish().transform(absentIfNull),
      },
      { error: 'must be a map with a name' },
    ),
    // A custom resource's spec may be anything.
    spec: z.custom<Manifest['spec'] | null>().optional().transform(absentIfNull),
  },
  { error: 'is not a Kubernetes object; it needs apiVersion, kind and metadata' },
);

export function checkManifests(documents: Located[], faults: Faults): Located<Manifest>[] {
  const objects = documents.flatMap(openList);
  const uids = new Set(objects.map(({ value }) => textAt(value, 'metadata', 'uid')));
  const seen = new Map<string, Located<Manifest>>();
  for (const document of objects) {
    const parsed = shape.safeParse(document.value);
    if (!parsed.success) {
      faults.push(...describeIssues(document, parsed.error));
      continue;
    }
    const manifest = { ...document, value: parsed.data };
    const twin = seen.get(identityOf(manifest.value));
    const problems = [...problemsOf(manifest.value, uids)];
    if (twin) problems.push(['', `is also at ${twin.where()}; remove one of them`]);
    faults.push(...problems.map(([field, why]) => faultAt(manifest, field, why)));
    if (problems.length === 0)
      seen.set(identityOf(manifest.value), { ...document, value: dropAllocated(manifest.value) });
  }
  return [...seen.values()];
}

export function checkLimits(manifests: Located<Manifest>[]): Faults {
  const next = 'split the objects between several Placements';
  const extra = manifests[maxObjects];
  if (extra) {
    const why = `is object ${maxObjects + 1} of ${manifests.length}, and a Placement holds at most ${maxObjects}`;
    return [faultAt(extra, '', `${why}; ${next}`)];
  }
  let bytes = 0;
  const over = manifests.find(({ value }) => (bytes += storedBytes(value)) > maxBytes);
  const why = `brings the manifests to ${bytes.toLocaleString('en')} bytes as JSON, and a Placement holds at most ${sizeLimit}`;
  return over ? [faultAt(over, '', `${why}; ${next}`)] : [];
}

/** The API server writes these characters as escapes of six bytes. */
const storedBytes = (manifest: Manifest): number =>
  Buffer.byteLength(stringifyJson(manifest).replaceAll(/[<>&\u2028\u2029]/g, '\\u0000'));

export const whyNotDivided =
  'so its replicas cannot be divided: each cluster has its own count; remove the autoscaler, or pass --divide=false';

export function checkDivision(manifests: Located<Manifest>[]): Faults {
  const workloads = manifests.map(({ value }) => value).filter(isWorkload);
  return manifests.flatMap((scaler) => {
    const target = workloads.find((workload) => isScaledBy(scaler.value, workload));
    return target ? faultAt(scaler, 'spec.scaleTargetRef', `scales ${keyOf(target)}, ${whyNotDivided}`) : [];
  });
}

export const faultAt = (manifest: Located<Manifest>, field: string, why: string): string =>
  `${manifest.where(field)}: ${keyOf(manifest.value)} ${why}`;

export function refuseAll(faults: Faults): void {
  const last = faults.at(-1);
  if (last === undefined) return;
  for (const fault of faults.slice(0, -1)) report(`error: ${fault}`);
  refuse(last);
}

function openList(document: Located): Located[] {
  const { value: list } = document;
  if (!isRecord(list) || typeof list.kind !== 'string' || !list.kind.endsWith('List')) return [document];
  const items: unknown = list.kind === 'List' || list.items === null ? (list.items ?? []) : list.items;
  if (!Array.isArray(items)) return [document];
  // The items of a DeploymentList need not repeat their type.
  const type = list.kind === 'List' ? {} : { apiVersion: list.apiVersion, kind: list.kind.slice(0, -4) };
  return items.flatMap((item: unknown, index) =>
    openList({
      value: isRecord(item) ? { ...type, ...item } : item,
      where: (field) => document.where(`items[${index}]${field ? `.${field}` : ''}`),
    }),
  );
}

function describeIssues(document: Located, { issues }: z.ZodError): Faults {
  if (/^(Kustomization|Component)$/.test(textAt(document.value, 'kind')))
    return [`${document.where('kind')}: this is a kustomization; give its directory to -k`];
  // A document without a type is not an object, and its other faults would only add noise.
  const shown = issues[0]?.path[0] === 'metadata' ? issues : issues.slice(0, 1);
  return shown.map(
    ({ path, message }) => `${document.where(path.join('.'))}: ${path.join('.') || 'this'} ${message}`,
  );
}

/** `uids` are those of the saved objects in the same files. */
function* problemsOf(manifest: Manifest, uids: Set<string>): Generator<[field: string, why: string]> {
  const { name, annotations = {} } = manifest.metadata;
  if (hookAnnotation in annotations) {
    const why = 'is a Helm hook, which a Placement would keep for good and not run at its event';
    yield [
      `metadata.annotations.${hookAnnotation}`,
      `${why}; render the chart with helm template --no-hooks`,
    ];
    // Helm then leaves it out, so nothing else about it matters.
    return;
  }
  if (groupKindOf(manifest) === 'Secret.')
    yield ['kind', 'would be readable in the Placement; create Secrets in each member instead'];
  if (groupOf(manifest) === group) yield ['kind', 'belongs in the control plane; use plain kubectl apply'];
  if (clusterScoped.has(groupKindOf(manifest)))
    yield ['kind', 'is cluster-scoped; take it out, and create it in each member'];
  const isStrict = strictNames.has(groupOf(manifest)) && manifest.kind !== 'Event';
  if (isStrict && !/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(name))
    yield ['metadata.name', 'needs a name of lower-case letters, digits, dashes and dots'];
  if (isWorkload(manifest) && !z.int32().min(0).nullish().safeParse(manifest.spec?.replicas).success)
    yield ['spec.replicas', 'needs a whole number of replicas, with no quotes'];
  const readyWhen = annotations[readyAnnotation];
  if (readyWhen !== undefined && !isValidReadyWhen(readyWhen)) {
    const why = `has ${readyAnnotation} "${readyWhen}"; write applied, or condition=TYPE`;
    yield [`metadata.annotations.${readyAnnotation}`, why];
  }
  // `kubectl get all -o yaml` saves owned objects too. A copy would run beside the one that the owner makes, or fight with it.
  const owner = listAt(manifest, 'metadata', 'ownerReferences').find(
    (each) => textAt(each, 'uid') !== '' && uids.has(textAt(each, 'uid')),
  );
  if (owner) {
    const maker = `${textAt(owner, 'kind')}/${textAt(owner, 'name')}`;
    yield [
      'metadata.ownerReferences',
      `was made by ${maker}, which makes its own in each member; take it out`,
    ];
  }
}
