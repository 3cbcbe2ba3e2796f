import { rebalanceAnnotation } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { Outcome } from '../cli/outcome.ts';
import { printLine } from '../cli/terminal.ts';
import { openControlPlane } from '../control-plane.ts';
import { fieldManager } from '../setup/write-objects.ts';
import { annotate, requirePlacement } from './annotate-placement.ts';
import { checkPlacementName } from './choose-target.ts';
import type { RebalanceFlags } from './commands.ts';
import { followChange, readWait } from './follow-change.ts';
import { chooseRebalanceToken } from './roll-back.ts';

export async function runRebalance(name: string, flags: RebalanceFlags): Promise<Outcome> {
  checkPlacementName(name);
  const waitMs = readWait(flags);
  await using plane = await openControlPlane(flags);
  const placement = await requirePlacement(plane, name);
  if (placement.metadata.deletionTimestamp)
    throw new FedError('Conflict', `Placement ${name} is being deleted`);
  const token = await chooseRebalanceToken(placement, flags.yes);
  const written = await annotate(plane, placement, { [rebalanceAnnotation]: token }, fieldManager);
  await printLine(`placement/${name} is to be rebalanced`);
  return await followChange(plane, written, waitMs);
}
