import { pluginPath } from '../../shared/api/names.ts';
import { FedError } from '../../shared/fed-error.ts';
import { type Answer, collectAnswer } from '../../shared/fleet/collect-answer.ts';
import { type FleetEvent, waitingEveryMs } from '../../shared/fleet/fleet-event.ts';
import type { FleetQuery, Selection } from '../../shared/fleet/query.ts';
import { succeeded } from '../../shared/kube/api-client.ts';
import { decodeRecords, recordsMediaType } from '../../shared/records.ts';
import { type Clock, systemClock } from '../../shared/time/clock.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import { Scope } from '../../shared/time/scope.ts';
import type { ControlPlane } from '../control-plane.ts';
import { explainFailure } from './explain-failure.ts';

/** Runs a query on the hub. Nothing bounds the whole answer, only each silence in it. */
export async function listFleet(
  plane: ControlPlane,
  request: { query: FleetQuery; selection: Selection },
  onWaiting?: (clusters: string[]) => void,
  clock: Clock = systemClock,
): Promise<Answer> {
  const { client } = plane;
  const { host } = client.connection.server;
  const silenceMs = Math.max(plane.timeoutMs, 2 * waitingEveryMs);
  const late = (): string => `no answer from ${host} in ${formatSeconds(silenceMs)}`;
  using scope = new Scope();

  async function* whileAlive(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of body) {
      scope.setDeadline(clock, silenceMs, late);
      yield chunk;
    }
  }

  // A person may take long to log in, so the clock starts after that.
  await client.connection.credentials();
  scope.setDeadline(clock, silenceMs, late);
  try {
    const response = await client.request({
      path: `${pluginPath}/list`,
      query: { query: JSON.stringify(request.query), selection: JSON.stringify(request.selection) },
      headers: { accept: `${recordsMediaType}, application/json` },
      signal: scope.signal,
    });
    const { body, headers } = await succeeded(response);
    if (headers['content-type'] !== recordsMediaType) {
      const next = "check that the kubeconfig's server is the control plane's API server";
      throw new FedError('UnexpectedAnswer', `${host} did not answer as a hub does; ${next}`);
    }
    return await collectAnswer(eventsOf(whileAlive(body)), onWaiting);
  } catch (error) {
    throw await explainFailure(plane, error);
  }
}

async function* eventsOf(body: AsyncIterable<Buffer>): AsyncGenerator<FleetEvent> {
  for await (const event of decodeRecords(body) as AsyncIterable<FleetEvent>) {
    // Its code tells of the hub's own requests, and would be taken for the fate of ours.
    yield event.type === 'error' ? { ...event, code: 'APIError' } : event;
  }
}
