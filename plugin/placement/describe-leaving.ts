import { isFrozen, isPaused, type Placement } from '../../shared/api/placement.ts';
import { type Candidate, failedOverIn, type Schedule, schedule } from '../../shared/placement/schedule.ts';
import { countOf } from '../print/count-of.ts';
import { commandFor, conditionOf } from './judge-placement.ts';

export const titleOf = ({ metadata }: Placement): string => `${metadata.namespace}/${metadata.name}`;

export function hasCopiesIn({ status = {} }: Placement, cluster: string): boolean {
  return [...(status.clusters ?? []), ...(status.oldCopies ?? [])].some(({ name }) => name === cluster);
}

/** What the scheduler will do with a Placement's share of a cluster that leaves. */
export function describeLeaving(placement: Placement, cluster: string, fleet: Candidate[]): string {
  const { metadata, status } = placement;
  if (isPaused(placement))
    return `${titleOf(placement)}: is paused, so nothing moves and its copy stays there; to move it, first run: ${commandFor('resume', placement)}`;
  const scheduled = conditionOf(placement, 'Scheduled');
  if (isFrozen(scheduled?.reason))
    return `${titleOf(placement)}: nothing moves and its copy stays there, as ${scheduled?.message}`;
  const before = status?.clusters ?? [];
  const share = before.find(({ name }) => name === cluster);
  if (!share || metadata.deletionTimestamp) return `${titleOf(placement)}: has only an old copy there`;
  const { binding, reason, message } = scheduleWithout(placement, cluster, fleet);
  const gains = binding.flatMap(({ name, uid, replicas }) => {
    const held = before.find((each) => each.uid === uid)?.replicas;
    return held === replicas ? [] : [`${name} (+${replicas - (held ?? 0)})`];
  });
  const others = binding.map(({ name }) => name).join(', ');
  const fate =
    gains.length > 0
      ? `moves to ${gains.join(', ')}`
      : `is not replaced${others && `, and goes on in ${others}`}`;
  const copy = share.replicas > 0 ? `its share of ${countOf(share.replicas, 'replica')}` : 'its copy';
  return `${titleOf(placement)}: ${copy} ${fate}${reason === 'Scheduled' ? '' : `; ${message}`}`;
}

/** Whether its spec names the cluster, so that it will lack it. */
export function willMiss(placement: Placement, cluster: string, fleet: Candidate[]): boolean {
  const { unplaced } = scheduleWithout(placement, cluster, fleet);
  const isLacking = unplaced.some(({ name, reason }) => name === cluster && reason === 'NotInFleet');
  return isLacking && !placement.metadata.deletionTimestamp;
}

function scheduleWithout(
  { metadata, spec, status }: Placement,
  cluster: string,
  fleet: Candidate[],
): Schedule {
  return schedule({
    namespace: metadata.namespace ?? '',
    spec,
    fleet: fleet.filter(({ name }) => name !== cluster),
    binding: status?.clusters ?? [],
    failedOver: failedOverIn(status),
    isFresh: false,
  });
}
