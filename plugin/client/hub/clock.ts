import { FedError, ignoring } from '../../../shared/base/errors.ts';
import { askHub, type ControlPlane } from './control-plane.ts';

/** The hub's wall clock, which dates its history. A command reads it once, so that all its requests mean one moment. */
export async function readHubClock(plane: ControlPlane): Promise<number> {
  const answer = await askHub<{ nowMs: number }>(plane, '/time').catch(ignoring('NotFound'));
  if (!answer) throw keepsNoHistory();
  return answer.nowMs;
}

export function keepsNoHistory(): FedError {
  return new FedError(
    'VersionMismatch',
    'the hub, or the replica that answered, is too old to keep history; upgrade it with: kubectl fed init, or wait until its upgrade is over',
  );
}
