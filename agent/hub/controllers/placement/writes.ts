/**
 * The only writes to members. Each is conditional on the very version that was found to be ours and no newer than
 * the Placement, so no race lets one touch a stranger's object or undo a later owner's work.
 */
import { isDeepStrictEqual } from 'node:util';
import { hub } from '../../../../shared/api/names.ts';
import { type Manifest, placementLabel } from '../../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import type { KubeList, KubeObject, ManagedFields } from '../../../../shared/kube/objects.ts';
import { groupVersionPath } from '../../../../shared/member/reader.ts';
import { apiVersionOf } from '../../../../shared/member/resolve-resource.ts';
import { applyObject, deleteCommand, onlyIfAbsent } from '../../../../shared/placement/apply.ts';
import {
  compareVersions,
  handBackCommand,
  retainClaims,
  type Version,
} from '../../../../shared/placement/render.ts';
import { groupOf, isClaim, isStatefulSet } from '../../../../shared/placement/workloads.ts';
import type { AppliedObject, CopyCache, MemberObject } from './copy-cache.ts';
import type { MemberClient } from './member-client.ts';

export interface Target {
  site: MemberClient;
  watch: CopyCache;
  /** Of the Placement. */
  uid: string;
  namespace: string;
  /** Newer copies are not touched. It is absent when the Placement is being deleted, which takes them all. */
  version?: Version;
  /** Throws if this replica should no longer write this version. */
  checkCurrent(): void;
}

/** `object` is there if it was read by itself. It has the field managers, which the watch leaves out. */
type Found = AppliedObject & { object?: Manifest };

export interface Applied {
  before?: AppliedObject;
  after: AppliedObject;
  /** The other field managers that lost fields to this write. Known only with `readFirst`. */
  overruled: string[];
}

interface ApplyOptions {
  readFirst?: boolean;
  dryRun?: boolean;
  /** Of the copy that we last wrote. It is still ours if somebody drops its marks, as `kubectl replace` does. */
  knownUid?: string;
}

/** A controller that writes the status gets between our read and our write now and then. */
const attempts = 4;

/** `render` is given the copy that the write is conditional on. */
export async function applyCopy(
  target: Target,
  name: string,
  render: (found: AppliedObject | undefined) => Manifest | Promise<Manifest>,
  { readFirst, dryRun = false, knownUid }: ApplyOptions = {},
): Promise<Applied> {
  const first = readFirst ? await read(target, name) : cached(target, name);
  // An apply can take several requests. If a later one conflicts, the next attempt finds the change already made.
  let changed: { from: Found | undefined } | undefined;
  return withCurrent(target, name, first, async (found) => {
    const isOurs = found?.owner === undefined ? found?.uid === knownUid : found.owner === target.uid;
    if (found && !isOurs) throw new FedError('Conflict', `it exists and ${whyNotOurs(target, found, name)}`);
    const object = await render(found);
    target.checkCurrent();
    const written = await write(target, object, found, {
      dryRun,
      onAccepted: () => (changed ??= { from: found }),
    }).catch(async (error: unknown) => {
      throw found && hasCode(error, 'BadRequest') ? await withRemedy(target, object, error) : error;
    });
    const after = target.watch.copyOf(written);
    if (!dryRun) target.watch.learn(after);
    const before = changed?.from;
    return {
      before,
      after,
      overruled: overruled(before?.object?.metadata.managedFields, written.metadata.managedFields),
    };
  });
}

/** One request, which is never repeated, since the object may have been made and deleted meanwhile. */
export async function createCopy(target: Target, object: Manifest): Promise<void> {
  target.watch.learn(target.watch.copyOf(await write(target, object, undefined)));
}

/** Returns why the copy stays, if it has to. */
export async function deleteCopy(target: Target, copy: AppliedObject): Promise<string | undefined> {
  const { name } = copy;
  return withCurrent(target, name, cached(target, name), async (found) => {
    if (found?.owner === target.uid && found.uid === copy.uid) {
      const { kind } = target.watch;
      if (isStatefulSet(kind)) await retainItsClaims(target, found);
      // An operator often makes its custom resource the owner of its claims.
      const mayOwnClaims = isStatefulSet(kind) || groupOf(kind).includes('.');
      const claim = mayOwnClaims && (await claimOwnedBy(target, found));
      if (claim) return `it stays while it owns the claim ${claim}`;
      target.checkCurrent();
      const preconditions = { uid: found.uid, resourceVersion: found.resourceVersion };
      await target.site.send('DELETE', pathOf(target, name), {
        preconditions,
        propagationPolicy: 'Background',
      });
    }
    target.watch.markDeleted(copy);
    return undefined;
  });
}

function whyNotOurs({ uid, site, watch, namespace }: Target, { owner, object }: Found, name: string): string {
  if (owner)
    return `belongs to another Placement; if that one is gone, hand it over there with the label ${placementLabel}=${uid}, and rebalance`;
  // The names come from the spec, since the member's own text must not reach a shell.
  const named = object && { ...watch.kind, metadata: { ...object.metadata, name, namespace } };
  const command = named && handBackCommand(named, uid, site.entry.name);
  if (command) return `has lost its marks; if it is this Placement's, run: ${command}`;
  return 'was not made by this Placement; delete it there, or rename ours';
}

function write(
  target: Target,
  object: Manifest,
  found: AppliedObject | undefined,
  { dryRun = false, onAccepted = (): unknown => undefined } = {},
): Promise<Manifest> {
  const condition = found ? { uid: found.uid, resourceVersion: found.resourceVersion } : onlyIfAbsent;
  return applyObject(
    async (...request) => {
      const answer = await target.site.send<Manifest>(...request);
      onAccepted();
      return answer;
    },
    pathOf(target, object.metadata.name, object.apiVersion),
    { ...object, metadata: { ...object.metadata, ...condition } },
    { dryRun },
  );
}

/** Deleting a copy stops its pods or loses its data, so the hub leaves that to a person. */
async function withRemedy(target: Target, object: Manifest, error: FedError): Promise<FedError> {
  const { site, watch, namespace } = target;
  if (watch.state.type !== 'live' || isClaim(object)) return error;
  // An object is validated before its name is found to be taken.
  const isValidAnew = await site
    .send('POST', `${pathOf(target, '').slice(0, -1)}?dryRun=All&fieldValidation=Strict`, object)
    .catch((refusal: unknown) => hasCode(refusal, 'Conflict'));
  if (!isValidAnew) return error;
  const command = `kubectl --context ${site.entry.name} ${deleteCommand(watch.state.resource.plural, object, namespace)}`;
  // An API server's refusal may quote the whole pod template.
  const cause = error.message.replace(/^(.{150}).{10,}(.{80})$/s, '$1…$2');
  return new FedError(error.code, `it cannot be changed in place (${cause}); to replace it, run: ${command}`);
}

function overruled(before: ManagedFields[] = [], after: ManagedFields[] = []): string[] {
  const losers = before.filter(
    (entry) =>
      entry.manager !== hub.name &&
      entry.subresource !== 'status' &&
      !after.some(
        (each) => each.manager === entry.manager && isDeepStrictEqual(each.fieldsV1, entry.fieldsV1),
      ),
  );
  return [...new Set(losers.map(({ manager = '' }) => manager))];
}

/** Somebody may have changed the retention policy in the member, which makes the StatefulSet own its claims. */
async function retainItsClaims(target: Target, { name, uid, resourceVersion }: AppliedObject): Promise<void> {
  // If this changes anything, the delete conflicts and is tried again.
  const patch = {
    metadata: { uid, resourceVersion },
    spec: { persistentVolumeClaimRetentionPolicy: retainClaims },
  };
  await target.site.send('PATCH', pathOf(target, name), patch, 'merge-patch+json');
}

/** The member's garbage collector would delete such a claim with its owner. */
async function claimOwnedBy(
  { site, namespace }: Target,
  { uid }: AppliedObject,
): Promise<string | undefined> {
  const path = `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;
  const { items } = await site.send<KubeList<KubeObject>>('GET', path);
  return items.find(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid))?.metadata
    .name;
}

async function withCurrent<T>(
  target: Target,
  name: string,
  first: Found | undefined,
  attemptOn: (found: Found | undefined) => Promise<T>,
): Promise<T> {
  for (let found = first, attempt = 1; ; attempt++) {
    target.checkCurrent();
    if (target.version && found?.owner === target.uid && compareVersions(found.version, target.version) > 0)
      throw new FedError('Conflict', 'it is newer than the Placement');
    try {
      return await attemptOn(found);
    } catch (error) {
      if (!hasCode(error, 'Conflict', 'NotFound')) throw error;
      const tried = found;
      found = await read(target, name);
      if (found?.resourceVersion === tried?.resourceVersion) throw error;
      if (attempt === attempts) throw new FedError('Unavailable', 'it keeps changing there');
    }
  }
}

const cached = ({ watch, namespace }: Target, name: string): AppliedObject | undefined =>
  watch.get({ namespace, name });

async function read(target: Target, name: string): Promise<Found | undefined> {
  try {
    const object = await target.site.send<MemberObject>('GET', pathOf(target, name));
    return { ...target.watch.copyOf(object), object };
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
