import { hub } from '../../../shared/api/names.ts';
import { placementLabel } from '../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../shared/fed-error.ts';
import type { KubeList } from '../../../shared/kube/objects.ts';
import { groupVersionPath } from '../../../shared/member/discover.ts';
import { groupOf, isStatefulSet } from '../../../shared/placement/workloads.ts';
import { apiVersionOf } from '../api-version-of.ts';
import { type Copy, copyOf, type MemberObject, retainClaims } from './copy.ts';
import type { CopyWatch } from './copy-watch.ts';
import type { Site } from './site.ts';

/**
 * The only writes to members. Each is conditional on the very version that was found to be ours and no newer than
 * our revision, so no race lets one touch a stranger's object or undo a later owner's work.
 */

export interface Target {
  site: Site;
  watch: CopyWatch;
  /** Of the Placement. */
  uid: string;
  namespace: string;
  revision: number;
  /** Throws if this replica should no longer write this revision. */
  checkCurrent(): void;
}

/** No object has this version, so an apply that names it can create but never change. */
const onlyIfAbsent = { resourceVersion: '1' };
/** A controller that writes the status gets between our read and our write now and then. */
const attempts = 4;

export async function applyCopy(target: Target, object: MemberObject): Promise<Copy> {
  const { name } = object.metadata;
  const query = `fieldManager=${hub.name}&force=true&fieldValidation=Strict`;
  const path = `${pathOf(target, name, object.apiVersion)}?${query}`;
  return withCurrent(target, name, async (found) => {
    if (found && found.owner !== target.uid) {
      const why = found.owner
        ? `belongs to another Placement; if that one is gone, hand it over there with the label ${placementLabel}=${target.uid}, and rebalance`
        : 'was not made by this Placement; delete it there, or rename ours';
      throw new FedError('Conflict', `it exists and ${why}`);
    }
    const condition = found ? { uid: found.uid, resourceVersion: found.resourceVersion } : onlyIfAbsent;
    const body = { ...object, metadata: { ...object.metadata, ...condition } };
    const copy = copyOf(await target.site.send<MemberObject>('PATCH', path, body, 'apply-patch+yaml'));
    target.watch.learn(copy);
    return copy;
  });
}

export async function deleteCopy(target: Target, copy: Copy): Promise<void> {
  const path = pathOf(target, copy.name);
  await withCurrent(target, copy.name, async (found) => {
    if (found?.owner !== target.uid) return;
    const { kind } = target.watch;
    if (isStatefulSet(kind)) await retainItsClaims(target, found);
    // An operator often makes its custom resource the owner of its claims.
    if (isStatefulSet(kind) || groupOf(kind).includes('.')) await checkOwnsNoClaim(target, found);
    const preconditions = { uid: found.uid, resourceVersion: found.resourceVersion };
    await target.site.send('DELETE', path, { preconditions, propagationPolicy: 'Background' });
  });
  target.watch.forget(copy);
}

/** Somebody may have changed the retention policy in the member, which makes the StatefulSet own its claims. */
async function retainItsClaims(target: Target, { name, uid, resourceVersion }: Copy): Promise<void> {
  // If this changes anything, the delete conflicts and is tried again.
  const patch = {
    metadata: { uid, resourceVersion },
    spec: { persistentVolumeClaimRetentionPolicy: retainClaims },
  };
  await target.site.send('PATCH', pathOf(target, name), patch, 'merge-patch+json');
}

/** The member's garbage collector would delete such a claim with its owner. */
async function checkOwnsNoClaim({ site, namespace }: Target, { uid }: Copy): Promise<void> {
  const { items } = await site.send<
    KubeList<{ metadata: { name: string; ownerReferences?: { uid: string }[] } }>
  >('GET', `/api/v1/namespaces/${namespace}/persistentvolumeclaims`);
  const owned = items.find(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));
  if (owned) throw new FedError('Unavailable', `it stays while it owns the claim ${owned.metadata.name}`);
}

async function withCurrent<T>(
  target: Target,
  name: string,
  write: (found: Copy | undefined) => Promise<T>,
): Promise<T> {
  let found = target.watch.get({ namespace: target.namespace, name });
  for (let attempt = 1; ; attempt++) {
    target.checkCurrent();
    if (found?.owner === target.uid && found.revision > target.revision) {
      const fact = `it is at revision ${found.revision}, ahead of the Placement's ${target.revision}`;
      throw new FedError(
        'Conflict',
        `${fact}; if the control plane was restored, run: kubectl fed rebalance`,
      );
    }
    try {
      return await write(found);
    } catch (error) {
      if (!hasCode(error, 'Conflict', 'NotFound') || attempt === attempts) throw error;
      const tried = found;
      found = await read(target, name);
      if (found?.resourceVersion === tried?.resourceVersion) throw error;
    }
  }
}

async function read(target: Target, name: string): Promise<Copy | undefined> {
  try {
    return copyOf(await target.site.send<MemberObject>('GET', pathOf(target, name)));
  } catch (error) {
    if (hasCode(error, 'NotFound')) return undefined;
    throw error;
  }
}

function pathOf({ watch: { state }, namespace }: Target, name: string, apiVersion?: string): string {
  if (state.type !== 'live') throw new FedError('Unavailable', 'its copies cannot be seen');
  const { resource } = state;
  const served = apiVersionOf(resource);
  if (apiVersion && apiVersion !== served)
    throw new FedError('BadRequest', `${apiVersion} is not served there; use ${served}`);
  return `${groupVersionPath(resource)}/namespaces/${namespace}/${resource.plural}/${encodeURIComponent(name)}`;
}
