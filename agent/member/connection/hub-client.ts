import { readJsonBody } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Scope } from '../../../shared/base/runtime.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import type { ApiResponse } from '../../../shared/kube/transport.ts';
import { errorOf, faultSchema, hubTimeHeader, parseMessage } from '../../../shared/tunnel/messages.ts';
import type { Route } from '../local/settings.ts';
import type { AgentContext } from './context.ts';

type HubCaller = Pick<AgentContext, 'route' | 'identity' | 'deadlines' | 'signal'>;

/** Sends HTTPS requests to the hub, outside the tunnel, on a connection of their own. */
export class HubClient implements Disposable {
  readonly route: Route;
  readonly #api: ApiClient;
  readonly #caller: HubCaller;

  constructor(caller: HubCaller) {
    this.route = caller.route();
    this.#caller = caller;
    const { hubUrl, proxyUrl, ca } = this.route;
    this.#api = new ApiClient({
      server: hubUrl,
      proxyUrl,
      credentials: async () => ({ ca, headers: { authorization: await caller.identity.authorization() } }),
    });
  }

  async post(path: string, body: () => unknown, timeoutMs: number): Promise<unknown> {
    try {
      return await this.#postOnce(path, body(), timeoutMs);
    } catch (error) {
      // A retry fixes either case: the refusal carried the hub's time, or an idle connection had just been closed.
      if (!hasCode(error, 'ClockSkew', 'ConnectionLost')) throw error;
      return await this.#postOnce(path, body(), timeoutMs);
    }
  }

  [Symbol.dispose](): void {
    void this.#api.close();
  }

  async #postOnce(path: string, body: unknown, timeoutMs: number): Promise<unknown> {
    const { host } = this.route.hubUrl;
    const { identity, deadlines, signal } = this.#caller;
    const late = (waited: string): string => `no answer from ${host} in ${waited}`;
    using scope = new Scope(signal).setDeadline(deadlines, timeoutMs, late);
    const response = await this.#api.request({ method: 'POST', path, body, signal: scope.signal });
    identity.observeHubTime(response.headers);
    const isHub = response.headers[hubTimeHeader] !== undefined;
    // DNS may point elsewhere by now, and a connection that is kept alive would never notice.
    if (!isHub) this.#api.dropConnections();
    if (response.status !== 200 || !isHub) throw await hubRefusal(response, host);
    return await readJsonBody(response.body);
  }
}

/** Reads why a request was refused. Only the hub's own answers are believed, since a load balancer sends 401 too. */
export async function hubRefusal({ status, headers, body }: ApiResponse, host: string): Promise<FedError> {
  if (headers[hubTimeHeader] !== undefined)
    return errorOf(parseMessage(faultSchema, await readJsonBody(body)));
  if (status === 407) return new FedError('ProxyRefused', `the proxy wants a valid login (407) for ${host}`);
  return new FedError('UnexpectedAnswer', `something other than the hub answered HTTP ${status} for ${host}`);
}
