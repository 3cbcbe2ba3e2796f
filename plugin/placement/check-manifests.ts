import { z } from 'zod';
import { group } from '../../shared/api/names.ts';
import type { Manifest } from '../../shared/api/placement.ts';
import { groupKindOf, groupOf, isWorkload, keyOf } from '../../shared/placement/workloads.ts';
import { refuse } from '../setup/check-input.ts';
import { isRecord, type Located } from './parse-documents.ts';

/** The usual ones, to name their line with no cluster at hand. The policy and a member's discovery know the rest. */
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

/** What `kubectl get -o yaml` adds. It is true of one cluster only. */
const serverFields = new Set([
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'managedFields',
  'selfLink',
  'ownerReferences',
]);

const text = z.string({
  error: ({ input }) => (input === undefined || input === null ? 'is missing' : 'is not text; quote it'),
});
const notMap = { error: 'must be a map' };
// As kubectl does, an empty value is taken for empty text.
const textMap = z.record(
  z.string(),
  text.nullable().transform((value) => value ?? ''),
  notMap,
);
const absentIfNull = <T>(value: T | null | undefined): T | undefined => value ?? undefined;
const shape = z.looseObject(
  {
    apiVersion: text.regex(/^([a-z0-9][-a-z0-9.]*\/)?[a-z][-a-z0-9]*$/, 'must be like v1 or apps/v1'),
    kind: text.regex(/^[A-Z][-A-Za-z0-9]*$/, 'must be like Deployment'),
    metadata: z.looseObject(
      {
        name: text.regex(/^[^/%]*[^/%.][^/%]*$/, 'is not a valid name'),
        namespace: text.nullish().transform(absentIfNull),
        labels: textMap.nullish().transform(absentIfNull),
        annotations: textMap.nullish().transform(absentIfNull),
      },
      { error: 'must be a map with a name' },
    ),
    spec: z.record(z.string(), z.unknown(), notMap).nullish().transform(absentIfNull),
  },
  { error: 'is not a Kubernetes object; it needs apiVersion, kind and metadata' },
);

export const identityOf = (manifest: Manifest): string =>
  `${groupKindOf(manifest)}/${manifest.metadata.name}`;

/** The objects of these documents, with Lists opened. Refuses the first that no Placement can hold. */
export function checkManifests(documents: Located[]): Located<Manifest>[] {
  const seen = new Map<string, Located<Manifest>>();
  for (const document of documents.flatMap(openList)) {
    const manifest = checkManifest(document);
    const twin = seen.get(identityOf(manifest));
    if (twin)
      refuse(`${document.where()}: ${keyOf(manifest)} is also at ${twin.where()}; remove one of them`);
    seen.set(identityOf(manifest), { ...document, value: manifest });
  }
  return [...seen.values()];
}

function openList(document: Located): Located[] {
  const { value: list } = document;
  if (!isRecord(list) || typeof list.kind !== 'string' || !list.kind.endsWith('List')) return [document];
  const items: unknown = list.kind === 'List' ? (list.items ?? []) : list.items;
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

function checkManifest(document: Located): Manifest {
  const parsed = shape.safeParse(document.value);
  if (!parsed.success) {
    const [issue] = parsed.error.issues;
    const field = issue?.path.join('.');
    refuse(`${document.where(field)}: ${field || 'this'} ${issue?.message}`);
  }
  const { status: _, ...object } = parsed.data;
  const kept = Object.entries(object.metadata).filter(([key]) => !serverFields.has(key));
  const manifest = { ...object, metadata: { name: object.metadata.name, ...Object.fromEntries(kept) } };
  const reject = (field: string, why: string): never =>
    refuse(`${document.where(field)}: ${keyOf(manifest)} ${why}`);
  if (groupKindOf(manifest) === 'Secret.')
    reject('kind', 'would be readable in the Placement; create Secrets in each member instead');
  if (groupOf(manifest) === group) reject('kind', 'belongs in the control plane; use plain kubectl apply');
  if (clusterScoped.has(groupKindOf(manifest)))
    reject('kind', 'is cluster-scoped; take it out, and create it in each member');
  // Only roles and their bindings may have freer names.
  if (
    groupOf(manifest) !== 'rbac.authorization.k8s.io' &&
    !/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/.test(manifest.metadata.name)
  )
    reject('metadata.name', 'needs a name of lower-case letters, digits, dashes and dots');
  if (isWorkload(manifest) && !z.int32().min(0).nullish().safeParse(manifest.spec?.replicas).success)
    reject('spec.replicas', 'needs a whole number of replicas, with no quotes');
  return manifest;
}
