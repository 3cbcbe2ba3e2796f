/** Whether it is worth following a Placement any longer. */
import { isFrozen, isMissing } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { commandFor } from './judge-placement.ts';
import { isReachable } from './look-at-fleet.ts';
import { describeEach, type Look } from './placement-outcome.ts';

/** The hub trusts a new admission policy after 2 s, and reads it every 2 s. One that is missing for longer is absent. */
export const policyGraceMs = 6000;

const tooFewFit = ['NoClusterFits', 'ReplicasUnplaced', 'BelowMinimum'];

/** Whether the hub has acted on the latest change, and each cluster that it reaches has taken or refused it. */
export function isSettled({ live, verdict }: Look, waitedMs: number): boolean {
  if (live instanceof FedError || verdict.state === 'Paused') return true;
  if (!verdict.isCurrent) return false;
  if (isFrozen(verdict.reason)) return !isPolicyAwaited(verdict.reason, waitedMs);
  // The status can lag behind a cluster that has just connected.
  const isBack = (name: string): boolean => isReachable(name, live);
  return (
    verdict.unplaced.every(({ name, reason }) => reason !== 'Unreachable' || !isBack(name)) &&
    verdict.clusters.every(({ name, stale, applied, needsAction, newerRevision }) =>
      stale ? !isBack(name) : applied || needsAction || newerRevision !== undefined,
    )
  );
}

/** Why waiting cannot make it Ready, with the next step. */
export function findObstacle(look: Look, waitedMs: number): string | undefined {
  const { placement, verdict } = look;
  const { state, reason = '', message, clusters, unplaced } = verdict;
  if (state === 'Paused') return `it is paused: ${message}`;
  if (!verdict.isCurrent) return undefined;
  if (reason === 'InvalidSpec') return `${message}; correct that, and apply it again`;
  if (isFrozen(reason)) return isPolicyAwaited(reason, waitedMs) ? undefined : message;
  const oldCopies = placement.status?.oldCopies ?? [];
  const newer = [...clusters, ...oldCopies].filter(({ newerRevision }) => newerRevision !== undefined);
  // The hub's message gives the next step.
  if (newer.length > 0) return describeEach(newer);

  const barred = unplaced.filter((each) => isMissing(each) && each.reason !== 'Unreachable');
  if (barred.length > 0) {
    const fix = barred[0]?.reason === 'NotInFleet' ? 'join it' : 'join it again with that namespace';
    return `${describeEach(barred)}; ${fix}, or apply again without it`;
  }
  const failed = clusters.filter(({ applied, needsAction }) => applied && needsAction);
  if (failed.length > 0) return `${describeEach(failed)}; fix the cause, and apply the corrected manifests`;
  const refused = [...clusters, ...oldCopies.filter(({ kept }) => !kept)].filter((each) => each.needsAction);
  if (refused.length > 0)
    return `${describeEach(refused)}; correct the manifests, or fix that in the cluster and let the hub retry`;
  const hasOutage =
    clusters.some(({ stale }) => stale) ||
    unplaced.some((each) => each.reason === 'Unreachable' || each.reason === 'FailedOver');
  if (tooFewFit.includes(reason) && !hasOutage)
    return `${message}; choose other clusters, or join more; see: ${commandFor('placements', placement)}`;
  return undefined;
}

function isPolicyAwaited(reason: string | undefined, waitedMs: number): boolean {
  return reason === 'PolicyMissing' && waitedMs < policyGraceMs;
}
