import { text } from 'node:stream/consumers';
import type { Hold } from '../base/budget.ts';
import { type Clock, sleep } from '../base/clock.ts';
import { FedError, hasCode } from '../base/errors.ts';
import type { ApiClient } from '../kube/client.ts';
import { type ApiRequest, type ApiResponse, succeeded } from '../kube/transport.ts';

/** A kept-alive connection may have just been closed, or be the only one that a firewall still spares. */
const connectTries = 5;
const connectRetryMs = 100;
/** Part of the time limit is left for `Throttled` to reach the one who waits, before they call it `Timeout`. */
const usableShare = 0.9;

export interface Reader {
  api: ApiClient;
  clock: Clock;
  /** How long one request may be put off. */
  timeoutMs: number;
  signal: AbortSignal;
  /** What a list's page is charged to. */
  hold?: Hold;
}

/** A GET that waits as a 429 tells it to. Resolves with a successful answer only. */
export async function patientGet(reader: Reader, request: ApiRequest): Promise<ApiResponse> {
  const { api, clock, timeoutMs, signal } = reader;
  const giveUpAt = clock.now() + timeoutMs * usableShare;
  for (let failures = 0; ;) {
    let response: ApiResponse;
    try {
      response = await api.request({ ...request, signal });
    } catch (error) {
      if (!hasCode(error, 'ConnectionLost', 'ConnectionRefused') || ++failures >= connectTries) throw error;
      await sleep(clock, connectRetryMs, signal);
      continue;
    }
    if (response.status !== 429) return succeeded(response);
    await text(response.body);
    const waitSeconds = Math.max(Number(response.headers['retry-after']) || 1, 1);
    if (clock.now() + waitSeconds * 1000 > giveUpAt) {
      throw new FedError(
        'Throttled',
        `its API server is shedding load (429) and asks to wait ${waitSeconds}s more`,
      );
    }
    await sleep(clock, waitSeconds * 1000, signal);
  }
}
