import { FedError } from '../shared/fed-error.ts';
import { ApiClient } from '../shared/kube/api-client.ts';
import { loadKubeconfig } from '../shared/kubeconfig/load-kubeconfig.ts';
import { resolveContext } from '../shared/kubeconfig/resolve-context.ts';
import { parseDuration } from '../shared/time/duration.ts';
import type { Flags } from './cli/command.ts';

/** The cluster that runs the hub. Hold it with `await using`, which closes its connections. */
export interface ControlPlane extends AsyncDisposable {
  client: ApiClient;
  /** The name of its kubeconfig context. */
  context: string;
  /** From `-n`, or else from the context. */
  namespace: string;
  /** How long it may stay silent. */
  timeoutMs: number;
}

/** The longest delay that a timer takes. */
const maxTimeoutMs = 2 ** 31 - 1;

export async function openControlPlane(flags: Flags): Promise<ControlPlane> {
  // An unset variable in a script must not quietly mean some other namespace.
  if (flags.namespace === '') {
    throw new FedError('Usage', '--namespace is empty; give a namespace, or leave the flag out');
  }
  const askedMs = parseDuration(flags.requestTimeout ?? '15s', '--request-timeout');
  const timeoutMs = Math.min(askedMs || maxTimeoutMs, maxTimeoutMs);
  const context = flags.context || process.env.KUBECTL_FED_CONTEXT || undefined;
  const resolved = resolveContext(await loadKubeconfig(flags.kubeconfig), { ...flags, context });
  const client = new ApiClient(resolved.connection, timeoutMs);
  return {
    client,
    context: resolved.name,
    namespace: flags.namespace ?? resolved.namespace,
    timeoutMs,
    [Symbol.asyncDispose]: () => client.close(),
  };
}
