import { isPaused, pausedAnnotation } from '../../../shared/api/placement.ts';
import type { Outcome } from '../../cli/outcome.ts';
import { printLine } from '../../cli/terminal.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { annotate, checkPlacementName, requirePlacement } from '../../client/placements.ts';
import type { ResumeFlags } from './command.ts';
import { followChange, readWait } from './follow.ts';
import { pauseManager } from './pause.ts';

export async function runResume(flags: ResumeFlags, [name = '']: string[]): Promise<Outcome> {
  checkPlacementName(name);
  const waitMs = readWait(flags);
  await using plane = await openControlPlane(flags);
  const stored = await requirePlacement(plane, name);
  const written = await annotate(plane, stored, { [pausedAnnotation]: null }, pauseManager);
  await printLine(`placement/${name} ${isPaused(stored) ? 'resumed' : 'is not paused'}`);
  return await followChange(plane, written, waitMs);
}
