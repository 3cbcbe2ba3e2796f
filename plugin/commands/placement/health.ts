import {
  type BoundCluster,
  holdersOf,
  isFrozen,
  isMissing,
  isPaused,
  type Placement,
  rebalanceAnnotation,
  type Unplaced,
} from '../../../shared/api/placement.ts';
import { isUnconfirmed } from '../../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { findCondition } from '../../../shared/kube/objects.ts';
import { type LiveFleet, outageOf } from '../../client/live-fleet.ts';
import { commandFor } from '../../client/placements.ts';
import { listSome } from '../../output/text.ts';

interface PlacementHealth {
  state: 'Ready' | 'NotReady' | 'Pending' | 'Deleting' | 'Stale' | 'Unknown' | 'Paused';
  /** The reason of the first condition that is not true, if the status is current. */
  reason?: string;
  message: string;
  /** The binding, with `stale` on every count that nobody is keeping current. */
  clusters: BoundCluster[];
  /** The chosen clusters that are not in the binding. */
  unplaced: Unplaced[];
  /** A hub confirms the status, and it is about this generation, rebalance token and pause. */
  isCurrent: boolean;
}

/** A Placement, with the hub's view of the fleet at about the same moment. */
export interface Snapshot {
  placement: Placement;
  live: LiveFleet;
  health: PlacementHealth;
}

export function snapshotOf(placement: Placement, live: LiveFleet): Snapshot {
  return { placement, live, health: evaluatePlacement(placement, live) };
}

/** A stored `Ready` counts only if it is current, and the hub can see every bound cluster. */
export function evaluatePlacement(placement: Placement, live: LiveFleet): PlacementHealth {
  const { metadata, status = {} } = placement;
  // A hub that has just started answers before it has reconciled every Placement.
  const isWithdrawn = status.conditions?.some(isUnconfirmed);
  const clusters = (status.clusters ?? []).map((bound) => {
    if (live instanceof FedError || isWithdrawn) return { ...bound, stale: true };
    const outage = outageOf(bound.name, live);
    return bound.stale || !outage ? bound : { ...bound, stale: true, message: `it is ${outage.reason}` };
  });
  const unplaced = metadata.deletionTimestamp ? [] : (status.unplaced ?? []);
  let doubt = isWithdrawn ? 'the hub has not confirmed this status yet' : whatIsPending(placement);
  if (live instanceof FedError) doubt = 'no hub confirms this status';
  const cause = doubt
    ? undefined
    : (['Scheduled', 'Ready', 'Applied'] as const)
        .map((type) => findCondition(placement, type))
        .find((condition) => condition?.status !== 'True');
  const result = (state: PlacementHealth['state'], message: string): PlacementHealth => ({
    state,
    reason: cause?.reason,
    message,
    clusters,
    unplaced,
    isCurrent: !doubt,
  });

  if (isPaused(placement)) {
    const held = metadata.deletionTimestamp ? 'it is deleted, but its copies stay' : 'nothing is written';
    const other = doubt ?? (cause?.reason === 'Paused' ? undefined : cause?.message);
    const message = `${held} until you run: ${commandFor('resume', placement)}`;
    return result('Paused', other ? `${other}; ${message}` : message);
  }
  if (metadata.deletionTimestamp && !(live instanceof FedError))
    return result('Deleting', 'its copies are being removed');
  if (doubt) return result(live instanceof FedError || isWithdrawn ? 'Unknown' : 'Pending', doubt);
  const stale = clusters.filter((bound) => bound.stale).map(({ name }) => name);
  // A frozen Placement's counts are stale too, and the hub's reason says what to do about it.
  if (stale.length > 0 && !isFrozen(cause?.reason))
    return result('Stale', `the hub cannot see ${listSome(stale)}`);
  if (cause) return result('NotReady', cause.message || cause.reason);
  const lacking = [...clusters.filter(({ applied }) => !applied), ...unplaced.filter(isMissing)];
  return lacking.length > 0
    ? result('NotReady', `it is not placed on ${listSome(lacking.map(({ name }) => name))}`)
    : result('Ready', '');
}

function whatIsPending(placement: Placement): string | undefined {
  const { metadata, status = {} } = placement;
  const scheduled = findCondition(placement, 'Scheduled');
  const token = metadata.annotations?.[rebalanceAnnotation];
  if (isPaused(placement) !== hasStopped(placement))
    return `the hub has not confirmed the ${isPaused(placement) ? 'pause' : 'end of the pause'}`;
  // A frozen Placement keeps its binding, so only `admission` shows that the hub has seen a token. Without the policy
  // nothing does, and no token can make a difference.
  const isBehind = isFrozen(scheduled?.reason)
    ? token && token !== status.admission?.token && scheduled?.reason === 'NotAdmitted'
    : !metadata.deletionTimestamp &&
      ((token && token !== status.rebalanced) ||
        (status.scheduledGeneration ?? status.observedGeneration) !== metadata.generation);
  const hasConditions = scheduled && findCondition(placement, 'Applied') && findCondition(placement, 'Ready');
  if (!isBehind && hasConditions && status.observedGeneration === metadata.generation) return undefined;
  return isPaused(placement)
    ? 'the latest change is held back'
    : 'the hub has not acted on the latest change';
}

export const hasStopped = (placement: Placement): boolean =>
  findCondition(placement, 'Ready')?.reason === 'Paused';

/** The clusters whose copies are newer than the stored spec, as they can be after a restore of the control plane. */
export function newerCopies(placement: Placement): string[] {
  return holdersOf(placement.status)
    .filter(({ newerRevision }) => newerRevision !== undefined)
    .map(({ name }) => name);
}
