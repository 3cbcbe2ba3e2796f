import type { Manifest } from '../api/placement.ts';
import { parseApiVersion } from '../kube/objects.ts';

export type Kind = Pick<Manifest, 'apiVersion' | 'kind'>;

export const groupOf = ({ apiVersion }: Kind): string => parseApiVersion(apiVersion).group;

/** Names a kind regardless of its version, as in `Deployment.apps`, or `Pod.` in the core group. */
export const groupKindOf = (type: Kind): string => `${type.kind}.${groupOf(type)}`;

export const hasKind = (types: Kind[], type: Kind): boolean =>
  types.some((each) => groupKindOf(each) === groupKindOf(type));

export const isStatefulSet = (type: Kind): boolean => groupKindOf(type) === 'StatefulSet.apps';

export const isWorkload = (type: Kind): boolean =>
  isStatefulSet(type) || groupKindOf(type) === 'Deployment.apps';

export const isClaim = (type: Kind): boolean => groupKindOf(type) === 'PersistentVolumeClaim.';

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

export const makesPods = (type: Kind): boolean => podMakers.has(groupKindOf(type));

/** Names an object as messages and the stored status do: `Kind/name`. */
export const keyOf = ({ kind, metadata }: Manifest): string => `${kind}/${metadata.name}`;

/** Identifies an object within a namespace. Unlike `keyOf`, it tells apart kinds of one name in two groups. */
export const identityOf = (manifest: Manifest): string =>
  `${groupKindOf(manifest)}/${manifest.metadata.name}`;

/** The replicas that each Deployment and StatefulSet asks for, by `keyOf`. */
export function workloadsOf(manifests: Manifest[]): Record<string, number> {
  return Object.fromEntries(
    manifests.filter(isWorkload).map((manifest) => [keyOf(manifest), Number(manifest.spec?.replicas ?? 1)]),
  );
}

/** Whether it is a Job, or a Pod that ends. Creating one again would repeat its work. */
export function runsOnce(manifest: Manifest): boolean {
  const kind = groupKindOf(manifest);
  const policy = manifest.spec?.restartPolicy;
  return kind === 'Job.batch' || (kind === 'Pod.' && (policy === 'Never' || policy === 'OnFailure'));
}

const scaledObject = 'ScaledObject.keda.sh';

export const isAutoscaler = (type: Kind): boolean =>
  ['HorizontalPodAutoscaler.autoscaling', scaledObject].includes(groupKindOf(type));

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
