import { isPaused, pausedAnnotation } from '../../../shared/api/placement.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { Flags } from '../../cli/command.ts';
import { type Outcome, printLine, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { annotate, checkPlacementName, commandFor, requirePlacement } from '../../client/placements.ts';
import type { ResumeFlags } from './command.ts';
import { followChange, followPlacement, readWait } from './follow.ts';
import { hasStopped } from './health.ts';

/** This differs from the manager of `apply` and `rebalance`, so that `managedFields` keeps the time of their last write. */
const pauseManager = 'kubectl-fed-pause';

/** Succeeds only once a running hub has said that it has stopped, so that an edit made next is not undone. */
export async function runPause(flags: Flags, [name = '']: string[]): Promise<Outcome> {
  checkPlacementName(name);
  await using plane = await openControlPlane(flags);
  const stored = await requirePlacement(plane, name);
  const written = await annotate(plane, stored, { [pausedAnnotation]: 'true' }, pauseManager);
  const snapshot = await followPlacement(
    plane,
    written,
    plane.timeoutMs,
    ({ placement, live }) => live instanceof FedError || !isPaused(placement) || hasStopped(placement),
  );
  if (!snapshot) throw new FedError('Conflict', `Placement ${name} was deleted before the pause took effect`);
  const { placement, live } = snapshot;
  if (!isPaused(placement)) throw new FedError('Conflict', `Placement ${name} was resumed meanwhile`);
  if (live instanceof FedError || !hasStopped(placement)) {
    await printLine(`placement/${name} is to be paused`);
    const why =
      live instanceof FedError
        ? live.message
        : `none did in ${formatSeconds(plane.timeoutMs)}; repeat this, or see: kubectl fed hubs`;
    const message = `the pause is stored, but no hub confirms that it has stopped writing: ${why}`;
    return { coverage: 'none', findings: [{ kind: 'unproven', message }] };
  }
  await printLine(`placement/${name} ${isPaused(stored) ? 'already paused' : 'paused'}`);
  report(`Nothing is applied, repaired, moved or removed until you run: ${commandFor('resume', placement)}`);
  return { coverage: 'none' };
}

export async function runResume(flags: ResumeFlags, [name = '']: string[]): Promise<Outcome> {
  checkPlacementName(name);
  const waitMs = readWait(flags);
  await using plane = await openControlPlane(flags);
  const stored = await requirePlacement(plane, name);
  const written = await annotate(plane, stored, { [pausedAnnotation]: null }, pauseManager);
  await printLine(`placement/${name} ${isPaused(stored) ? 'resumed' : 'is not paused'}`);
  return await followChange(plane, written, waitMs);
}
