import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { hasCode } from '../base/errors.ts';
import type { ApiClient } from '../kube/client.ts';
import type { Condition } from '../kube/conditions.ts';
import { type KubeList, type KubeObject, timeNow } from '../kube/objects.ts';
import { type ClusterProfile, isOurProfile, profilesPath } from './cluster-profile.ts';
import type { MemberCluster } from './member-cluster.ts';
import { memberClustersPath } from './names.ts';
import { type Placement, placementPath, placementsPath } from './placement.ts';
import { type Unconfirmed, withdrawCondition, withdrawStatus } from './unconfirmed-status.ts';

/** Enough for a thousand clusters within a pod's grace period, even if each write takes 200 ms. */
const concurrentWrites = 16;

export interface WithdrawOptions {
  /** Limits it to some objects. It is asked just before each write. */
  covers?: (object: KubeObject) => boolean;
  signal?: AbortSignal;
}

/**
 * Withdraws the good news from every stored MemberCluster, ClusterProfile and Placement. Each write is conditional, so
 * a replica that writes meanwhile wins. Returns whether there was nothing to withdraw; repeat it until then to be sure.
 * One failure does not hold up the other objects, and is thrown at the end.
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
    listPath: string,
    statusOf: (object: T) => T['status'],
    pathOf = ({ metadata }: T): string => `${listPath}/${metadata.name}`,
  ): Promise<void> {
    // A CRD that is not installed has no objects.
    const list = await api.find<KubeList<T>>(listPath, signal);
    await limit.map(list?.items ?? [], async (object) => {
      const status = covers(object) && statusOf(object);
      if (!status || isDeepStrictEqual(status, object.status)) return;
      isClean = false;
      try {
        await api.json({
          method: 'PATCH',
          path: `${pathOf(object)}/status`,
          headers: { 'content-type': 'application/merge-patch+json' },
          body: { metadata: { resourceVersion: object.metadata.resourceVersion }, status },
          signal,
        });
      } catch (error) {
        if (!hasCode(error, 'Conflict', 'NotFound')) failures.push(error);
      }
    });
  }

  const lists = [
    withdrawAll<MemberCluster>(
      memberClustersPath,
      ({ status }) => status?.state && withdrawStatus(status, cause, Date.now()),
    ),
    withdrawAll<ClusterProfile>(profilesPath, (profile) =>
      // That condition's reason is the cluster's state.
      isOurProfile(profile)
        ? withdrawTypes(profile.status, ['ControlPlaneHealthy'], { ...cause, reason: 'Unknown' })
        : undefined,
    ),
    withdrawAll<Placement>(
      placementsPath,
      ({ status }) => withdrawTypes(status, ['Applied', 'Ready'], cause),
      ({ metadata: { namespace = '', name } }) => placementPath(namespace, name),
    ),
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
