import { agent } from '../../../shared/api/names.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import { builtIn, resourcePath } from '../../../shared/kube/resources.ts';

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
