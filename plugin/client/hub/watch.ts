import { gzipSync } from 'node:zlib';
import { backoffMs } from '../../../shared/base/backoff.ts';
import { type Clock, sleep, systemClock } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { FleetQuery, Resume, Selection } from '../../../shared/fleet/query.ts';
import { aliveEveryMs, type FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import { reflectorBackoff } from '../../../shared/member/reflector.ts';
import type { WatchInput } from '../fleet/selected-fleet.ts';
import type { ControlPlane } from './control-plane.ts';
import { explainFailure } from './failures.ts';
import { openRecords } from './requests.ts';

/**
 * This many refusals in a row end the watch. An expired token is renewed after the first, and an API server that is
 * starting refuses everybody for a moment.
 */
const maxRefusals = 4;
/** Hubs that end every stream at once are not asked more often than this. */
const minStreamMs = 1000;

/** Runs one watch over any number of the hub's streams. Only the first must open, and only refusals end the watch. */
export async function* watchHub(
  plane: ControlPlane,
  request: { query: FleetQuery; selection: Selection },
  position: () => Resume,
  clock: Clock = systemClock,
): AsyncGenerator<WatchInput> {
  const silenceMs = Math.max(plane.timeoutMs, 3 * aliveEveryMs);
  const asked = { query: JSON.stringify(request.query), selection: JSON.stringify(request.selection) };
  let hasStarted = false;
  for (let failures = 0, refusals = 0; ;) {
    // The position is packed, as a large fleet's versions would not fit in a URL otherwise.
    const resume = hasStarted ? gzipSync(JSON.stringify(position())).toString('base64url') : undefined;
    const stream = { path: '/watch', query: { ...asked, resume } };
    const openedAt = clock.now();
    try {
      let hasEnded = false;
      for await (const event of openRecords<FleetWatchEvent>(plane, stream, silenceMs, clock)) {
        if (event.type === 'error') throw new FedError(event.code, event.message);
        if ((hasEnded = event.type === 'end')) break;
        if (event.type === 'selected') [hasStarted, failures, refusals] = [true, 0, 0];
        yield event;
      }
      if (!hasEnded) throw new FedError('ConnectionLost', 'the stream was cut');
      await sleep(clock, openedAt + minStreamMs - clock.now());
    } catch (error) {
      const isRefusal = hasCode(error, 'Unauthorized', 'Forbidden', 'LoginFailed', 'BadRequest');
      refusals = isRefusal ? refusals + 1 : 0;
      if (!hasStarted || refusals >= maxRefusals) throw await explainFailure(plane, error);
      // The other kept-alive connections may be just as dead.
      plane.client.dropConnections();
      if (failures > 0 || !isRefusal) yield { type: 'disconnected', message: FedError.from(error).message };
      await sleep(clock, backoffMs(reflectorBackoff, ++failures));
    }
  }
}
