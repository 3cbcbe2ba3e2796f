import type { Placement } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import { type ExitCode, exitCode } from '../cli/exit-code.ts';
import { printLine, report } from '../cli/terminal.ts';
import type { ControlPlane } from '../control-plane.ts';
import { poll } from '../setup/poll.ts';
import { judgePlacement } from './judge-placement.ts';
import { askLiveFleet, type LiveFleet } from './look-at-fleet.ts';
import { readPlacements } from './read-placements.ts';

/** Succeeds only for the generation that was written. It outlasts a restart of the hub. */
export async function waitUntilReady(
  plane: ControlPlane,
  written: Placement,
  timeoutMs: number,
): Promise<ExitCode> {
  const { namespace, name, uid, generation } = written.metadata;
  const last: { message?: string; live?: LiveFleet } = {};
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
    const { state, message } = judgePlacement(placement, last.live);
    if (state === 'Ready') return true;
    if (message !== last.message) report(`waiting: ${message}`);
    last.message = message;
    return undefined;
  }, timeoutMs);
  if (isReady) {
    await printLine(`placement/${name} is Ready`);
    return exitCode.ok;
  }
  if (last.live instanceof FedError) throw last.live;
  report(
    `Placement ${name} is not Ready after ${formatSeconds(timeoutMs)}: ${last.message}; the hub keeps at it`,
  );
  return exitCode.checkFailed;
}
