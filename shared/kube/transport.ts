/** A request reaches an API server directly (`ApiClient`), under a proxy path, or through a tunnel. */
import type { IncomingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { bounded } from '../base/byte-streams.ts';
import { parseJson, stringifyBody } from '../base/json.ts';
import { type Clock, Scope } from '../base/runtime.ts';
import { statusError } from './errors.ts';
import type { RawRequest, RawResponse } from './raw-request.ts';

export interface Transport {
  /** Resolves with the parsed body of a successful answer, within the transport's own deadline. */
  json<T>(request: ApiRequest): Promise<T>;
  /** Resolves with the head of the answer, whatever its status. Only the signal bounds it. */
  request(request: ApiRequest): Promise<ApiResponse>;
}

export interface ApiRequest {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Already escaped. */
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  /** In lower case. */
  headers?: Record<string, string>;
  /** Sent as JSON. `ApiClient` sends `URLSearchParams` as a form. */
  body?: unknown;
  signal?: AbortSignal;
}

export interface ApiResponse {
  status: number;
  headers: IncomingHttpHeaders;
  /** Read it to its end, or abort the request's signal. */
  body: AsyncIterable<Buffer>;
}

export async function succeeded(response: ApiResponse): Promise<ApiResponse> {
  if (response.status >= 200 && response.status < 300) return response;
  throw statusError(response.status, await text(response.body));
}

export function prefixedTransport(transport: Transport, prefix: string): Transport {
  return {
    json: (request) => transport.json({ ...request, path: prefix + request.path }),
    request: (request) => transport.request({ ...request, path: prefix + request.path }),
  };
}

interface RawTransportOptions {
  clock: Clock;
  /** These two bound each call of `json`, since the other end is not trusted. */
  timeoutMs: number;
  maxAnswerBytes: number;
  /** For the requests that have no signal of their own. */
  signal: AbortSignal;
}

/** Reaches an API server through anything that carries raw requests, such as `Member.request`. */
export function rawTransport(
  send: (request: RawRequest, signal: AbortSignal) => Promise<RawResponse>,
  { clock, timeoutMs, maxAnswerBytes, signal }: RawTransportOptions,
): Transport {
  return {
    request: (request) => send(toRawRequest(request), request.signal ?? signal),
    async json<T>(request: ApiRequest): Promise<T> {
      using scope = new Scope(request.signal ?? signal);
      scope.setDeadline(clock, timeoutMs);
      const answer = await send(toRawRequest(request), scope.signal);
      const { body } = await succeeded({ ...answer, body: bounded(answer.body, maxAnswerBytes) });
      return parseJson(await text(body)) as T;
    },
  };
}

function toRawRequest({ method = 'GET', path, query = {}, headers, body }: ApiRequest): RawRequest {
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) if (value !== undefined) search.set(key, String(value));
  return {
    method,
    path: search.size > 0 ? `${path}?${search.toString()}` : path,
    headers: { accept: 'application/json', 'content-type': 'application/json', ...headers },
    body: body === undefined ? undefined : Readable.from([Buffer.from(stringifyBody(body))]),
  };
}
