import type { IncomingHttpHeaders } from 'node:http';
import { text } from 'node:stream/consumers';
import { statusError } from './errors.ts';

export interface ApiRequest {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Already escaped. */
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  /** In lower case. */
  headers?: Record<string, string>;
  /** Sent as JSON, or as a form if it is `URLSearchParams`. */
  body?: unknown;
  signal?: AbortSignal;
}

export interface ApiResponse {
  status: number;
  headers: IncomingHttpHeaders;
  /** Read it to its end, or abort the request's signal. */
  body: AsyncIterable<Buffer>;
}

/** Passes a 2xx answer through, and throws the error that any other stands for. */
export async function succeeded(response: ApiResponse): Promise<ApiResponse> {
  if (response.status >= 200 && response.status < 300) return response;
  throw statusError(response.status, await text(response.body));
}
