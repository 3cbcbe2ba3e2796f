import { gzipSync } from 'node:zlib';
import { pluginPath } from '../../../shared/api/endpoints.ts';
import { decodeRecords, recordsMediaType } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { backoffMs } from '../../../shared/base/retry.ts';
import { type Clock, Scope, sleep, systemClock, withIdleTimeout } from '../../../shared/base/runtime.ts';
import {
  type Answer,
  collectAnswer,
  type FleetEvent,
  type PageListener,
  waitingEveryMs,
} from '../../../shared/fleet/answer.ts';
import type { ChangesQuery, FleetQuery, Resume, Selection } from '../../../shared/fleet/query.ts';
import { aliveEveryMs, type FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import type { ApiRequest, ApiResponse } from '../../../shared/kube/transport.ts';
import { reflectorBackoff } from '../../../shared/member/reflector.ts';
import type { WatchInput } from '../fleet/selected-fleet.ts';
import { keepsNoHistory } from './clock.ts';
import { type ControlPlane, explainFailure, maxRefusals } from './control-plane.ts';
import { FellBehind, readAhead } from './read-ahead.ts';
import { HubTransport } from './transport.ts';

interface FleetRequest {
  query: FleetQuery;
  selection: Selection;
  resume?: Resume;
  /** With this, the pages of a list hold recorded changes. */
  changes?: ChangesQuery;
}

export async function listFleet(
  plane: ControlPlane,
  { onPage, ...request }: FleetRequest & { onPage?: PageListener },
  onWaiting?: (clusters: string[]) => void,
  clock: Clock = systemClock,
): Promise<Answer> {
  const hub = new HubTransport({ ...plane, timeoutMs: Math.max(plane.timeoutMs, 2 * waitingEveryMs) }, clock);
  using scope = new Scope();
  try {
    const path = request.changes ? '/changes' : '/list';
    const answer = await hub.read(recordsRequest(path, request, scope.signal), (response) =>
      collectAnswer(recordsOf<FleetEvent>(plane, response), onWaiting, onPage),
    );
    // A replica of 0.1.0 ignores `at`, and answers with live rows.
    if (request.query.at !== undefined && answer.clusters.some(({ coverage }) => !coverage.at))
      throw keepsNoHistory();
    return answer;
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
  signal?: AbortSignal,
): AsyncGenerator<WatchInput> {
  let hasStarted = false;
  for (let failures = 0, refusals = 0; !signal?.aborted;) {
    const asked = { ...request, resume: hasStarted ? position() : undefined };
    const openedAt = clock.now();
    try {
      let hasEnded = false;
      for await (const event of openWatch(plane, asked, clock, signal)) {
        if (event.type === 'error') throw new FedError(event.code, event.message);
        if ((hasEnded = event.type === 'end')) break;
        if (event.type === 'selected') [hasStarted, failures, refusals] = [true, 0, 0];
        yield event;
      }
      if (!hasEnded) throw new FedError('ConnectionLost', 'the stream was cut');
      await sleep(clock, openedAt + minStreamMs - clock.now(), signal);
    } catch (error) {
      if (signal?.aborted) return;
      if (hasStarted && error instanceof FellBehind) {
        yield { type: 'disconnected', message: error.message, fellBehind: true };
        continue;
      }
      const isRefusal = hasCode(error, 'Unauthorized', 'Forbidden', 'LoginFailed', 'BadRequest');
      refusals = isRefusal ? refusals + 1 : 0;
      if (!hasStarted || refusals >= maxRefusals) throw await explainFailure(plane, error);
      // The other kept-alive connections may be just as dead.
      plane.client.dropConnections();
      if (failures > 0 || !isRefusal) yield { type: 'disconnected', message: FedError.from(error).message };
      // The first failure may be that of one replica, so another is asked at once.
      const isFirst = failures++ === 0 && !isRefusal;
      await sleep(
        clock,
        isFirst ? openedAt + minStreamMs - clock.now() : backoffMs(reflectorBackoff, failures),
        signal,
      );
    }
  }
}

/** One stream of a watch. Until its first bytes, another replica can take over with nothing lost or repeated. */
async function* openWatch(
  plane: ControlPlane,
  asked: FleetRequest,
  clock: Clock,
  signal: AbortSignal | undefined,
): AsyncGenerator<FleetWatchEvent> {
  const timeoutMs = Math.max(plane.timeoutMs, 3 * aliveEveryMs);
  const hub = new HubTransport({ ...plane, timeoutMs }, clock);
  const describe = (waited: string): string =>
    `no answer from ${plane.client.connection.server.host} in ${waited}`;
  using scope = new Scope(signal);
  const stream = await hub.read(recordsRequest('/watch', asked, scope.signal), async (response) => {
    const chunks = response.body[Symbol.asyncIterator]();
    const first = await chunks.next();
    if (first.done) throw new FedError('ConnectionLost', 'the stream was cut');
    async function* body(head: Buffer): AsyncGenerator<Buffer> {
      yield head;
      yield* withIdleTimeout(
        { [Symbol.asyncIterator]: () => chunks },
        { scope, clock, ms: timeoutMs, describe },
      );
    }
    return { ...response, body: body(first.value) };
  });
  yield* recordsOf<FleetWatchEvent>(plane, { ...stream, body: readAhead(stream.body, scope, clock) });
}

function recordsRequest(path: string, asked: FleetRequest, signal: AbortSignal): ApiRequest {
  const query = {
    query: JSON.stringify(asked.query),
    selection: JSON.stringify(asked.selection),
    changes: asked.changes && JSON.stringify(asked.changes),
    // The position is packed, as a large fleet's versions would not fit in a URL otherwise.
    resume: asked.resume && gzipSync(JSON.stringify(asked.resume)).toString('base64url'),
  };
  return {
    path: pluginPath + path,
    query,
    headers: { accept: `${recordsMediaType}, application/json` },
    signal,
  };
}

async function* recordsOf<Event extends { type: string }>(
  { client }: ControlPlane,
  { headers, body }: ApiResponse,
): AsyncGenerator<Event, void> {
  if (headers['content-type'] !== recordsMediaType) {
    const next = "check that the kubeconfig's server is the control plane's API server";
    throw new FedError(
      'UnexpectedAnswer',
      `${client.connection.server.host} did not answer as a hub does; ${next}`,
    );
  }
  for await (const event of decodeRecords(body) as AsyncIterable<Event>) {
    // The code of a failure inside the hub must not be taken for the control plane's answer to our request.
    yield event.type === 'error' ? { ...event, code: 'APIError' } : event;
  }
}
