import type { Manifest } from '../api/placement.ts';

type Typed = Pick<Manifest, 'apiVersion' | 'kind'>;

export const groupOf = ({ apiVersion }: Typed): string => apiVersion.split('/').at(-2) ?? '';

/** A kind, whatever its version. */
export const groupKindOf = (typed: Typed): string => `${typed.kind}.${groupOf(typed)}`;

export const isStatefulSet = (typed: Typed): boolean => groupKindOf(typed) === 'StatefulSet.apps';

export const isWorkload = (typed: Typed): boolean =>
  isStatefulSet(typed) || groupKindOf(typed) === 'Deployment.apps';

export const isClaim = (typed: Typed): boolean => groupKindOf(typed) === 'PersistentVolumeClaim.';

const podMakers = new Set([
  'Pod.',
  'ReplicationController.',
  'ReplicaSet.apps',
  'Deployment.apps',
  'StatefulSet.apps',
  'DaemonSet.apps',
  'Job.batch',
  'CronJob.batch',
]);

export const makesPods = (typed: Typed): boolean => podMakers.has(groupKindOf(typed));

export const keyOf = ({ kind, metadata }: Manifest): string => `${kind}/${metadata.name}`;

/** The replicas that each Deployment and StatefulSet asks for, by `keyOf`. */
export function workloadsOf(manifests: Manifest[]): Record<string, number> {
  return Object.fromEntries(
    manifests.filter(isWorkload).map((manifest) => [keyOf(manifest), Number(manifest.spec?.replicas ?? 1)]),
  );
}

/** Whether it is a Job, or a Pod that ends. Making one again would repeat its work. */
export function runsOnce(manifest: Manifest): boolean {
  const kind = groupKindOf(manifest);
  const policy = manifest.spec?.restartPolicy;
  return kind === 'Job.batch' || (kind === 'Pod.' && (policy === 'Never' || policy === 'OnFailure'));
}

const scaledObject = 'ScaledObject.keda.sh';

export const isAutoscaler = (typed: Typed): boolean =>
  ['HorizontalPodAutoscaler.autoscaling', scaledObject].includes(groupKindOf(typed));

export function isScaledBy(autoscaler: Manifest, manifest: Manifest): boolean {
  if (!isAutoscaler(autoscaler)) return false;
  // KEDA takes a target with no kind for a Deployment.
  const { kind = 'Deployment', name }: { kind?: string; name?: string } =
    autoscaler.spec?.scaleTargetRef ?? {};
  return kind === manifest.kind && name === manifest.metadata.name;
}

/** A plain autoscaler stands still while its target has no replicas. KEDA, which owns the ones it makes, does not. */
export function scalesToZero(autoscaler: Manifest): boolean {
  const isOwned = autoscaler.metadata.ownerReferences?.some(({ kind }) => kind === 'ScaledObject') === true;
  return isOwned || groupKindOf(autoscaler) === scaledObject || autoscaler.spec?.minReplicas === 0;
}

export type Kind = Pick<Manifest, 'apiVersion' | 'kind'>;
