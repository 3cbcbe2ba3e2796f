import { text } from 'node:stream/consumers';
import { earlyHeadHeader, pluginPath, queryPath } from '../../../shared/api/endpoints.ts';
import { abortable, type Clock, Scope, systemClock } from '../../../shared/base/runtime.ts';
import { type ApiClient, parseAnswer } from '../../../shared/kube/client.ts';
import { statusError } from '../../../shared/kube/errors.ts';
import type { Status } from '../../../shared/kube/objects.ts';
import {
  type ApiRequest,
  type ApiResponse,
  succeeded,
  type Transport,
} from '../../../shared/kube/transport.ts';
import { askAnyReplica, type Attempt, hubSignMs, memberSignMs } from './any-replica.ts';

/**
 * Requests to the hub, and through it to a member. Those that change nothing get past a dead replica, and any other is
 * sent once. Unlike other transports, `request` rejects a read that fails, with the error that `succeeded` would throw.
 */
export class HubTransport implements Transport {
  readonly #client: ApiClient;
  readonly #silenceMs: number;
  readonly #clock: Clock;

  /** The timeout applies to each silence, and not to the whole answer. */
  constructor({ client, timeoutMs }: { client: ApiClient; timeoutMs: number }, clock: Clock = systemClock) {
    this.#client = client;
    this.#silenceMs = timeoutMs;
    this.#clock = clock;
  }

  request(request: ApiRequest): Promise<ApiResponse> {
    if (!changesNothing(request)) return this.#client.request(request);
    return this.read(request, (response) => Promise.resolve(response));
  }

  async json<T>(request: ApiRequest): Promise<T> {
    if (!changesNothing(request)) return await this.#client.json(request);
    using scope = new Scope(request.signal);
    const headers = { ...request.headers, ...(isForHub(request) && { [earlyHeadHeader]: 'true' }) };
    return await this.read({ ...request, headers, signal: scope.signal }, async (response) => {
      const body = await text(response.body);
      const answer = parseAnswer<T & Status>(body, this.#client.connection.server.host);
      if (response.headers[earlyHeadHeader] && answer.kind === 'Status')
        throw statusError(answer.code ?? 500, body);
      return answer;
    });
  }

  /** Sends a request that changes nothing. `consume` may be given several answers, and one of its results counts. */
  async read<T>(request: ApiRequest, consume: (response: ApiResponse) => Promise<T>): Promise<T> {
    const { connection } = this.#client;
    const { signal = new Scope().signal } = request;
    const attempt: Attempt<T> = async (attemptSignal, onHeard) => {
      const response = await succeeded(await this.#client.request({ ...request, signal: attemptSignal }));
      async function* body(): AsyncGenerator<Buffer> {
        for await (const chunk of response.body) {
          onHeard();
          yield chunk;
        }
      }
      onHeard();
      return consume({ ...response, body: body() });
    };
    // A person may take long to log in, so the timeout starts after that.
    await abortable(connection.credentials(), signal);
    return askAnyReplica(attempt, {
      clock: this.#clock,
      signal,
      firstSignMs: isForHub(request) ? hubSignMs : memberSignMs,
      silenceMs: this.#silenceMs,
      host: connection.server.host,
    });
  }
}

function changesNothing({ method = 'GET', query }: ApiRequest): boolean {
  return method === 'GET' || (method !== 'DELETE' && query?.dryRun === 'All');
}

function isForHub({ path }: ApiRequest): boolean {
  return path === queryPath || path.startsWith(pluginPath);
}
