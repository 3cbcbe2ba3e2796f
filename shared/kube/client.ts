import { text } from 'node:stream/consumers';
import type { Dispatcher } from 'undici';
import { FedError } from '../base/errors.ts';
import { parseJson, stringifyBody } from '../base/json.ts';
import { abortable, type Clock, Scope, systemClock } from '../base/runtime.ts';
import { version } from '../base/version.ts';
import type { Connection, Credentials } from './connection.ts';
import { createDispatcher, dispatchRaw } from './dispatcher.ts';
import { networkError } from './errors.ts';
import type { KubeObject, ResourceRef } from './objects.ts';
import { isRepeatable, type RawRequest, type RawResponse } from './raw-request.ts';
import { followRedirects } from './redirects.ts';
import { ResourceClient } from './resource-client.ts';
import { type ApiRequest, type ApiResponse, succeeded, type Transport } from './transport.ts';

/** Requests to one API server over kept-alive connections. Every failure is a `FedError`. */
export class ApiClient implements Transport, AsyncDisposable {
  readonly connection: Connection;
  readonly #timeoutMs: number;
  readonly #deadlines: Clock;
  readonly #open = new Scope();
  #pool: { tls: string; dispatcher: Dispatcher } | undefined;

  /** `timeoutMs` bounds each call of `json`, after the login. */
  constructor(connection: Connection, timeoutMs = 15_000, deadlines = systemClock) {
    this.connection = connection;
    this.#timeoutMs = timeoutMs;
    this.#deadlines = deadlines;
  }

  resource<T extends KubeObject>(resource: ResourceRef<T>, namespace?: string): ResourceClient<T> {
    return new ResourceClient(this, resource, namespace);
  }

  async request(request: ApiRequest): Promise<ApiResponse> {
    const credentials = this.connection.credentials();
    return this.#send(request, await (request.signal ? abortable(credentials, request.signal) : credentials));
  }

  /** Sends bytes and returns bytes, for proxying. It follows an upgrade, and only the signal bounds it. */
  async raw(request: RawRequest, signal: AbortSignal): Promise<RawResponse> {
    const { server, proxyUrl } = this.connection;
    const credentials = await abortable(this.connection.credentials(), signal);
    const path = server.pathname.replace(/\/$/, '') + request.path;
    const headers = { 'user-agent': `kubectl-fed/${version}`, ...request.headers, ...credentials.headers };
    try {
      const dispatcher = this.#dispatcher(credentials);
      const send = (to = path): Promise<RawResponse> =>
        dispatchRaw(dispatcher, server.origin, { ...request, path: to, headers }, signal);
      const follows = this.connection.followsRedirects && isRepeatable(request);
      const answer = await (follows ? followRedirects(server, { ...request, path }, send) : send());
      if (answer.status === 401) this.connection.rejected?.();
      return { ...answer, body: withNetworkErrors(answer.body, server.host, signal) };
    } catch (error) {
      signal.throwIfAborted();
      this.#open.signal.throwIfAborted();
      throw networkError(error, server.host, proxyUrl?.host);
    }
  }

  async json<T>(request: ApiRequest): Promise<T> {
    const { host } = this.connection.server;
    using scope = new Scope(request.signal);
    const credentials = await abortable(this.connection.credentials(), scope.signal);
    scope.setDeadline(this.#deadlines, this.#timeoutMs, (waited) => `no answer from ${host} in ${waited}`);
    const response = await this.#send({ ...request, signal: scope.signal }, credentials);
    return parseAnswer(await text((await succeeded(response)).body), host);
  }

  /** Later requests use new connections. Those under way finish. */
  dropConnections(): void {
    void this.#pool?.dispatcher.close();
    this.#pool = undefined;
  }

  async close(): Promise<void> {
    this.connection.close?.();
    this.#open.abort();
    await this.#pool?.dispatcher.destroy(this.#open.signal.reason as FedError);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #send(request: ApiRequest, credentials: Credentials): Promise<ApiResponse> {
    const { server, followsRedirects } = this.connection;
    const first = {
      ...request,
      method: request.method ?? 'GET',
      path: server.pathname.replace(/\/$/, '') + request.path,
    };
    const send = (path?: string): Promise<ApiResponse> =>
      this.#sendOnce(path ? { ...first, path, query: undefined } : first, credentials);
    return followsRedirects ? followRedirects(server, first, send) : send();
  }

  /** The path includes the server's prefix. */
  async #sendOnce(request: ApiRequest & { method: string }, credentials: Credentials): Promise<ApiResponse> {
    const { server, proxyUrl } = this.connection;
    const { method, path, signal } = request;
    const query = Object.entries(request.query ?? {}).filter(([, value]) => value !== undefined);
    const payload = encodeBody(request.body);
    try {
      const sent = this.#dispatcher(credentials).request({
        origin: server.origin,
        method,
        path,
        query: query.length > 0 ? Object.fromEntries(query) : undefined,
        headers: {
          accept: 'application/json',
          'user-agent': `kubectl-fed/${version}`,
          ...(payload && { 'content-type': payload.type }),
          ...request.headers,
          ...credentials.headers,
        },
        body: payload?.text,
        signal,
        headersTimeout: 0,
        bodyTimeout: 0,
      });
      // undici checks the signal only once it has a connection.
      const { statusCode, headers, body } = await (signal ? abortable(sent, signal) : sent);
      // Without a listener, an abort before the first read is an unhandled error. Reading still throws it.
      body.on('error', () => {});
      if (statusCode === 401) this.connection.rejected?.();
      return { status: statusCode, headers, body: withNetworkErrors(body, server.host) };
    } catch (error) {
      this.#open.signal.throwIfAborted();
      throw networkError(error, server.host, proxyUrl?.host);
    }
  }

  #dispatcher(credentials: Credentials): Dispatcher {
    this.#open.signal.throwIfAborted();
    const tls = [credentials.ca, credentials.cert, credentials.key].join();
    if (this.#pool?.tls === tls) return this.#pool.dispatcher;
    this.dropConnections();
    const dispatcher = createDispatcher(this.connection, credentials, this.#open.signal);
    dispatcher.on('disconnect', () => this.connection.disconnected?.());
    this.#pool = { tls, dispatcher };
    return dispatcher;
  }
}

export function parseAnswer<T>(body: string, host: string): T {
  try {
    return parseJson(body) as T;
  } catch (cause) {
    throw new FedError('UnexpectedAnswer', `${host} did not answer with JSON`, { cause });
  }
}

function encodeBody(body: unknown): { type: string; text: string } | undefined {
  if (body instanceof URLSearchParams)
    return { type: 'application/x-www-form-urlencoded', text: body.toString() };
  return body === undefined ? undefined : { type: 'application/json', text: stringifyBody(body) };
}

async function* withNetworkErrors(
  body: AsyncIterable<Buffer>,
  host: string,
  signal?: AbortSignal,
): AsyncGenerator<Buffer> {
  try {
    yield* body;
  } catch (error) {
    signal?.throwIfAborted();
    throw networkError(error, host);
  }
}
