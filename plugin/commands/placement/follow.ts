/**
 * Follows a Placement after `apply`, `rebalance`, `pause` or `resume` has stored a change. It reports only on the
 * generation that was written, and only from a status that a running hub confirms.
 */
import {
  type BoundCluster,
  cleanUpFinalizer,
  isFrozen,
  isMissing,
  isPaused,
  maxRetryMs,
  type Placement,
  placementType,
} from '../../../shared/api/placement.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { Scope, sleep, systemClock } from '../../../shared/base/runtime.ts';
import { parseWaitLimit } from '../../cli/input.ts';
import { type Outcome, printLine, report } from '../../cli/results.ts';
import { type ControlPlane, maxRefusals } from '../../client/hub/control-plane.ts';
import { askLiveFleet, isReachable } from '../../client/live-fleet.ts';
import { commandFor, readPlacements } from '../../client/placements.ts';
import { type Snapshot, snapshotOf } from './health.ts';
import { describeEach, outcomeOfChange, withNoHub } from './outcome.ts';

/** The longest time between two reads. No watch reports that the hub has gone or has come back. */
const recheckMs = 1000;
/** The hub trusts a new admission policy after 2 s, and reads it every 2 s. One that is missing for longer is absent. */
export const policyGraceMs = 6000;

const tooFewFit = ['NoClusterFits', 'ReplicasUnplaced', 'BelowMinimum'];

type IsDone = (snapshot: Snapshot, waitedMs: number) => boolean;

/** How long to wait for Ready, or undefined without `--wait`. Call it before the change, as it refuses a bad flag. */
export function readWait({ wait, timeout }: { wait?: boolean; timeout: string }): number | undefined {
  const timeoutMs = parseWaitLimit(timeout);
  return wait ? timeoutMs : undefined;
}

export async function followChange(
  plane: ControlPlane,
  written: Placement,
  waitMs?: number,
): Promise<Outcome> {
  if (written.metadata.deletionTimestamp) return await followDeletion(plane, written, waitMs);
  if (waitMs !== undefined) return await waitUntilReady(plane, written, waitMs);
  return outcomeOfChange(await followGeneration(plane, written, plane.timeoutMs, isSettled));
}

/**
 * Gives the hub time to retry an unchanged Placement whose manifests have just passed validation in these clusters.
 * A refusal in its status may date from before the user fixed the cause.
 */
export async function awaitRetry(plane: ControlPlane, written: Placement, passed: string[]): Promise<void> {
  const isRefused = ({ name, needsAction, applied }: BoundCluster): boolean =>
    needsAction === true && !applied && passed.includes(name);
  if (!written.status?.clusters?.some(isRefused) || isPaused(written)) return;
  const isRetried: IsDone = ({ health }) =>
    !health.isCurrent || !health.clusters.some((each) => !each.stale && isRefused(each));
  await followGeneration(plane, written, maxRetryMs + 1000, isRetried);
}

/** The wait goes on through a restart of the hub. */
async function waitUntilReady(plane: ControlPlane, written: Placement, timeoutMs: number): Promise<Outcome> {
  const { name } = written.metadata;
  let obstacle: string | undefined;
  let reported: string | undefined;
  const snapshot = await followGeneration(plane, written, timeoutMs, (each, waitedMs) => {
    const { state, message } = each.health;
    obstacle = findObstacle(each, waitedMs);
    // Let the other clusters settle first, so that the report does not count a write under way as missing.
    if (obstacle) return isSettled(each, waitedMs) || waitedMs >= plane.timeoutMs;
    if (state === 'Ready') return true;
    if (message !== reported) report(`waiting: ${message}`);
    reported = message;
    return false;
  });
  const { live, health } = snapshot;
  if (live instanceof FedError && !obstacle) throw live;
  const { coverage, findings } = outcomeOfChange(snapshot);
  if (health.state === 'Ready' && !obstacle) {
    await printLine(`placement/${name} is Ready`);
    return { coverage, findings };
  }
  const message = obstacle
    ? `Placement ${name} cannot become Ready by waiting: ${obstacle}`
    : `Placement ${name} is not Ready after ${formatSeconds(timeoutMs)}: ${health.message}; the hub keeps trying; see: ${commandFor('placements', written)}`;
  return { coverage, findings: [{ kind: 'false', message }] };
}

/** Throws if the Placement is changed again or deleted, since its status then says nothing about `written`. */
async function followGeneration(
  plane: ControlPlane,
  written: Placement,
  timeoutMs: number,
  isDone: IsDone,
): Promise<Snapshot> {
  const { name, generation } = written.metadata;
  const isReplaced = ({ placement: { metadata } }: Snapshot): boolean =>
    metadata.deletionTimestamp !== undefined || metadata.generation !== generation;
  const isOver: IsDone = (each, waitedMs) => isReplaced(each) || isDone(each, waitedMs);
  const snapshot = await followPlacement(plane, written, timeoutMs, isOver);
  if (!snapshot || snapshot.placement.metadata.deletionTimestamp)
    throw new FedError('Conflict', `Placement ${name} was deleted meanwhile`);
  const next = `see: ${commandFor('placements', written)}`;
  if (isReplaced(snapshot))
    throw new FedError('Conflict', `Placement ${name} was changed again meanwhile; ${next}`);
  return snapshot;
}

/** Follows a Placement that was deleted while it was paused, and whose copies the hub now removes. */
async function followDeletion(plane: ControlPlane, written: Placement, waitMs?: number): Promise<Outcome> {
  const { name } = written.metadata;
  const isReleased = ({ placement }: Snapshot): boolean =>
    !placement.metadata.finalizers?.includes(cleanUpFinalizer);
  const isOver: IsDone = (each, waitedMs) =>
    isReleased(each) ||
    findObstacle(each, waitedMs) !== undefined ||
    (waitMs === undefined && each.live instanceof FedError);
  const snapshot = await followPlacement(plane, written, waitMs ?? plane.timeoutMs, isOver);
  if (!snapshot || isReleased(snapshot)) {
    await printLine(`placement/${name} deleted`);
    return { coverage: 'none' };
  }
  const { placement, live, health } = snapshot;
  if (live instanceof FedError) {
    if (waitMs === undefined) return withNoHub(live);
    throw live;
  }
  const left = health.state === 'Paused' ? [] : (placement.status?.oldCopies ?? []);
  const why = left.length > 0 ? describeEach(left) : health.message;
  const message = `Placement ${name} is not deleted yet: ${why}; see: ${commandFor('placements', written)}`;
  return { coverage: 'none', findings: [{ kind: waitMs === undefined ? 'unproven' : 'false', message }] };
}

/**
 * Takes a snapshot now and after each change, until `isDone` or the time is up, and returns the last one. It returns
 * nothing if the Placement is gone. Every snapshot is a new read, so none is older than `written`. The watch only
 * prompts the reads, so its failure, or a lack of the right to watch, costs nothing but speed.
 */
export async function followPlacement(
  plane: ControlPlane,
  written: Placement,
  timeoutMs: number,
  isDone: IsDone,
): Promise<Snapshot | undefined> {
  const startedAt = systemClock.now();
  using scope = new Scope();
  const { namespace, name, uid, resourceVersion } = written.metadata;
  let changed = new AbortController();
  async function watch(): Promise<void> {
    const options = { fieldSelector: `metadata.name=${name}`, resourceVersion, signal: scope.signal };
    for await (const _ of await plane.client.resource(placementType, namespace).watch(options))
      changed.abort();
  }
  watch().catch(() => {});
  let snapshot = snapshotOf(written, []);
  for (let refusals = 0; ;) {
    changed = new AbortController();
    try {
      const [[placement], live] = await Promise.all([
        readPlacements(plane, namespace, name),
        askLiveFleet(plane),
      ]);
      if (!placement || placement.metadata.uid !== uid) return undefined;
      [snapshot, refusals] = [snapshotOf(placement, live), 0];
    } catch (error) {
      const { code, message } = FedError.from(error);
      const isOutage = hasCode(error, 'Timeout', 'Unavailable', 'Throttled', 'APIError', ...networkCodes);
      if (code === 'Internal' || (!isOutage && ++refusals >= maxRefusals)) throw error;
      // While the control plane is away, the last version stands, with nothing to confirm it.
      const failure = new FedError(code, `the Placement cannot be read: ${message}`);
      snapshot = snapshotOf(snapshot.placement, failure);
    }
    const waitedMs = systemClock.now() - startedAt;
    if (isDone(snapshot, waitedMs) || waitedMs >= timeoutMs) return snapshot;
    await sleep(systemClock, Math.min(recheckMs, timeoutMs - waitedMs), changed.signal);
  }
}

/** Whether the hub has acted on the latest change, and each cluster that it reaches has taken or refused it. */
export function isSettled({ live, health }: Snapshot, waitedMs: number): boolean {
  if (live instanceof FedError || health.state === 'Paused') return true;
  if (!health.isCurrent) return false;
  if (isFrozen(health.reason)) return !isPolicyAwaited(health.reason, waitedMs);
  // The status can lag behind a cluster that has just connected.
  const isBack = (name: string): boolean => isReachable(name, live);
  return (
    health.unplaced.every(({ name, reason }) => reason !== 'Unreachable' || !isBack(name)) &&
    health.clusters.every(({ name, stale, applied, needsAction, newerRevision }) =>
      stale ? !isBack(name) : applied || needsAction || newerRevision !== undefined,
    )
  );
}

export function findObstacle(snapshot: Snapshot, waitedMs: number): string | undefined {
  const { placement, health } = snapshot;
  const { state, reason = '', message, clusters, unplaced } = health;
  if (state === 'Paused') return `it is paused: ${message}`;
  if (!health.isCurrent) return undefined;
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
