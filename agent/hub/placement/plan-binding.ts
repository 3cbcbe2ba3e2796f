import { isDeepStrictEqual } from 'node:util';
import {
  type OldCopy,
  type Placement,
  type PlacementStatus,
  type Share,
} from '../../../shared/api/placement.ts';
import { type Candidate, schedule } from '../../../shared/placement/schedule.ts';
import { groupKindOf } from '../../../shared/placement/workloads.ts';
import type { Kind } from './copy-watch.ts';
import { findSpecFault } from './find-spec-fault.ts';
import { judgeAdmission } from './judge-admission.ts';
import type { Guarded } from './safeguards.ts';

export interface Plan extends Pick<PlacementStatus, 'admission' | 'rebalanced' | 'scheduledGeneration'> {
  /** `frozen`: no member is written to. */
  mode: 'placing' | 'frozen' | 'deleting';
  revision: number;
  binding: Share[];
  oldCopies: OldCopy[];
  kinds: Kind[];
  /** Of the condition `Scheduled`, which is true with the reason `Scheduled` alone. */
  reason: string;
  message: string;
}

/** What should be, before any member is looked at. `newestRevision` is the highest that a member holds. */
export function planBinding(
  placement: Placement,
  fleet: Candidate[],
  { policy, isUninstalling }: Guarded,
  newestRevision: number,
): Plan {
  const { metadata, spec, status = {} } = placement;
  const { name, namespace = '', generation } = metadata;
  const { revision = 0, kinds = [], oldCopies = [], rebalanced, scheduledGeneration } = status;
  const before = (status.clusters ?? []).map(shareOf);
  const admission = policy ? judgeAdmission(placement, policy) : status.admission;
  const isMember = ({ uid }: Share): boolean => fleet.some((cluster) => cluster.uid === uid);

  function shrink(mode: Plan['mode'], reason: string, message: string): Plan {
    const binding = mode === 'deleting' ? [] : before.filter(isMember);
    const dropped = before
      .filter((share) => !binding.includes(share))
      .map((share): OldCopy => ({
        name: share.name,
        uid: share.uid,
        reason: isMember(share) ? 'Rescheduled' : 'Unjoined',
      }));
    return {
      mode,
      reason,
      message,
      binding,
      kinds,
      admission,
      rebalanced,
      scheduledGeneration,
      revision: revision + Math.min(dropped.length, 1),
      oldCopies: [...oldCopies, ...dropped],
    };
  }

  if (isUninstalling)
    return shrink('frozen', 'Uninstalling', 'a CRD of the fleet is being removed; workloads stay');
  if (metadata.deletionTimestamp) return shrink('deleting', 'Deleting', 'its copies are being removed');
  if (!policy) {
    const message = "the admission policy that checks authors' rights is not in force; run: kubectl fed init";
    return shrink('frozen', 'PolicyMissing', message);
  }
  if (!admission?.passed) {
    const next = `read it, then run: kubectl fed rebalance ${name} -n ${namespace}`;
    return shrink(
      'frozen',
      'NotAdmitted',
      `it may have been written while the admission policy was absent; ${next}`,
    );
  }
  const fault = findSpecFault(placement);
  if (fault) return shrink('frozen', 'InvalidSpec', fault);

  const token = admission.token ?? rebalanced;
  const isFresh = generation !== scheduledGeneration || token !== rebalanced;
  const next = schedule({ namespace, spec, fleet, binding: before, isFresh });
  const binding =
    spec.replicas?.mode === 'Divided' ? withHolds(next.binding, before, oldCopies) : next.binding;
  const dropped = next.dropped.map((old): OldCopy => {
    const share = before.find(({ uid }) => uid === old.uid);
    return { ...old, running: { ...share?.workloads, ...share?.holding } };
  });
  const isChanged = isFresh || !isDeepStrictEqual(binding, before);
  const allKinds = [...kinds, ...spec.manifests.map(({ apiVersion, kind }) => ({ apiVersion, kind }))];
  return {
    mode: 'placing',
    reason: next.reason,
    message: next.message,
    binding,
    admission,
    rebalanced: token,
    scheduledGeneration: generation,
    revision: Math.max(revision, token === rebalanced ? 0 : newestRevision) + Number(isChanged),
    oldCopies: [...oldCopies, ...dropped].filter(({ uid }) => !binding.some((share) => share.uid === uid)),
    kinds: [...new Map(allKinds.map((kind) => [groupKindOf(kind), kind])).values()],
  };
}

function shareOf({ name, uid, replicas, workloads, holding }: Share): Share {
  return { name, uid, replicas, workloads, ...(holding && { holding }) };
}

/** A cluster whose replicas move to another keeps them for now. Those that are only scaled away go at once. */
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
