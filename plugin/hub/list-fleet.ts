import { type Clock, systemClock } from '../../shared/base/clock.ts';
import { type Answer, collectAnswer } from '../../shared/fleet/collect-answer.ts';
import { type FleetEvent, waitingEveryMs } from '../../shared/fleet/fleet-event.ts';
import type { FleetQuery, Selection } from '../../shared/fleet/query.ts';
import type { ControlPlane } from '../control-plane.ts';
import { explainFailure } from './explain-failure.ts';
import { openRecords } from './open-records.ts';

/** Runs a query on the hub. */
export async function listFleet(
  plane: ControlPlane,
  request: { query: FleetQuery; selection: Selection },
  onWaiting?: (clusters: string[]) => void,
  clock: Clock = systemClock,
): Promise<Answer> {
  const silenceMs = Math.max(plane.timeoutMs, 2 * waitingEveryMs);
  const query = { query: JSON.stringify(request.query), selection: JSON.stringify(request.selection) };
  try {
    return await collectAnswer(
      openRecords<FleetEvent>(plane, { path: '/list', query }, silenceMs, clock),
      onWaiting,
    );
  } catch (error) {
    throw await explainFailure(plane, error);
  }
}
