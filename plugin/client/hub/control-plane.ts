import { ApiClient } from '../../../shared/kube/client.ts';
import { resolveContext, type ResolvedContext } from '../../../shared/kube/kubeconfig/context.ts';
import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import type { Flags } from '../../cli/command.ts';
import { readConnectionFlags } from '../../cli/flags.ts';

/** The cluster that runs the hub. Hold it with `await using`, which closes its connections. */
export interface ControlPlane extends AsyncDisposable {
  client: ApiClient;
  /** The name of its kubeconfig context. */
  context: string;
  entries: ResolvedContext['entries'];
  /** The namespace from `-n`, or else from the context. */
  namespace: string;
  /** How long it may stay silent. */
  timeoutMs: number;
}

export async function openControlPlane(flags: Flags): Promise<ControlPlane> {
  const { timeoutMs } = readConnectionFlags(flags);
  const context = flags.context || process.env.KUBECTL_FED_CONTEXT || undefined;
  const resolved = resolveContext(await loadKubeconfig(flags.kubeconfig), { ...flags, context });
  const client = new ApiClient(resolved.connection, timeoutMs);
  return {
    client,
    context: resolved.name,
    entries: resolved.entries,
    namespace: flags.namespace ?? resolved.namespace,
    timeoutMs,
    [Symbol.asyncDispose]: () => client.close(),
  };
}
