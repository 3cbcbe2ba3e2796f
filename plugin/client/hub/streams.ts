import { gzipSync } from 'node:zlib';
import { pluginPath } from '../../../shared/api/endpoints.ts';
import { decodeRecords, recordsMediaType } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { backoffMs } from '../../../shared/base/retry.ts';
import { type Clock, Scope, sleep, systemClock, withIdleTimeout } from '../../../shared/base/runtime.ts';
import { type Answer, collectAnswer, type FleetEvent, waitingEveryMs } from '../../../shared/fleet/answer.ts';
import type { FleetQuery, Resume, Selection } from '../../../shared/fleet/query.ts';
import { aliveEveryMs, type FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import { succeeded } from '../../../shared/kube/transport.ts';
import { reflectorBackoff } from '../../../shared/member/reflector.ts';
import type { WatchInput } from '../fleet/selected-fleet.ts';
import { type ControlPlane, explainFailure, maxRefusals } from './control-plane.ts';

interface FleetRequest {
  query: FleetQuery;
  selection: Selection;
  resume?: Resume;
}

export async function listFleet(
  plane: ControlPlane,
  request: FleetRequest,
  onWaiting?: (clusters: string[]) => void,
  clock: Clock = systemClock,
): Promise<Answer> {
  const silenceMs = Math.max(plane.timeoutMs, 2 * waitingEveryMs);
  try {
    return await collectAnswer(openRecords<FleetEvent>(plane, '/list', request, silenceMs, clock), onWaiting);
  } catch (error) {
    throw await explainFailure(plane, error);
  }
}

/** Hubs that end every stream at once are not asked more often than this. */
const minStreamMs = 1000;

/** Runs one watch over any number of the hub's streams. Only the first must open, and only refusals end the watch. */
export async function* watchHub(
  plane: ControlPlane,
  request: FleetRequest,
  position: () => Resume,
  clock: Clock = systemClock,
): AsyncGenerator<WatchInput> {
  const silenceMs = Math.max(plane.timeoutMs, 3 * aliveEveryMs);
  let hasStarted = false;
  for (let failures = 0, refusals = 0; ;) {
    const asked = { ...request, resume: hasStarted ? position() : undefined };
    const openedAt = clock.now();
    try {
      let hasEnded = false;
      for await (const event of openRecords<FleetWatchEvent>(plane, '/watch', asked, silenceMs, clock)) {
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

/** The timeout applies to each silence, and not to the whole stream. */
async function* openRecords<Event extends { type: string }>(
  { client }: ControlPlane,
  path: string,
  asked: FleetRequest,
  silenceMs: number,
  clock: Clock,
): AsyncGenerator<Event> {
  const { host } = client.connection.server;
  const query = {
    query: JSON.stringify(asked.query),
    selection: JSON.stringify(asked.selection),
    // The position is packed, as a large fleet's versions would not fit in a URL otherwise.
    resume: asked.resume && gzipSync(JSON.stringify(asked.resume)).toString('base64url'),
  };
  using scope = new Scope();

  async function* chunks(): AsyncGenerator<Buffer> {
    const headers = { accept: `${recordsMediaType}, application/json` };
    const request = { path: pluginPath + path, query, headers, signal: scope.signal };
    const response = await succeeded(await client.request(request));
    if (response.headers['content-type'] !== recordsMediaType) {
      const next = "check that the kubeconfig's server is the control plane's API server";
      throw new FedError('UnexpectedAnswer', `${host} did not answer as a hub does; ${next}`);
    }
    yield* response.body;
  }

  // A person may take long to log in, so the timeout starts after that.
  await client.connection.credentials();
  const describe = (waited: string): string => `no answer from ${host} in ${waited}`;
  const body = withIdleTimeout(chunks(), { scope, clock, ms: silenceMs, describe });
  for await (const event of decodeRecords(body) as AsyncIterable<Event>) {
    // The code of a failure inside the hub must not be taken for the control plane's answer to our request.
    yield event.type === 'error' ? { ...event, code: 'APIError' } : event;
  }
}
