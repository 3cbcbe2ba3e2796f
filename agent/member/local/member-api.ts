import { json } from 'node:stream/consumers';
import { agent } from '../../../shared/api/names.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { type Clock, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import { builtIn, type KubeObject, resourcePath } from '../../../shared/kube/objects.ts';
import { getWithRetry } from '../../../shared/member/reader.ts';

/** Unlike `/readyz`, this read passes through authentication and RBAC, and reaches etcd. */
const checkPath = resourcePath(builtIn.namespaces, { name: 'kube-system' });

/** The agent's clients of its API server. Each has a pool of connections of its own. */
export class MemberApi implements AsyncDisposable {
  /** This serves the hub's requests. Probes use it too, so they test its connections and keep one open. */
  readonly reads: ApiClient;
  /** This serves the agent's own check, which a long list must not hold up. */
  readonly checks: ApiClient;
  /** Watches are kept apart: where new connections are blocked, they would take the open one that reads depend on. */
  readonly watches: ApiClient;
  readonly #runtime: Runtime;

  /** Checks time out on the runtime's clock. */
  constructor(connection: Connection, runtime: Runtime) {
    this.#runtime = runtime;
    this.reads = new ApiClient(connection);
    this.checks = new ApiClient(connection);
    this.watches = new ApiClient(connection);
  }

  async clusterUID(): Promise<string> {
    const { signal } = this.#runtime;
    const { metadata } = await this.checks.resource(builtIn.namespaces).get('kube-system', { signal });
    return metadata.uid ?? '';
  }

  /** Resolves with the error, if the read failed. */
  async check(api: ApiClient, timeoutMs: number): Promise<FedError | undefined> {
    try {
      const namespace = await this.#get<Partial<KubeObject> | null>(api, checkPath, timeoutMs);
      if (namespace?.metadata?.uid) return undefined;
      return new FedError('UnexpectedAnswer', 'what answers is not a Kubernetes API server');
    } catch (error) {
      // A server that sheds load is alive.
      if (hasCode(error, 'Throttled')) return undefined;
      // If one connection has gone silent, the idle ones probably have too.
      if (hasCode(error, 'Timeout')) api.dropConnections();
      return FedError.from(error, 'UnexpectedAnswer');
    }
  }

  async versionOnNewConnection(timeoutMs: number): Promise<string | undefined> {
    await using api = new ApiClient(this.checks.connection);
    return (await this.#get<{ gitVersion?: string }>(api, '/version', timeoutMs)).gitVersion;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([this.reads.close(), this.checks.close(), this.watches.close()]);
  }

  async #get<T>(api: ApiClient, path: string, timeoutMs: number): Promise<T> {
    const { clock, signal } = this.#runtime;
    const late = (waited: string): string => `no answer from ${api.connection.server.host} in ${waited}`;
    using scope = new Scope(signal).setDeadline(clock, timeoutMs, late);
    const { body } = await getWithRetry({ api, clock, timeoutMs: 0, signal: scope.signal }, { path });
    return (await json(body)) as T;
  }
}

const tokenPath = resourcePath(builtIn.serviceAccounts, {
  namespace: agent.namespace,
  name: agent.accessAccount,
  subresource: 'token',
});
const tokenLifeSeconds = 3600;
/** A token is renewed well within its life, so that no request starts with a token about to expire. */
const renewAfterMs = 30 * 60_000;

/** Connects to the member's API server as `fed-access`, whose rights are the ceiling for all that the hub can ask. */
export function accessConnection(own: ApiClient, clock: Clock): Connection {
  let cached: { token: Promise<string>; askedAt: number } | undefined;

  async function requestToken(): Promise<string> {
    try {
      const { status } = await own.json<{ status: { token: string } }>({
        method: 'POST',
        path: tokenPath,
        body: { spec: { expirationSeconds: tokenLifeSeconds } },
      });
      return status.token;
    } catch (error) {
      cached = undefined;
      throw error;
    }
  }

  return {
    ...own.connection,
    // The agent's own credentials outlive each client of this connection.
    close: undefined,
    async credentials() {
      // Only the CA carries over: a client certificate would outrank the token.
      const { ca } = await own.connection.credentials();
      if (!cached || clock.now() - cached.askedAt > renewAfterMs)
        cached = { token: requestToken(), askedAt: clock.now() };
      return { ca, headers: { authorization: `Bearer ${await cached.token}` } };
    },
    // The ServiceAccount may have been recreated.
    rejected() {
      cached = undefined;
    },
  };
}
