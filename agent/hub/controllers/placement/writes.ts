/**
 * The only writes to members, and the backoff between them. Each write is conditional on the very version that was
 * found to be ours and no newer than the Placement, so no race lets it touch somebody else's object or undo a later
 * owner's work.
 */
import { isDeepStrictEqual } from 'node:util';
import { hub } from '../../../../shared/api/names.ts';
import { type Manifest, placementLabel } from '../../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { backoffMs } from '../../../../shared/base/retry.ts';
import type { Clock } from '../../../../shared/base/runtime.ts';
import { apiVersionOf, builtIn, type ManagedFields } from '../../../../shared/kube/objects.ts';
import type { ResourceClient } from '../../../../shared/kube/resource-client.ts';
import { applyObject, deleteCommand } from '../../../../shared/placement/apply.ts';
import {
  compareVersions,
  handBackCommand,
  retainClaims,
  type Version,
} from '../../../../shared/placement/render.ts';
import { groupOf, isClaim, isStatefulSet } from '../../../../shared/placement/workloads.ts';
import type { AppliedObject, KindCache } from './caches.ts';
import type { MemberClient } from './member-client.ts';
import { repairBackoff, repairHoldsMs, writeBackoff } from './timing.ts';

export interface WriteTarget {
  client: MemberClient;
  cache: KindCache;
  /** The Placement's name. */
  placement: string;
  /** The Placement's UID. */
  uid: string;
  namespace: string;
  /** Newer copies are not touched. It is absent when the Placement is being deleted, which removes them all. */
  version?: Version;
  /** Throws if this replica should no longer write this version. */
  checkCurrent(): void;
}

/** `object` is present after a direct read. It has the field managers, which the watch leaves out. */
type Found = AppliedObject & { object?: Manifest };

export interface ApplyResult {
  before?: AppliedObject;
  after: AppliedObject;
  /** The other field managers that lost fields to this write. Known only with `readFirst`. */
  overruled: string[];
}

interface ApplyOptions {
  /** Reads the object from the member, instead of trusting the cache. */
  readFirst?: boolean;
  dryRun?: boolean;
  /** The UID of the copy that we last wrote. It is still ours if somebody drops its marks, as `kubectl replace` does. */
  knownUid?: string;
  /** Called with what has been written if the apply fails after its first request. */
  onPartial?: (result: ApplyResult) => void;
}

/** A controller that writes the status can get between our read and our write, so a conflict is retried. */
const maxConflicts = 4;

/** `render` is given the copy that the write is conditional on. */
export async function applyCopy(
  target: WriteTarget,
  name: string,
  render: (found: AppliedObject | undefined) => Manifest | Promise<Manifest>,
  { readFirst, dryRun = false, knownUid, onPartial }: ApplyOptions = {},
): Promise<ApplyResult> {
  const first = readFirst ? await read(target, name) : cached(target, name);
  // An apply can take several requests. If a later one conflicts, the next attempt finds the change already made.
  let changed: { from: Found | undefined; to: Manifest } | undefined;
  const resultOf = (written: Manifest): ApplyResult => ({
    before: changed?.from,
    after: target.cache.summarize(written),
    overruled: overruled(changed?.from?.object, written),
  });
  const attempt = async (found: Found | undefined): Promise<ApplyResult> => {
    const isOurs = found?.owner === undefined ? found?.uid === knownUid : found.owner === target.uid;
    if (found && !isOurs) throw new FedError('Conflict', `it exists and ${whyNotOurs(target, found, name)}`);
    const object = await render(found);
    target.checkCurrent();
    const current = found && { uid: found.uid, resourceVersion: found.resourceVersion };
    const options = { dryRun, onAccepted: (to: Manifest) => (changed ??= { from: found, to }) };
    const objects = objectsOf(target, object.apiVersion);
    const written = await applyObject(objects, object, current, options).catch(async (error: unknown) => {
      throw found && hasCode(error, 'BadRequest') ? await withRemedy(target, object, error) : error;
    });
    const result = resultOf(written);
    if (!dryRun) target.cache.recordWrite(result.after);
    return result;
  };
  try {
    return await retryOnConflict(target, name, first, attempt);
  } catch (error) {
    if (changed) onPartial?.(resultOf(changed.to));
    throw error;
  }
}

/** Makes one request and never repeats it, since the object may have been created and deleted meanwhile. */
export async function createCopy(target: WriteTarget, object: Manifest): Promise<void> {
  const created = await applyObject(objectsOf(target, object.apiVersion), object, undefined);
  target.cache.recordWrite(target.cache.summarize(created));
}

/** Returns why the copy stays, if it has to. */
export async function deleteCopy(target: WriteTarget, copy: AppliedObject): Promise<string | undefined> {
  const { name } = copy;
  return retryOnConflict(target, name, cached(target, name), async (found) => {
    if (found?.owner === target.uid && found.uid === copy.uid) {
      const { kind } = target.cache;
      const preconditions = { uid: found.uid, resourceVersion: found.resourceVersion };
      // Somebody may have changed the retention policy in the member, which makes the StatefulSet own its claims.
      // If this changes anything, the delete conflicts and is tried again.
      const spec = { persistentVolumeClaimRetentionPolicy: retainClaims };
      if (isStatefulSet(kind)) await objectsOf(target).patch(name, { metadata: preconditions, spec });
      // An operator often makes its custom resource the owner of its claims.
      const mayOwnClaims = isStatefulSet(kind) || groupOf(kind).includes('.');
      const claim = mayOwnClaims && (await claimOwnedBy(target, found.uid));
      if (claim) return `it stays while it owns the claim ${claim}`;
      target.checkCurrent();
      await objectsOf(target).delete(name, { preconditions, propagationPolicy: 'Background' });
    }
    target.cache.markDeleted(copy);
    return undefined;
  });
}

function whyNotOurs(target: WriteTarget, { owner, object }: Found, name: string): string {
  const { uid, client, cache, namespace } = target;
  if (owner)
    return `belongs to another Placement; if that one is gone, hand it over there with the label ${placementLabel}=${uid}, and rebalance`;
  // The names come from the spec, since the member's own text must not reach a shell.
  const named = object && { ...cache.kind, metadata: { ...object.metadata, name, namespace } };
  const command = named && handBackCommand(named, uid, client.entry.name);
  if (command) return `has lost its marks; if it is this Placement's, run: ${command}`;
  return 'was not made by this Placement; delete it there, or rename ours';
}

/** Adds the command that replaces an immutable object. That stops pods or loses data, so it is left to a person. */
async function withRemedy(target: WriteTarget, object: Manifest, error: FedError): Promise<FedError> {
  const { client, cache, namespace } = target;
  if (cache.state.type !== 'live' || isClaim(object)) return error;
  // The server validates a new object before it finds the name taken, so a conflict means that it is valid.
  const isValidAnew = await objectsOf(target)
    .create(object, { dryRun: 'All', fieldValidation: 'Strict' })
    .catch((refusal: unknown) => hasCode(refusal, 'Conflict'));
  if (!isValidAnew) return error;
  const command = `kubectl --context ${client.entry.name} ${deleteCommand(cache.state.resource.plural, object, namespace)}`;
  // An API server's refusal may quote the whole pod template.
  const cause = error.message.replace(/^(.{150}).{10,}(.{80})$/s, '$1…$2');
  return new FedError(error.code, `it cannot be changed in place (${cause}); to replace it, run: ${command}`);
}

function overruled(before: Manifest | undefined, after: Manifest): string[] {
  const isIntact = ({ manager, fieldsV1 }: ManagedFields): boolean | undefined =>
    after.metadata.managedFields?.some(
      (each) => each.manager === manager && isDeepStrictEqual(each.fieldsV1, fieldsV1),
    );
  const losers = (before?.metadata.managedFields ?? []).filter(
    (entry) => entry.manager !== hub.name && entry.subresource !== 'status' && !isIntact(entry),
  );
  return [...new Set(losers.map(({ manager = '' }) => manager))];
}

/** The member's garbage collector would delete such a claim with its owner. */
async function claimOwnedBy(
  { client, placement, namespace }: WriteTarget,
  uid?: string,
): Promise<string | undefined> {
  const { items } = await client.resourceFor(placement, builtIn.persistentVolumeClaims, namespace).list();
  const claim = items.find(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));
  return claim?.metadata.name;
}

async function retryOnConflict<T>(
  target: WriteTarget,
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
      if (attempt === maxConflicts) throw new FedError('Unavailable', 'it keeps changing there');
    }
  }
}

const cached = ({ cache, namespace }: WriteTarget, name: string): AppliedObject | undefined =>
  cache.get({ namespace, name });

async function read(target: WriteTarget, name: string): Promise<Found | undefined> {
  const object = await objectsOf(target).find(name);
  return object && { ...target.cache.summarize(object), object };
}

/** The client for the target's kind. It throws unless the cache is live and `apiVersion`, if given, is the served one. */
function objectsOf(
  { client, cache, placement, namespace }: WriteTarget,
  apiVersion?: string,
): ResourceClient<Manifest> {
  const { state } = cache;
  if (state.type !== 'live') throw new FedError('Unavailable', 'its copies cannot be seen');
  const served = apiVersionOf(state.resource);
  if (apiVersion && apiVersion !== served)
    throw new FedError('BadRequest', `${apiVersion} is not served there; use ${served}`);
  return client.resourceFor<Manifest>(placement, state.resource, namespace);
}

/** How the last write of an object went, if that delays the next one. */
export type LastWrite =
  { type: 'failed'; error: FedError } | { type: 'kept'; why: string } | { type: 'repaired' };

/** Whether the member itself refused, so that a retry gets the same answer until somebody acts. */
export const isRefusal = (error: unknown): boolean =>
  hasCode(error, 'BadRequest', 'Forbidden', 'NotFound', 'Conflict');

/** Keeps a backoff for each object of one Placement in one member, so that a refused object delays no other. */
export class Attempts {
  readonly #clock: Clock;
  readonly #last = new Map<string, LastWrite & { count: number; notBefore: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  last(id: string): LastWrite | undefined {
    return this.#last.get(id);
  }

  waitMs(id: string): number {
    return Math.max(0, (this.#last.get(id)?.notBefore ?? 0) - this.#clock.now());
  }

  record(id: string, attempt: LastWrite | void): void {
    const now = this.#clock.now();
    const last = this.#last.get(id);
    if (!attempt) {
      if (last?.type !== 'repaired') this.#last.delete(id);
      return;
    }
    const isRepair = attempt.type === 'repaired';
    const count =
      last?.type === attempt.type && !(isRepair && now > last.notBefore + repairHoldsMs) ? last.count + 1 : 0;
    const notBefore = now + backoffMs(isRepair ? repairBackoff : writeBackoff, count);
    this.#last.set(id, { ...attempt, count, notBefore });
  }

  /** Forgets the failures of objects that no longer need a write. */
  retain(pending: Set<string>): void {
    for (const [id, { type }] of this.#last)
      if (type !== 'repaired' && !pending.has(id)) this.#last.delete(id);
  }

  clear(): void {
    this.#last.clear();
  }
}
