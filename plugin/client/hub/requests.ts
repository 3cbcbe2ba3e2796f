import { pluginPath } from '../../../shared/api/endpoints.ts';
import { type Clock, systemClock } from '../../../shared/base/clock.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { decodeRecords, recordsMediaType } from '../../../shared/base/records.ts';
import { Scope, withIdleTimeout } from '../../../shared/base/scope.ts';
import { type Answer, collectAnswer, type FleetEvent, waitingEveryMs } from '../../../shared/fleet/answer.ts';
import type { FleetQuery, Selection } from '../../../shared/fleet/query.ts';
import { type ApiRequest, succeeded } from '../../../shared/kube/transport.ts';
import type { ControlPlane } from './control-plane.ts';
import { explainFailure } from './failures.ts';

/** Calls one of the hub's JSON endpoints. */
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

/** Yields the events of one of the hub's streams. Only each silence is bounded, and not the whole stream. */
export async function* openRecords<Event extends { type: string }>(
  { client }: ControlPlane,
  { path, query }: Pick<ApiRequest, 'path' | 'query'>,
  silenceMs: number,
  clock: Clock,
): AsyncGenerator<Event> {
  const { host } = client.connection.server;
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
  const describe = (): string => `no answer from ${host} in ${formatSeconds(silenceMs)}`;
  const body = withIdleTimeout(chunks(), { scope, clock, ms: silenceMs, describe });
  for await (const event of decodeRecords(body) as AsyncIterable<Event>) {
    // An error's code is about the hub's own requests, and would be taken for the result of ours.
    yield event.type === 'error' ? { ...event, code: 'APIError' } : event;
  }
}
