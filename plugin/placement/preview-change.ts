import { isPaused, type Placement } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { failedOverIn, schedule } from '../../shared/placement/schedule.ts';
import type { Outcome } from '../cli/outcome.ts';
import type { ControlPlane } from '../control-plane.ts';
import type { ClusterState } from '../get/describe-outages.ts';
import { countOf } from '../print/count-of.ts';
import { commandFor, conditionOf } from './judge-placement.ts';
import { askVisibleFleet, listCandidates, outageOf } from './look-at-fleet.ts';
import { leftOut, lookAt, missingOf, outcomeOfChange, placedOn, withNoHub } from './placement-outcome.ts';

/** What the hub would make of a Placement that the API server has returned from a dry run. */
export async function previewChange(plane: ControlPlane, placement: Placement): Promise<Outcome> {
  const { live, hidden } = await askVisibleFleet(plane);
  if (live instanceof FedError) return withNoHub(live);
  const look = lookAt(placement, live);
  // Nothing would change, so the status tells more than the scheduler can, such as what a member has refused.
  if (look.verdict.isCurrent) return outcomeOfChange(look);

  const { metadata, spec, status } = placement;
  const { binding, unplaced, reason, message } = schedule({
    namespace: metadata.namespace ?? '',
    spec,
    fleet: await listCandidates(plane, live),
    binding: status?.clusters ?? [],
    failedOver: failedOverIn(status),
    isFresh: true,
  });
  const bound = binding.map(({ name }): ClusterState => {
    const outage = outageOf(name, live);
    return outage ? { name, state: 'missing', ...outage } : { name, state: 'fresh' };
  });
  const missing = missingOf(unplaced).map((each) =>
    each.reason === 'NotInFleet' && hidden > 0
      ? { ...each, message: `${each.message}, or is hidden from you` }
      : each,
  );
  const { coverage, findings } = placedOn('would be placed', [...bound, ...missing]);
  const frozen = conditionOf(placement, 'Scheduled');
  const doubts = [
    reason !== 'Scheduled' && `it would not be placed as asked: ${message}`,
    isPaused(placement) &&
      `it is paused, so nothing is written until you run: ${commandFor('resume', placement)}`,
    // A new spec can end a freeze for any other reason.
    (frozen?.reason === 'PolicyMissing' || frozen?.reason === 'Uninstalling') && frozen.message,
    hidden > 0 &&
      !spec.clusters?.names?.length &&
      `this preview leaves out ${countOf(hidden, 'cluster')} that you may not see`,
  ].filter((doubt) => doubt !== false);
  findings.push(
    ...leftOut(unplaced),
    ...doubts.map((doubt) => ({ kind: 'unproven' as const, message: doubt })),
  );
  return { coverage, findings };
}
