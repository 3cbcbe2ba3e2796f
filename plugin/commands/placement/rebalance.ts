import { randomUUID } from 'node:crypto';
import { fieldManager } from '../../../shared/api/names.ts';
import { type Placement, rebalanceAnnotation, rollbackPrefix } from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { confirm, requireTerminal } from '../../cli/input.ts';
import { type Outcome, printLine, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { annotate, checkPlacementName, requirePlacement } from '../../client/placements.ts';
import { listSome } from '../../output/text.ts';
import type { RebalanceFlags } from './command.ts';
import { followChange, readWait } from './follow.ts';
import { newerCopies } from './health.ts';

export async function runRebalance(flags: RebalanceFlags, [name = '']: string[]): Promise<Outcome> {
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

/** The token allows a rollback only once the user has been warned of one and has agreed. */
export async function chooseRebalanceToken(placement: Placement, isConfirmed = false): Promise<string> {
  const newer = newerCopies(placement);
  if (newer.length === 0) return randomUUID();
  const { name } = placement.metadata;
  // Every name is given, because the user is about to decide on them.
  report(
    `warning: the copies in ${newer.join(', ')} are newer than Placement ${name}, as after a restore of the control plane.`,
  );
  report('This rebalance will roll them back to the stored, older spec.');
  if (!isConfirmed) {
    requireTerminal('add --yes to roll back, or apply your current manifests');
    await confirm(`Roll back ${listSome(newer)}?`);
  }
  return rollbackPrefix + randomUUID();
}
