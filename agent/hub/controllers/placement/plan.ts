/**
 * The first half of a reconcile: decides from the Placement and the fleet alone what should run where. It makes no
 * request, and what it decides takes effect only once it is stored in the status.
 */
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import type { HealthState } from '../../../../shared/api/member-cluster.ts';
import {
  isMissing,
  isPaused,
  type OldCopy,
  type Placement,
  type PlacementStatus,
  rebalanceAnnotation,
  rollbackPrefix,
  type Share,
  type Stamp,
} from '../../../../shared/api/placement.ts';
import { parseDuration } from '../../../../shared/base/duration.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { pathSegment } from '../../../../shared/member/member.ts';
import { hashOf } from '../../../../shared/placement/render.ts';
import { type Candidate, failedOverIn, schedule } from '../../../../shared/placement/schedule.ts';
import {
  groupKindOf,
  identityOf,
  isScaledBy,
  isWorkload,
  keyOf,
} from '../../../../shared/placement/workloads.ts';
import { type AdmissionState, evaluateAdmission } from './admission.ts';
import { storedRuns } from './runs.ts';

type Decided = Pick<PlacementStatus, 'stamp' | 'revision' | 'unplaced' | 'oldCopies' | 'runs' | 'kinds'>;

export interface Plan extends Required<Decided> {
  /** While `paused`, members are observed and not written to. While `frozen`, they are left alone altogether. */
  mode: 'placing' | 'paused' | 'frozen' | 'deleting';
  /** What the binding was admitted and made for. */
  basis: Pick<PlacementStatus, 'admission' | 'rebalanced' | 'scheduledGeneration'>;
  binding: Share[];
  /** The reason of the condition `Scheduled`, which is true only with the reason `Scheduled`. */
  reason: string;
  message: string;
  /** A cluster that could take replicas is neither up nor down, so a shortage of clusters may end in a moment. */
  isUndecided?: boolean;
}

/** `newestStamp` is the highest stamp that any member's copies carry. */
export function planBinding(
  placement: Placement,
  fleet: Candidate[],
  admissionState: AdmissionState,
  newestStamp: number,
): Plan {
  const { metadata, spec, status = {} } = placement;
  const { name, namespace = '', generation } = metadata;
  const { revision = 0, kinds = [], oldCopies = [], unplaced = [], rebalanced, scheduledGeneration } = status;
  const before = (status.clusters ?? []).map(shareOf);
  const { policy, isUninstalling } = admissionState;
  const admission = policy ? evaluateAdmission(placement, policy) : status.admission;
  const members = new Map(fleet.map((cluster) => [cluster.name, cluster]));
  const isMember = (share: Pick<Share, 'name' | 'uid'>): boolean =>
    members.get(share.name)?.uid === share.uid;
  const replaced = new Set(before.filter((share) => !isMember(share)).map((share) => share.name));
  const runs = storedRuns(placement, (cluster) => !members.has(cluster) || replaced.has(cluster));
  const stamp = stampOf(placement, newestStamp);
  const mayHoldCopies = ({ uid }: OldCopy): boolean =>
    !status.clusters?.some((cluster) => cluster.uid === uid && cluster.untouched);

  /** A plan that schedules nothing: clusters can leave the binding, and none can enter it. */
  function shrink(mode: Plan['mode'], [reason, message]: NotScheduled): Plan {
    const binding = mode === 'deleting' ? [] : before.filter(isMember);
    const dropped = before
      .filter((share) => !binding.includes(share))
      .map((old): OldCopy => ({
        name: old.name,
        uid: old.uid,
        reason: isMember(old) ? 'Rescheduled' : 'Unjoined',
      }));
    return {
      mode,
      reason,
      message,
      binding,
      unplaced: mode === 'deleting' ? [] : unplaced,
      runs,
      kinds,
      basis: { admission, rebalanced, scheduledGeneration },
      stamp,
      revision: revision + Math.min(dropped.length, 1),
      oldCopies: [...oldCopies, ...dropped.filter(mayHoldCopies)],
    };
  }

  if (isUninstalling)
    return shrink('frozen', ['Uninstalling', 'a CRD of the fleet is being removed; workloads stay']);
  const freeze = whyFrozen(placement, policy && admission);
  if (isPaused(placement)) {
    const waits = metadata.deletionTimestamp ? 'its copies are not removed' : 'nothing is written';
    const message = `it is paused, and ${waits} until: kubectl fed resume ${name} -n ${namespace}`;
    return shrink(freeze ? 'frozen' : 'paused', ['Paused', message]);
  }
  if (metadata.deletionTimestamp) return shrink('deleting', ['Deleting', 'its copies are being removed']);
  if (freeze) return shrink('frozen', freeze);

  const token = admission?.token ?? rebalanced;
  const isDivided = spec.replicas?.mode === 'Divided';
  const isAsked = generation !== scheduledGeneration || token !== rebalanced;
  const owed = new Set(unplaced.filter(({ isOwed }) => isOwed).map((entry) => entry.name));
  const isFresh =
    isAsked || [...owed].some((cluster) => members.get(cluster)?.editNamespaces.includes(namespace));
  const failedOver = failedOverIn(status);
  const next = schedule({ namespace, spec, fleet, binding: before, failedOver, isFresh });
  const binding = isDivided ? withHolds(next.binding, before, oldCopies) : next.binding;
  const dropped = next.dropped.filter(mayHoldCopies).map((old): OldCopy => {
    const share = before.find(({ uid }) => uid === old.uid);
    return { ...old, running: { ...share?.workloads, ...share?.holding } };
  });
  const isChanged = isFresh || !isDeepStrictEqual(binding, before);
  const allKinds = [...kinds, ...spec.manifests.map(({ apiVersion, kind }) => ({ apiVersion, kind }))];
  return {
    mode: 'placing',
    reason: next.reason,
    message: next.message,
    isUndecided: [...binding, ...next.unplaced.filter(({ reason }) => reason === 'Unreachable')].some(
      (cluster) => undecidedStates.has(members.get(cluster.name)?.state),
    ),
    binding,
    unplaced: next.unplaced.map((entry) =>
      isDivided && isMissing(entry) && (isAsked || owed.has(entry.name)) ? { ...entry, isOwed: true } : entry,
    ),
    runs,
    basis: { admission, rebalanced: token, scheduledGeneration: generation },
    stamp,
    revision: revision + Number(isChanged),
    oldCopies: [...oldCopies, ...dropped].filter(({ uid }) => !binding.some((share) => share.uid === uid)),
    kinds: [...new Map(allKinds.map((kind) => [groupKindOf(kind), kind])).values()],
  };
}

type NotScheduled = [reason: string, message: string];

/** `admission` is absent while the policy is not in force. */
function whyFrozen(placement: Placement, admission: PlacementStatus['admission']): NotScheduled | undefined {
  const { name, namespace } = placement.metadata;
  if (!admission)
    return [
      'PolicyMissing',
      "the admission policy that checks authors' rights is not in force; run: kubectl fed init",
    ];
  if (!admission.passed) {
    const next = `read it, then run: kubectl fed rebalance ${name} -n ${namespace}`;
    return ['NotAdmitted', `it may have been written while the admission policy was absent; ${next}`];
  }
  const fault = findSpecError(placement);
  return fault === undefined ? undefined : ['InvalidSpec', fault];
}

const undecidedStates = new Set<HealthState | undefined>(['Unknown', 'TunnelDown']);

/** Recomputes `replicas`, since the stored count may be an autoscaler's. */
function shareOf({ name, uid, workloads, holding }: Share): Share {
  const replicas = Object.values(workloads).reduce((sum, count) => sum + count, 0);
  return { name, uid, replicas, workloads, ...(holding && { holding }) };
}

/** A cluster whose replicas move to another keeps them for now. Replicas that are only scaled down go at once. */
function withHolds(binding: Share[], before: Share[], oldCopies: OldCopy[]): Share[] {
  const oldOf = ({ uid }: Share): Share | undefined => before.find((share) => share.uid === uid);
  const gainOf = (share: Share, key: string): number =>
    Math.max(0, (share.workloads[key] ?? 0) - (oldOf(share)?.workloads[key] ?? 0));
  return binding.map((share) => {
    const old = oldOf(share);
    const kept = old?.holding ?? oldCopies.find(({ uid }) => uid === share.uid)?.running;
    const holds = Object.entries(share.workloads).flatMap(([key, count]): [string, number][] => {
      const had = old?.workloads[key] ?? 0;
      const running = kept?.[key] ?? had;
      const moving = binding.reduce((sum, other) => sum + gainOf(other, key), running - had);
      const held = Math.min(running, count + moving);
      return held > count ? [[key, held]] : [];
    });
    return holds.length > 0 ? { ...share, holding: Object.fromEntries(holds) } : share;
  });
}

/**
 * A restore of the control plane turns revisions back, and they are then used again. So specs are ordered by when an
 * author wrote them, and only new manifests or a new rollback token move that time. `newestSeen` is the latest time on
 * a copy, which a confirmed rollback outranks even if a clock has gone back.
 */
function stampOf({ metadata, spec, status = {} }: Placement, newestSeen: number): Stamp {
  const { stamp: last, scheduledGeneration, clusters = [], oldCopies = [] } = status;
  const { generation = 0 } = metadata;
  const token = metadata.annotations?.[rebalanceAnnotation];
  const rollback = token?.startsWith(rollbackPrefix) ? token : last?.rollback;
  const isRollback = rollback !== last?.rollback;
  if (last?.generation === generation && !isRollback) return last;

  const hash = hashOf(spec.manifests);
  // Release 0.1.0 stored no stamp, and an upgrade must not count as a new apply.
  if (!last && scheduledGeneration !== undefined && !isRollback) return { hash, generation, at: 0 };
  // Edits of a spec that is known to be old must not catch up with the copies in a cluster that is unreachable.
  const isBehind = [...clusters, ...oldCopies].some(({ newerRevision }) => newerRevision !== undefined);
  if (last?.hash === hash && !isRollback) return isBehind ? last : { ...last, generation };

  // The time of the author's write counts, not the present, since a backup may hold a write that no hub had seen.
  const writes = (metadata.managedFields ?? []).filter(
    ({ fieldsV1 }) =>
      fieldsV1?.['f:spec']?.['f:manifests'] ??
      (isRollback && fieldsV1?.['f:metadata']?.['f:annotations']?.[`f:${rebalanceAnnotation}`]),
  );
  const writtenAt = Math.max(0, ...writes.map(({ time = '' }) => Date.parse(time) || 0)) || Date.now();
  const at = Math.max(writtenAt, (last?.at ?? 0) + 1, isRollback && isBehind ? newestSeen + 1 : 0);
  return { hash, rollback, generation, at };
}

const texts = z.record(z.string(), z.string()).nullish();
const manifestsSchema = z.array(
  z.object({
    apiVersion: z.string().regex(/^([^/]+\/)?[^/]+$/),
    kind: z.string().min(1),
    metadata: z.object({ name: pathSegment, labels: texts, annotations: texts }),
  }),
);
const replicasSchema = z.int32().nonnegative().nullish();

/** Says why the spec cannot be acted on. The CRD refuses most of these errors, but an older CRD may be installed. */
export function findSpecError({ metadata, spec }: Placement): string | undefined {
  const [issue] = manifestsSchema.safeParse(spec.manifests).error?.issues ?? [];
  if (issue) return `${['manifests', ...issue.path].join('.')}: ${issue.message}`;
  const seen = new Set<string>();
  for (const manifest of spec.manifests) {
    const { namespace } = manifest.metadata;
    const key = keyOf(manifest);
    const id = identityOf(manifest);
    if (groupKindOf(manifest) === 'Secret.') return `${key} would be readable here; make it in each member`;
    if (namespace && namespace !== metadata.namespace)
      return `${key} is in namespace ${namespace}, and a Placement cannot reach outside ${metadata.namespace}`;
    if (seen.has(id)) return `${key} is there twice; remove one`;
    if (isWorkload(manifest) && !replicasSchema.safeParse(manifest.spec?.replicas).success)
      return `the replicas of ${key} must be a whole number, 0 or more`;
    const isSplit = spec.replicas?.mode === 'Divided' && isWorkload(manifest);
    const autoscaler = isSplit && spec.manifests.find((other) => isScaledBy(other, manifest));
    if (autoscaler)
      return `${key} cannot be divided, as ${keyOf(autoscaler)} sets its replicas in each cluster; apply it with --divide=false`;
    seen.add(id);
  }
  try {
    parseDuration(spec.failoverAfter ?? '0', 'failoverAfter');
    return undefined;
  } catch (error) {
    return FedError.from(error).message;
  }
}
