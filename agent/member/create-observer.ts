import { agent } from '../../shared/api/names.ts';
import { ApiClient } from '../../shared/kube/client.ts';
import { Observer } from '../../shared/member/observer.ts';
import type { AgentContext } from './agent-context.ts';

/** Under half the time between a Lease's renewals, so that both active agents see every one. */
const pollMs = 2000;

/**
 * Observes the agents' Leases, whose renewals both active agents witness. An agent without the right to them
 * observes a Namespace, and then vouches only for its own versions.
 */
export function createObserver({
  api,
  own,
  clock,
  signal,
}: Pick<AgentContext, 'api' | 'own' | 'clock' | 'signal'>): Observer {
  // Its held watches would take the open connection that the election depends on where new ones are blocked.
  const apart = new ApiClient({ ...own.connection, close: undefined });
  signal.addEventListener('abort', () => void apart.close());
  return new Observer(
    [
      { api: apart, path: `/apis/coordination.k8s.io/v1/namespaces/${agent.namespace}/leases` },
      { api: api.watches, path: '/api/v1/namespaces', query: { fieldSelector: 'metadata.name=kube-system' } },
    ],
    { clock, pollMs, signal },
  );
}
