import { readJsonBody } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Scope } from '../../../shared/base/runtime.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import type { ApiRequest, ApiResponse } from '../../../shared/kube/transport.ts';
import {
  errorOf,
  faultSchema,
  hubTimeHeader,
  parseMessage,
  ticketOf,
  ticketsHeader,
} from '../../../shared/tunnel/messages.ts';
import type { Route } from '../local/settings.ts';
import { Attempts } from './attempts.ts';
import type { AgentContext } from './context.ts';

type HubCaller = Pick<AgentContext, 'route' | 'identity' | 'deadlines' | 'signal'>;

/** The hub asks for less than this even when 5,000 clusters reach one replica at once. */
const maxRetryAfterMs = 60_000;

/** A client with one connection to the hub. */
interface Client {
  api: ApiClient;
  /** The token that the replica at the far end has verified, with the ticket that stands for it. */
  verified?: { token: string; ticket: string };
}

/** Sends HTTPS requests to the hub, outside the tunnel, on a connection of their own. */
export class HubClient implements Disposable {
  readonly route: Route;
  readonly #caller: HubCaller;
  readonly #attempts: Attempts;
  readonly #hasTunnel: (() => boolean) | undefined;
  /** Holds the connection on which the hub last answered. */
  #idle: Client | undefined;

  constructor(caller: HubCaller, hasTunnel?: () => boolean) {
    this.#hasTunnel = hasTunnel;
    this.route = caller.route();
    this.#caller = caller;
    this.#attempts = new Attempts(caller.deadlines, caller.signal);
  }

  /** Resolves with the reply, or with nothing if that is empty. */
  async post(path: string, body: () => unknown, timeoutMs: number): Promise<unknown> {
    const send = (): Promise<unknown> =>
      this.#attempts.run((signal) => this.#postOnce(path, body(), timeoutMs, signal), this.#hasTunnel);
    try {
      return await send();
    } catch (error) {
      // The refusal carried the hub's time, so a retry fixes it.
      if (!hasCode(error, 'ClockSkew')) throw error;
      return await send();
    }
  }

  [Symbol.dispose](): void {
    void this.#idle?.api.close();
  }

  async #postOnce(path: string, body: unknown, timeoutMs: number, signal: AbortSignal): Promise<unknown> {
    const { host } = this.route.hubUrl;
    const { deadlines } = this.#caller;
    const late = (waited: string): string => `no answer from ${host} in ${waited}`;
    using scope = new Scope(signal).setDeadline(deadlines, timeoutMs, late);
    const client = this.#takeClient();
    try {
      const reply = await this.#exchange(client, { method: 'POST', path, body, signal: scope.signal });
      signal.throwIfAborted();
      void this.#idle?.api.close();
      this.#idle = client;
      return reply;
    } catch (error) {
      // DNS may point elsewhere by now, and a connection that is kept alive would never notice.
      void client.api.close();
      throw error;
    }
  }

  async #exchange(client: Client, request: ApiRequest): Promise<unknown> {
    const { identity } = this.#caller;
    const token = await identity.authorization();
    const ticket = client.verified?.token === token ? client.verified.ticket : undefined;
    const response = await client.api.request({ ...request, headers: { authorization: ticket ?? token } });
    const { status, headers, body } = response;
    identity.observeHubTime(headers);
    const isHub = headers[hubTimeHeader] !== undefined;
    if (isHub && status === 204) return undefined;
    if (isHub && status === 200) {
      client.verified = headers[ticketsHeader] ? { token, ticket: ticketOf(token) } : undefined;
      return await readJsonBody(body);
    }
    const refusal = await hubRefusal(response, this.route.hubUrl.host);
    if (!ticket || refusal.code !== 'KeyRejected') throw refusal;
    // An ingress may have chosen a replica that has not seen the token.
    client.verified = undefined;
    return await this.#exchange(client, request);
  }

  /** Each attempt has a client to itself, so that one which loses can be ended even while it connects. */
  #takeClient(): Client {
    const { hubUrl, proxyUrl, ca } = this.route;
    const client: Client = this.#idle ?? {
      api: new ApiClient({
        server: hubUrl,
        proxyUrl,
        // A request right after another would open a second one, which the hub would hold for minutes.
        maxConnections: 1,
        credentials: async () => ({ ca, headers: {} }),
        disconnected: () => (client.verified = undefined),
      }),
    };
    this.#idle = undefined;
    return client;
  }
}

/** A refusal that says when to try again. */
export class RetryLater extends FedError {
  readonly afterMs: number;

  constructor({ code, message }: FedError, afterMs: number) {
    super(code, message);
    this.afterMs = Math.min(afterMs, maxRetryAfterMs);
  }
}

/** Reads why a request was refused. Only the hub's own answers are believed, since a load balancer sends 401 too. */
export async function hubRefusal({ status, headers, body }: ApiResponse, host: string): Promise<FedError> {
  if (headers[hubTimeHeader] !== undefined) {
    const error = errorOf(parseMessage(faultSchema, await readJsonBody(body)));
    const seconds = Number(headers['retry-after']);
    return seconds > 0 ? new RetryLater(error, 1000 * seconds) : error;
  }
  if (status === 407) return new FedError('ProxyRefused', `the proxy wants a valid login (407) for ${host}`);
  return new FedError('UnexpectedAnswer', `something other than the hub answered HTTP ${status} for ${host}`);
}
