import { FedError } from '../base/errors.ts';
import type { Connection } from '../kube/connection.ts';
import { buildConnection } from './build-connection.ts';
import { loadKubeconfig } from './load-kubeconfig.ts';
import { resolveContext } from './resolve-context.ts';
import { serviceAccount } from './service-account.ts';

/** An agent's way to its own API server: the current context of the kubeconfig, else the pod's ServiceAccount. */
export async function podConnection(
  kubeconfigPath: string | undefined,
  env: NodeJS.ProcessEnv = process.env,
  accountDir?: string,
): Promise<Connection> {
  // The environment's proxy is the way to the hub, so it is set aside here. A kubeconfig's proxy-url still holds.
  const direct = { ...env, NO_PROXY: '*' };
  if (kubeconfigPath) return resolveContext(await loadKubeconfig(kubeconfigPath, direct), {}).connection;
  const account = serviceAccount(env, accountDir);
  if (account) return buildConnection(account, {}, direct);
  throw new FedError(
    'BadConfig',
    'found no ServiceAccount token; pass --kubeconfig FILE, or run in a pod with automountServiceAccountToken',
  );
}
