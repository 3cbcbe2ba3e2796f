/** A request reaches an API server directly (`ApiClient`), under a proxy path, or through a tunnel. */
import type { IncomingHttpHeaders } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { bounded } from '../base/byte-streams.ts';
import { FedError } from '../base/errors.ts';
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
  const { status, headers } = response;
  if (status >= 200 && status < 300) return response;
  const body = await text(response.body);
  if (status >= 400 || !headers.location) throw statusError(status, body);
  // The rest of the address may hold a secret.
  const target = URL.parse(headers.location)?.origin ?? 'another path';
  throw new FedError(
    'UnexpectedAnswer',
    `a redirect (HTTP ${status}) to ${target} was not followed; make the kubeconfig's server the API server's own address`,
  );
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
