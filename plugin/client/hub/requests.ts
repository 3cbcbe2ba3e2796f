import { pluginPath } from '../../../shared/api/endpoints.ts';
import { type Clock, systemClock } from '../../../shared/base/clock.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { decodeRecords, recordsMediaType } from '../../../shared/base/records.ts';
import { Scope } from '../../../shared/base/scope.ts';
import { type Answer, collectAnswer, type FleetEvent, waitingEveryMs } from '../../../shared/fleet/answer.ts';
import type { FleetQuery, Selection } from '../../../shared/fleet/query.ts';
import { type ApiRequest, succeeded } from '../../../shared/kube/transport.ts';
import type { ControlPlane } from './control-plane.ts';
import { explainFailure } from './failures.ts';

/** The answer of one of the hub's JSON endpoints. */
export async function askHub<T>(plane: ControlPlane, path: string, query?: ApiRequest['query']): Promise<T> {
  try {
    return await plane.client.json<T>({ path: pluginPath + path, query });
  } catch (error) {
    throw await explainFailure(plane, error);
  }
}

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

/** The events of one of the hub's streams. Nothing bounds the whole of it, only each silence. */
export async function* openRecords<Event extends { type: string }>(
  { client }: ControlPlane,
  { path, query }: Pick<ApiRequest, 'path' | 'query'>,
  silenceMs: number,
  clock: Clock,
): AsyncGenerator<Event> {
  const { host } = client.connection.server;
  const late = (): string => `no answer from ${host} in ${formatSeconds(silenceMs)}`;
  using scope = new Scope();

  async function* whileAlive(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of body) {
      // The time that a slow reader takes is not the hub's silence.
      scope.clearDeadline();
      yield chunk;
      scope.setDeadline(clock, silenceMs, late);
    }
  }

  // A person may take long to log in, so the clock starts after that.
  await client.connection.credentials();
  scope.setDeadline(clock, silenceMs, late);
  const response = await client.request({
    path: pluginPath + path,
    query,
    headers: { accept: `${recordsMediaType}, application/json` },
    signal: scope.signal,
  });
  const { body, headers } = await succeeded(response);
  if (headers['content-type'] !== recordsMediaType) {
    const next = "check that the kubeconfig's server is the control plane's API server";
    throw new FedError('UnexpectedAnswer', `${host} did not answer as a hub does; ${next}`);
  }
  for await (const event of decodeRecords(whileAlive(body)) as AsyncIterable<Event>) {
    // Its code tells of the hub's own requests, and would be taken for the fate of ours.
    yield event.type === 'error' ? { ...event, code: 'APIError' } : event;
  }
}
