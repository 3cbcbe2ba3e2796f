/**
 * Only an API server knows whether an object is valid, so the member gets the hub's writes as dry runs. A manifest is
 * refused only if the hub's own write would fail too. An outage, or a right that only the user lacks, decides nothing.
 */
import { randomBytes } from 'node:crypto';
import { type Manifest, type Placement, placementLabel, type Share } from '../../../shared/api/placement.ts';
import { FedError, ignoring } from '../../../shared/base/errors.ts';
import { textAt } from '../../../shared/kube/live-object.ts';
import { outcomeOf } from '../../../shared/kube/workload-readiness.ts';
import {
  applyObject,
  autoscalerType,
  deleteCommand,
  keepLiveReplicas,
} from '../../../shared/placement/apply.ts';
import { handBackCommand, manifestHash, marksOf, renderCopy } from '../../../shared/placement/render.ts';
import {
  groupKindOf,
  isClaim,
  isScaledBy,
  isWorkload,
  keyOf,
  runsOnce,
} from '../../../shared/placement/workloads.ts';
import { whyNotDivided } from './manifests/check.ts';
import {
  fieldOf,
  isAboveCeiling,
  isRefusal,
  type MemberProxy,
  type Resource,
  withoutCluster,
} from './member-proxy.ts';

export interface Proposal {
  wanted: Placement;
  stored?: Placement;
  /** Every Placement of the namespace. */
  placements: Placement[];
}

/** The member to ask, with the proposal and its share of it. */
interface Target extends Proposal {
  api: MemberProxy;
  share: Share;
}

/** Both objects are absent when the hub would write nothing. */
type Passed = { type: 'passed'; before?: Manifest; after?: Manifest; needsHandOver?: boolean };
/** `why` follows "is refused by CLUSTER: ", and `command` is to be run against that cluster. */
type Refused = { type: 'refused'; field: string; why: string; command?: string };
export type Validity = Passed | Refused;

const refused = (field: string, why: string): Refused => ({ type: 'refused', field, why });

/** A Placement that is not stored yet gets a stand-in. */
const uidOf = ({ stored }: Proposal): string =>
  stored?.metadata.uid ?? '00000000-0000-0000-0000-000000000000';

const isTaken = /exceeded quota|already allocated/;
const scaledObjectType = { apiVersion: 'keda.sh/v1alpha1', kind: 'ScaledObject' };

/** It throws when the member gives no decision. */
export async function validateManifest(target: Target, manifest: Manifest): Promise<Validity> {
  const resource = await target.api.resourceOf(manifest);
  if (!resource) return refused('kind', `it serves no ${manifest.kind} in ${manifest.apiVersion}`);
  if (!resource.namespaced)
    return refused('kind', 'the kind is cluster-scoped; take it out, and create it in each member');
  if (resource.verbs && !['watch', 'patch'].every((verb) => resource.verbs?.includes(verb)))
    return refused('kind', 'the kind cannot be watched and applied, so no Placement can keep it');
  try {
    return await checkWrite(target, resource, manifest);
  } catch (error) {
    if (!isRefusal(error)) throw error;
    // The fleet's rights in a namespace go when the namespace does.
    if (isAboveCeiling(error) && (await target.api.lacksNamespace())) {
      const { namespace } = target.wanted.metadata;
      return refused('', `it has no namespace ${namespace}; create it there, and repeat kubectl fed join`);
    }
    return refusalOf(error, manifest);
  }
}

async function checkWrite(target: Target, resource: Resource, manifest: Manifest): Promise<Validity> {
  const { share, wanted } = target;
  const uid = uidOf(target);
  const found = await findCopy(target, resource, manifest.metadata.name);
  const isLeaving = found?.metadata.deletionTimestamp !== undefined;
  const needsHandOver = found !== undefined && !isLeaving && marksOf(found).owner !== uid;
  const clash = needsHandOver && describeClash(target, manifest, found);
  if (clash) return refused('metadata.name', clash);
  if (runsOnce(manifest) && hasRun(target, manifest, found)) return { type: 'passed', needsHandOver };

  const isDivided = wanted.spec.replicas?.mode === 'Divided' && isWorkload(manifest);
  const scaler = isDivided && (await othersAutoscalers(target)).find((each) => isScaledBy(each, manifest));
  if (scaler) return refused('spec.replicas', `${keyOf(scaler)} scales it there, ${whyNotDivided}`);
  const object = renderCopy(manifest, {
    metadata: { ...wanted.metadata, uid },
    version: { stamp: 0, revision: 0 },
    replicas: isDivided ? share.workloads[keyOf(manifest)] : undefined,
  });
  const passed = { type: 'passed', before: found, needsHandOver } as const;
  if (!found) return { ...passed, after: await tryCreate(target, resource, object) };
  const hasEnded = runsOnce(manifest) && outcomeOf(found) !== undefined;
  if (isLeaving || hasEnded) return { ...passed, after: await tryReplace(target, resource, object) };

  const live = typeof found.spec?.replicas === 'number' ? found.spec.replicas : undefined;
  const scaled = await keepLiveReplicas(object, live, wanted.spec.manifests, () => othersAutoscalers(target));
  try {
    return { ...passed, after: await dryRun(target, resource, scaled, found) };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    if (lacksSibling(target, error, object)) return { ...passed, after: object };
    if (error.code !== 'BadRequest' || isClaim(manifest) || isTaken.test(error.message)) throw error;
    // Deleting the old one helps only if the manifest is valid by itself.
    await tryReplace(target, resource, object).catch(() => Promise.reject(error));
    const { field, why } = refusalOf(error, manifest);
    const state = runsOnce(manifest) ? 'has not ended, and cannot' : 'cannot';
    const command = deleteCommand(resource.plural, manifest, wanted.metadata.namespace ?? '');
    return { ...refused(field, `the one there ${state} be changed in place (${why})`), command };
  }
}

function describeClash(target: Target, manifest: Manifest, found: Manifest): string | undefined {
  const { owner } = marksOf(found);
  const { wanted, stored, placements, share } = target;
  if (owner) {
    // A copy whose Placement is gone, as after a restore, passes: it can be handed over only once this one is stored.
    const holder = placements.find(({ metadata }) => metadata.uid === owner)?.metadata.name;
    const next = 'take it out of that one first, or rename this one';
    return holder && `it exists there, and belongs to the Placement ${holder}; ${next}`;
  }
  const metadata = { ...found.metadata, ...manifest.metadata, namespace: wanted.metadata.namespace };
  const handBack = stored && handBackCommand({ ...manifest, metadata }, uidOf(target), share.name);
  return handBack
    ? `it has lost its marks there; if it is this Placement's, run: ${handBack}`
    : 'it exists there, and no Placement made it; delete it, or rename this one';
}

/** One list of the Placement's copies saves a request for each of them. A user who may not list falls back to a `get`. */
async function findCopy(target: Target, resource: Resource, name: string): Promise<Manifest | undefined> {
  const ours = `${placementLabel}=${uidOf(target)}`;
  const copies = target.stored ? await target.api.list(resource, ours).catch(ignoring('Forbidden')) : [];
  return (
    copies?.find(({ metadata }) => metadata.name === name) ?? (await target.api.objects(resource).find(name))
  );
}

/** The hub starts one manifest of a Job only once in a cluster, and then leaves it alone. */
function hasRun({ stored, share }: Target, manifest: Manifest, found: Manifest | undefined): boolean {
  const hash = manifestHash(manifest);
  const isRecorded = stored?.status?.runs?.some((run) => run.hash === hash && run.clusters[share.name]);
  return isRecorded || (found !== undefined && marksOf(found).hash === hash);
}

/** Returns the object as it was sent, since the addresses that a dry run allocates are not the ones it will get. */
async function tryCreate(target: Target, resource: Resource, object: Manifest): Promise<Manifest> {
  try {
    await dryRun(target, resource, object);
  } catch (error) {
    if (!isRefusal(error) || !lacksSibling(target, error, object)) throw error;
    const { serviceAccountName, serviceAccount, ...spec } = object.spec ?? {};
    // A Pod's account is looked up before the Pod is validated, so the rest is checked with the default account.
    if (groupKindOf(object) === 'Pod.' && (serviceAccountName ?? serviceAccount)) {
      await dryRun(target, resource, { ...object, spec }).catch((second: unknown) => {
        if (!isRefusal(second) || second.code !== 'Forbidden' || !/serviceaccount/i.test(second.message))
          throw second;
      });
    }
  }
  return object;
}

/** Predicts the object that would replace the old one. The old one holds the name, so the dry run uses another. */
async function tryReplace(target: Target, resource: Resource, object: Manifest): Promise<Manifest> {
  const { name } = object.metadata;
  const standIn = `${name.slice(0, -7).replace(/\.$/, '')}x${randomBytes(3).toString('hex')}`;
  const renamed = { ...object, metadata: { ...object.metadata, name: standIn } };
  try {
    const created = await dryRun(target, resource, renamed);
    return { ...created, metadata: { ...created.metadata, name } };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    // The old one still has its part of the quota, and its addresses.
    if (isTaken.test(error.message) || lacksSibling(target, error, object)) return object;
    throw new FedError(error.code, error.message.replaceAll(standIn, name), { cause: error.cause });
  }
}

function dryRun({ api }: Target, resource: Resource, object: Manifest, found?: Manifest): Promise<Manifest> {
  const current = found && { uid: found.metadata.uid };
  return applyObject(api.objects(resource), object, current, { dryRun: true });
}

/** Whether the refusal is only that the member lacks another object of this apply, which a dry run does not create. */
function lacksSibling({ wanted }: Target, { message }: FedError, object: Manifest): boolean {
  const [, named = '', name] = /([\w.]+) "([^"]+)" (?:not found|does not exist)/.exec(message) ?? [];
  // A binding's missing role is reported under the binding's own resource.
  const type = named.startsWith('rolebindings.') ? textAt(object, 'roleRef', 'kind') : named;
  return wanted.spec.manifests.some(
    (each) =>
      each.metadata.name === name &&
      keyOf(each) !== keyOf(object) &&
      new RegExp(`^${each.kind.replace(/y$/, '')}(y|ies|e?s)?(\\.|$)`, 'i').test(type),
  );
}

/** The member's autoscalers, apart from the Placement's own, which are deleted when they leave its spec. */
async function othersAutoscalers(target: Target): Promise<Manifest[]> {
  const others = `${placementLabel}!=${uidOf(target)}`;
  const lists = await Promise.all([
    target.api.list(autoscalerType, others),
    // KEDA makes a plain autoscaler too, so a member that hides KEDA's own kind still shows that one.
    target.api.list(scaledObjectType, others).catch(ignoring('Forbidden')),
  ]);
  return lists.flatMap((list) => list ?? []);
}

function refusalOf(error: FedError, manifest: Manifest): Refused {
  const why = withoutCluster(error.message)
    .replace(/^failed to create typed patch object \(.*?\): (errors:\s*)?/, '')
    // An API server quotes the whole of an invalid value, which may be a pod template.
    .replaceAll(/(?<=Invalid value: .{60}).{20,}(?=: field is immutable)/gs, '…')
    .replaceAll(/\s*\n\s*/g, '; ')
    .replace(/^(.{700}).{20,}(.{200})$/s, '$1…$2');
  return refused(fieldOf(error, manifest), why);
}
