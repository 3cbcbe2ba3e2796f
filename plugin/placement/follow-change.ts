/** What `apply`, `rebalance` and `resume` do once their change is stored. */
import {
  type BoundCluster,
  cleanUpFinalizer,
  isPaused,
  maxRetryMs,
  type Placement,
} from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { formatSeconds, parseDuration } from '../../shared/time/duration.ts';
import type { Outcome } from '../cli/outcome.ts';
import { printLine, report } from '../cli/terminal.ts';
import type { ControlPlane } from '../control-plane.ts';
import { followPlacement } from './follow-placement.ts';
import { commandFor } from './judge-placement.ts';
import { findObstacle, isSettled } from './judge-progress.ts';
import { describeEach, type Look, outcomeOfChange, withNoHub } from './placement-outcome.ts';

/** How long to wait for Ready, or undefined without `--wait`. Call it before the change, as it refuses a bad flag. */
export function readWait({ wait, timeout }: { wait?: boolean; timeout: string }): number | undefined {
  const timeoutMs = parseDuration(timeout, '--timeout') || Infinity;
  return wait ? timeoutMs : undefined;
}

/** Reports what the hub has done with the change, or with `waitMs`, whether it has become Ready. */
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
 * For a Placement that is unchanged, and whose manifests have just passed in these clusters. A refusal in its
 * status may be from before the user fixed the cause, so the hub gets the time to try again.
 */
export async function awaitRetry(plane: ControlPlane, written: Placement, passed: string[]): Promise<void> {
  const isRefused = ({ name, needsAction, applied }: BoundCluster): boolean =>
    needsAction === true && !applied && passed.includes(name);
  if (!written.status?.clusters?.some(isRefused) || isPaused(written)) return;
  await followGeneration(
    plane,
    written,
    maxRetryMs + 1000,
    ({ verdict }) => !verdict.isCurrent || !verdict.clusters.some((each) => !each.stale && isRefused(each)),
  );
}

/** It outlasts a restart of the hub. */
async function waitUntilReady(plane: ControlPlane, written: Placement, timeoutMs: number): Promise<Outcome> {
  const { name } = written.metadata;
  let obstacle: string | undefined;
  let told: string | undefined;
  const look = await followGeneration(plane, written, timeoutMs, (each, waitedMs) => {
    const { state, message } = each.verdict;
    obstacle = findObstacle(each, waitedMs);
    // The other clusters get their moment, so that the report does not count a write under way as missing.
    if (obstacle) return isSettled(each, waitedMs) || waitedMs >= plane.timeoutMs;
    if (state === 'Ready') return true;
    if (message !== told) report(`waiting: ${message}`);
    told = message;
    return false;
  });
  const { live, verdict } = look;
  if (live instanceof FedError && !obstacle) throw live;
  const { coverage, findings } = outcomeOfChange(look);
  if (verdict.state === 'Ready' && !obstacle) {
    await printLine(`placement/${name} is Ready`);
    return { coverage, findings };
  }
  const message = obstacle
    ? `Placement ${name} cannot become Ready by waiting: ${obstacle}`
    : `Placement ${name} is not Ready after ${formatSeconds(timeoutMs)}: ${verdict.message}; the hub keeps trying; see: ${commandFor('placements', written)}`;
  return { coverage, findings: [{ kind: 'false', message }] };
}

/** A later generation's status says nothing about the one that was written. */
async function followGeneration(
  plane: ControlPlane,
  written: Placement,
  timeoutMs: number,
  isDone: (look: Look, waitedMs: number) => boolean,
): Promise<Look> {
  const { name, generation } = written.metadata;
  const isReplaced = ({ placement: { metadata } }: Look): boolean =>
    metadata.deletionTimestamp !== undefined || metadata.generation !== generation;
  const look = await followPlacement(
    plane,
    written,
    timeoutMs,
    (each, waitedMs) => isReplaced(each) || isDone(each, waitedMs),
  );
  if (!look || look.placement.metadata.deletionTimestamp)
    throw new FedError('Conflict', `Placement ${name} was deleted meanwhile`);
  if (isReplaced(look)) {
    const next = `see: ${commandFor('placements', written)}`;
    throw new FedError('Conflict', `Placement ${name} was changed again meanwhile; ${next}`);
  }
  return look;
}

/** For a Placement that was deleted while it was paused, and whose copies go now. */
async function followDeletion(plane: ControlPlane, written: Placement, waitMs?: number): Promise<Outcome> {
  const { name } = written.metadata;
  const isReleased = ({ placement }: Look): boolean =>
    !placement.metadata.finalizers?.includes(cleanUpFinalizer);
  const look = await followPlacement(
    plane,
    written,
    waitMs ?? plane.timeoutMs,
    (each, waitedMs) =>
      isReleased(each) ||
      findObstacle(each, waitedMs) !== undefined ||
      (waitMs === undefined && each.live instanceof FedError),
  );
  if (!look || isReleased(look)) {
    await printLine(`placement/${name} deleted`);
    return { coverage: 'none' };
  }
  const { placement, live, verdict } = look;
  if (live instanceof FedError) {
    if (waitMs === undefined) return withNoHub(live);
    throw live;
  }
  const left = verdict.state === 'Paused' ? [] : (placement.status?.oldCopies ?? []);
  const why = left.length > 0 ? describeEach(left) : verdict.message;
  const message = `Placement ${name} is not deleted yet: ${why}; see: ${commandFor('placements', written)}`;
  return { coverage: 'none', findings: [{ kind: waitMs === undefined ? 'unproven' : 'false', message }] };
}
