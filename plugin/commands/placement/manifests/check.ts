/** The checks of a manifest that need no cluster: its shape, and whether a Placement can hold it. */
import { z } from 'zod';
import { group } from '../../../../shared/api/names.ts';
import type { Manifest } from '../../../../shared/api/placement.ts';
import { isRecord, listAt, textAt } from '../../../../shared/kube/live-object.ts';
import { isValidReadyWhen, readyAnnotation } from '../../../../shared/kube/readiness.ts';
import {
  groupKindOf,
  groupOf,
  identityOf,
  isScaledBy,
  isWorkload,
  keyOf,
} from '../../../../shared/placement/workloads.ts';
import { dropAllocated } from './drop-allocated.ts';
import { faultAt, type Faults, type Located } from './faults.ts';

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

/** The objects of these documents, with Lists opened. Those that no Placement can hold become faults. */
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

export const whyNotDivided =
  'so its replicas cannot be divided: each cluster has its own count; remove the autoscaler, or pass --divide=false';

export function checkDivision(manifests: Located<Manifest>[]): Faults {
  const workloads = manifests.map(({ value }) => value).filter(isWorkload);
  return manifests.flatMap((scaler) => {
    const target = workloads.find((workload) => isScaledBy(scaler.value, workload));
    return target ? faultAt(scaler, 'spec.scaleTargetRef', `scales ${keyOf(target)}, ${whyNotDivided}`) : [];
  });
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
