import { randomUUID } from 'node:crypto';
import { placementPath, rebalanceAnnotation } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { parseDuration } from '../../shared/time/duration.ts';
import type { Outcome } from '../cli/outcome.ts';
import { printLine } from '../cli/terminal.ts';
import { openControlPlane } from '../control-plane.ts';
import { checkName } from '../setup/check-input.ts';
import { mergePatch } from '../setup/write-objects.ts';
import { checkPlacementName } from './choose-target.ts';
import type { RebalanceFlags } from './commands.ts';
import { askLiveFleet, outcomeOfChange } from './look-at-fleet.ts';
import { noSuchPlacement, readPlacements } from './read-placements.ts';
import { waitUntilReady } from './wait-until-ready.ts';

export async function runRebalance(name: string, flags: RebalanceFlags): Promise<Outcome> {
  checkPlacementName(name);
  const timeoutMs = parseDuration(flags.timeout, '--timeout') || Infinity;
  await using plane = await openControlPlane(flags);
  const namespace = checkName(plane.namespace, 'namespace');
  const [placement] = await readPlacements(plane, namespace, name);
  if (!placement) throw noSuchPlacement(name, namespace);
  if (placement.metadata.deletionTimestamp)
    throw new FedError('Conflict', `Placement ${name} is being deleted`);
  const metadata = { uid: placement.metadata.uid, annotations: { [rebalanceAnnotation]: randomUUID() } };
  await mergePatch(plane.client, placementPath(namespace, name), { metadata });
  await printLine(`placement/${name} is to be rebalanced`);
  if (flags.wait) return await waitUntilReady(plane, placement, timeoutMs);
  const bound = placement.status?.clusters?.map((cluster) => cluster.name) ?? [];
  return outcomeOfChange([...bound, ...(placement.spec.clusters?.names ?? [])], await askLiveFleet(plane));
}
