import type { Placement } from '../../shared/api/placement.ts';
import { type Candidate, schedule } from '../../shared/placement/schedule.ts';
import { countOf } from '../print/count-of.ts';

export const titleOf = ({ metadata }: Placement): string => `${metadata.namespace}/${metadata.name}`;

export function hasCopiesIn({ status = {} }: Placement, cluster: string): boolean {
  return [...(status.clusters ?? []), ...(status.oldCopies ?? [])].some(({ name }) => name === cluster);
}

/** What the scheduler will do with a Placement's share of a cluster that leaves. */
export function describeLeaving(placement: Placement, cluster: string, fleet: Candidate[]): string {
  const { metadata, spec, status } = placement;
  const before = status?.clusters ?? [];
  const share = before.find(({ name }) => name === cluster);
  if (!share || metadata.deletionTimestamp) return `${titleOf(placement)}: has only an old copy there`;
  const { binding, reason, message } = schedule({
    namespace: metadata.namespace ?? '',
    spec,
    fleet: fleet.filter(({ name }) => name !== cluster),
    binding: before,
    isFresh: false,
  });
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
