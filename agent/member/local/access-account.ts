import { agent } from '../../../shared/api/names.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { Connection } from '../../../shared/kube/connection.ts';

const tokenLifeSeconds = 3600;
/** Well within its life, so that no request starts with a token about to expire. */
const renewAfterMs = 30 * 60_000;

/** The member's API server as `fed-access`, whose rights are the ceiling for all that the hub can ask. */
export function accessConnection(own: ApiClient, clock: Clock): Connection {
  let held: { token: Promise<string>; askedAt: number } | undefined;

  async function requestToken(): Promise<string> {
    try {
      const { status } = await own.json<{ status: { token: string } }>({
        method: 'POST',
        path: `/api/v1/namespaces/${agent.namespace}/serviceaccounts/${agent.accessAccount}/token`,
        body: { spec: { expirationSeconds: tokenLifeSeconds } },
      });
      return status.token;
    } catch (error) {
      held = undefined;
      throw error;
    }
  }

  return {
    ...own.connection,
    // The agent's own login outlives each client of this connection.
    close: undefined,
    async credentials() {
      // Only the CA carries over: a client certificate would outrank the token.
      const { ca } = await own.connection.credentials();
      if (!held || clock.now() - held.askedAt > renewAfterMs)
        held = { token: requestToken(), askedAt: clock.now() };
      return { ca, headers: { authorization: `Bearer ${await held.token}` } };
    },
    // The ServiceAccount may have been made again.
    rejected() {
      held = undefined;
    },
  };
}
