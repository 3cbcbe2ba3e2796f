import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { hasCode, ignoreNotFound } from '../base/errors.ts';
import type { ApiClient } from '../kube/client.ts';
import { type Condition, type KubeObject, type ResourceType, timeNow } from '../kube/objects.ts';
import { clusterProfileType, isOurProfile } from './cluster-profile.ts';
import { memberClusterType } from './member-cluster.ts';
import { hub } from './names.ts';
import { placementType } from './placement.ts';
import { type Unconfirmed, withdrawCondition, withdrawStatus } from './unconfirmed-status.ts';

/** Enough for a thousand clusters within a pod's grace period, even if each write takes 200 ms. */
const concurrentWrites = 16;

interface WithdrawOptions {
  /** Only the objects that this accepts are written. It is called just before each write. */
  covers?: (object: KubeObject) => boolean;
  signal?: AbortSignal;
}

/**
 * Withdraws the good news from every stored MemberCluster, ClusterProfile and Placement. Writes are conditional, so a
 * replica that writes meanwhile wins: repeat the call until it returns true, which means that nothing was left. One
 * failure does not hold up the other objects, and is thrown at the end.
 */
export async function withdrawStored(
  api: ApiClient,
  cause: Unconfirmed,
  { covers = () => true, signal }: WithdrawOptions = {},
): Promise<boolean> {
  const limit = pLimit(concurrentWrites);
  const failures: unknown[] = [];
  let isClean = true;

  async function withdrawAll<T extends KubeObject & { status?: object }>(
    type: ResourceType<T>,
    listNamespace: string | undefined,
    statusOf: (object: T) => T['status'],
  ): Promise<void> {
    // A CRD that is not installed has no objects.
    const list = await ignoreNotFound(api.resource(type, listNamespace).listAll({ signal }));
    await limit.map(list?.items ?? [], async (object) => {
      const status = covers(object) && statusOf(object);
      if (!status || isDeepStrictEqual(status, object.status)) return;
      isClean = false;
      const { name, namespace, resourceVersion } = object.metadata;
      const patch = { metadata: { resourceVersion }, status };
      try {
        await api.resource(type, namespace).patch(name, patch, { subresource: 'status', signal });
      } catch (error) {
        if (!hasCode(error, 'Conflict', 'NotFound')) failures.push(error);
      }
    });
  }

  const lists = [
    withdrawAll(
      memberClusterType,
      undefined,
      ({ status }) => status?.state && withdrawStatus(status, cause, Date.now()),
    ),
    withdrawAll(clusterProfileType, hub.namespace, (profile) =>
      // That condition's reason is the cluster's state.
      isOurProfile(profile)
        ? withdrawTypes(profile.status, ['ControlPlaneHealthy'], { ...cause, reason: 'Unknown' })
        : undefined,
    ),
    withdrawAll(placementType, undefined, ({ status }) => withdrawTypes(status, ['Applied', 'Ready'], cause)),
  ];
  await Promise.all(lists.map((list) => list.catch((error: unknown) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
  return isClean;
}

function withdrawTypes<S extends { conditions?: Condition[] }>(
  status: S | undefined,
  types: string[],
  cause: Pick<Condition, 'reason' | 'message'>,
): S | undefined {
  if (!status?.conditions) return undefined;
  const conditions = status.conditions.map((condition) =>
    types.includes(condition.type) && condition.status === 'True'
      ? withdrawCondition(condition, cause, timeNow())
      : condition,
  );
  return { ...status, conditions };
}
