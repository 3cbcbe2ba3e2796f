/** The plugin makes the same requests as a dry run, so it and the hub reach the same result. */
import { hub } from '../api/names.ts';
import type { Manifest } from '../api/placement.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { valueAt } from '../kube/live-object.ts';
import {
  builtIn,
  type ManagedFields,
  type ObjectMeta,
  type ResourceType,
  type Status,
} from '../kube/objects.ts';
import type { ResourceClient } from '../kube/resource-client.ts';
import { versionAnnotations } from './render.ts';
import { groupOf, isScaledBy, isWorkload, scalesToZero } from './workloads.ts';

/** No object has this version, so an apply that names it can create but never change. */
const onlyIfAbsent = { resourceVersion: '1' };

interface ApplyOptions {
  dryRun?: boolean;
  /** Called after each request that the member accepts. */
  onAccepted?: (answer: Manifest) => void;
}

/**
 * Server-side apply, with force. `current` is the precondition: the existing object's `uid`, and perhaps its
 * `resourceVersion`. Without it, the object must not exist.
 *
 * An apply only adds to what others have set, and the sum can be invalid: a port that somebody renumbered is there
 * twice, or a defaulted `rollingUpdate` stands beside `type: Recreate`. A merge patch then sets the manifest's lists
 * whole and removes the fields in the way. The object is never deleted for it.
 */
export async function applyObject(
  client: ResourceClient<Manifest>,
  manifest: Manifest,
  current: Pick<ObjectMeta, 'uid' | 'resourceVersion'> | undefined,
  { dryRun, onAccepted }: ApplyOptions = {},
): Promise<Manifest> {
  const object = { ...manifest, metadata: { ...manifest.metadata, ...(current ?? onlyIfAbsent) } };
  const options = {
    fieldManager: hub.name,
    fieldValidation: 'Strict',
    dryRun: dryRun ? 'All' : undefined,
  } as const;
  const accepted = (answer: Manifest): Manifest => {
    onAccepted?.(answer);
    return answer;
  };
  const apply = (body: Manifest): Promise<Manifest> =>
    client.apply(body, { ...options, force: true }).then(accepted);
  const merge = (body: object): Promise<Manifest> =>
    client.patch(object.metadata.name, body, options).then(accepted);

  const applied = await apply(object).catch(async (error: unknown) => {
    // The API server answers 500 to a manifest that does not fit its schema, such as one with a list key twice.
    if (hasCode(error, 'APIError') && error.message.includes('failed to create typed patch object'))
      throw new FedError('BadRequest', error.message, { cause: error.cause });
    const causes = hasCode(error, 'BadRequest') && (error.cause as Status | undefined)?.details?.causes;
    const patch = object.metadata.uid && Array.isArray(causes) && repairOf(object, causes);
    if (!patch) throw error;
    const merged = await merge(patch).catch((second: unknown) =>
      Promise.reject(hasCode(second, 'BadRequest') ? error : (second as Error)),
    );
    const { resourceVersion } = merged.metadata;
    return dryRun ? merged : apply({ ...object, metadata: { ...object.metadata, resourceVersion } });
  });

  // While the merge patch owns a field too, a later apply that drops the field would not remove it.
  const { resourceVersion, managedFields = [] } = applied.metadata;
  if (dryRun || !managedFields.some(isOurMerge)) return applied;
  return merge({
    metadata: { resourceVersion, managedFields: managedFields.filter((entry) => !isOurMerge(entry)) },
  });
}

const isOurMerge = ({ manager, operation }: ManagedFields): boolean =>
  manager === hub.name && operation === 'Update';

/**
 * The merge patch that leaves each of these fields exactly as the manifest has it, if there is one. Elsewhere a merge
 * keeps what the manifest has dropped, and would hide that the manifest itself is invalid.
 */
function repairOf(object: Manifest, causes: { field?: string }[]): Manifest | undefined {
  const patch = structuredClone(object);
  // Only the apply that follows may mark the copy as up to date.
  for (const name of versionAnnotations) delete patch.metadata.annotations?.[name];
  for (const { field = '' } of causes) {
    const path = field.replace(/\[.*/, '').split('.');
    const key = path.pop() ?? '';
    const parent = valueAt(patch, ...path) as Record<string, unknown> | undefined;
    if (path.length === 0 || typeof parent !== 'object' || parent === null) return undefined;
    // A merge patch sets a list whole, and removes a field that is null.
    parent[key] ??= null;
    if (parent[key] !== null && !Array.isArray(parent[key])) return undefined;
  }
  return patch;
}

/** Returns the kubectl arguments that delete an object which cannot be changed in place. */
export function deleteCommand(plural: string, object: Manifest, namespace: string): string {
  const group = groupOf(object);
  return `delete ${plural}${group && `.${group}`}/${object.metadata.name} -n ${namespace}`;
}

export const autoscalerType = builtIn.horizontalPodAutoscalers as ResourceType<Manifest>;

/**
 * Returns the object to apply over a copy that has `live` replicas. An autoscaler owns the replicas of its target,
 * whoever created that autoscaler. The result then repeats the live count, since leaving the field out would reset it
 * to 1 while the hub is its only manager. The member's autoscalers are listed only if they matter.
 */
export async function keepLiveReplicas(
  object: Manifest,
  live: number | undefined,
  manifests: Manifest[],
  listAutoscalers: () => Promise<Manifest[]>,
): Promise<Manifest> {
  const wanted = object.spec?.replicas ?? undefined;
  if (live === undefined || live === wanted) return object;
  const withReplicas = (replicas: unknown): Manifest => ({ ...object, spec: { ...object.spec, replicas } });
  const isInCharge = (autoscaler: Manifest): boolean =>
    (live > 0 && wanted !== 0) || scalesToZero(autoscaler);

  const own = manifests.find((manifest) => isScaledBy(manifest, object));
  if (own) return withReplicas(isInCharge(own) ? live : (wanted ?? 1));
  // The manifest sets no count, so the live one stays. A zero is left out instead: the apply then removes it if the
  // hub set it, and keeps it if somebody else did.
  if (wanted === undefined) return isWorkload(object) && live > 0 ? withReplicas(live) : object;

  const other = (await listAutoscalers()).find((each) => isScaledBy(each, object));
  return other && isInCharge(other) ? withReplicas(live) : object;
}

/** The count that an autoscaler raises its target to, if that has fewer. */
export function minimumOf(autoscaler: Manifest | undefined): number {
  const { minReplicas, minReplicaCount } = autoscaler?.spec ?? {};
  return Number(minReplicas ?? minReplicaCount) || 0;
}
