import type { Placement } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import type { Outcome } from '../cli/outcome.ts';
import { printLine, report } from '../cli/terminal.ts';
import type { ControlPlane } from '../control-plane.ts';
import { poll } from '../setup/poll.ts';
import { judgePlacement } from './judge-placement.ts';
import { askLiveFleet, type LiveFleet, outcomeOfChange } from './look-at-fleet.ts';
import { readPlacements } from './read-placements.ts';

/** Succeeds only for the generation that was written. It outlasts a restart of the hub. */
export async function waitUntilReady(
  plane: ControlPlane,
  written: Placement,
  timeoutMs: number,
  chosen: string[] = [],
): Promise<Outcome> {
  const { namespace, name, uid, generation } = written.metadata;
  const last: { message?: string; live?: LiveFleet; bound?: string[] } = {};
  const isReady = await poll(async () => {
    const [placement] = await readPlacements(plane, namespace, name);
    if (!placement || placement.metadata.uid !== uid || placement.metadata.deletionTimestamp)
      throw new FedError('Conflict', `Placement ${name} was deleted during the wait`);
    if (placement.metadata.generation !== generation)
      throw new FedError(
        'Conflict',
        `Placement ${name} was changed again during the wait; see: kubectl fed placements`,
      );
    last.live = await askLiveFleet(plane);
    const { state, message, clusters } = judgePlacement(placement, last.live);
    last.bound = clusters.map((cluster) => cluster.name);
    if (state === 'Ready') return true;
    if (message !== last.message) report(`waiting: ${message}`);
    last.message = message;
    return undefined;
  }, timeoutMs);
  if (last.live instanceof FedError) throw last.live;
  const { coverage } = outcomeOfChange([...chosen, ...(last.bound ?? [])], last.live ?? []);
  if (isReady) {
    await printLine(`placement/${name} is Ready`);
    return { coverage };
  }
  const message = `Placement ${name} is not Ready after ${formatSeconds(timeoutMs)}: ${last.message}; the hub keeps at it`;
  return { coverage, findings: [{ kind: 'false', message }] };
}
