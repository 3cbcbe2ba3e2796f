import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { FedError } from '../../base/errors.ts';
import type { Connection } from '../connection.ts';
import { buildConnection, type ConnectionFlags } from './connection.ts';
import { type EntryKind, type Kubeconfig, loadKubeconfig } from './load.ts';
import { type Section, toSection } from './section.ts';

export interface ResolvedContext extends Pick<ContextEntries, 'name' | 'namespace'> {
  connection: Connection;
  /** As the kubeconfig has them, without the flags. */
  entries: ContextEntries;
}

interface ContextEntries {
  name: string;
  namespace: string;
  cluster: Section;
  user: Section;
}

const serviceAccountDir = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The context that kubectl would use with these flags. Nobody is logged in until the first request. */
export function resolveContext(
  kubeconfig: Kubeconfig,
  flags: ConnectionFlags,
  accountDir?: string,
): ResolvedContext {
  const chosen = flags.context || kubeconfig.currentContext || flags.cluster || flags.server;
  const entries = chosen ? namedEntries(kubeconfig, flags) : serviceAccount(kubeconfig.env, accountDir);
  if (!entries) throw nothingChosen(kubeconfig);
  const connection = { ...buildConnection(entries, flags, kubeconfig.env), followsRedirects: true };
  return { name: entries.name || connection.server.host, namespace: entries.namespace, connection, entries };
}

function namedEntries(kubeconfig: Kubeconfig, flags: ConnectionFlags): ContextEntries {
  function find(kind: EntryKind, name: string | undefined, optional = false): Section {
    const entry = name ? kubeconfig.entry(kind, name) : undefined;
    if (entry || !name || optional) return entry ?? toSection({}, '');
    if (kubeconfig.found.length === 0) throw nothingChosen(kubeconfig);
    throw new FedError(
      'BadConfig',
      `there is no ${kind} "${name}" in ${kubeconfig.found.join(', ')}; "kubectl config get-${kind}s" lists them`,
    );
  }

  const name = flags.context || kubeconfig.currentContext;
  const context = find('context', name);
  const clusterName = flags.cluster || context.text('cluster');
  if (!clusterName && !flags.server)
    throw context.error('it names no cluster; set one with "kubectl config set-context"');
  // A missing entry does no harm if a flag replaces it.
  const cluster = find('cluster', clusterName, !flags.cluster && Boolean(flags.server));
  const plain = !/^https:/i.test(flags.server || cluster.text('server') || '');
  const needsNoUser = plain || Boolean(flags.token || flags.clientCertificate);
  const user = find('user', flags.user || context.text('user'), !flags.user && needsNoUser);
  return {
    name: name ?? clusterName ?? '',
    namespace: context.text('namespace') ?? 'default',
    cluster,
    user,
  };
}

export function nothingChosen({ found, searched, contextNames }: Kubeconfig): FedError {
  const next = 'pass --kubeconfig FILE or set KUBECONFIG';
  if (found.length === 0) {
    return new FedError(
      'BadConfig',
      `there is no kubeconfig at ${searched.join(', ') || 'KUBECONFIG'}; ${next}`,
    );
  }
  return new FedError(
    'BadConfig',
    contextNames.length === 0
      ? `there are no contexts in ${found.join(', ')}; ${next}`
      : `no current context is set in ${found.join(', ')}; pass --context NAME or run "kubectl config use-context NAME"`,
  );
}

/** Connects a hub or an agent to its own API server. */
export async function podConnection(
  kubeconfigPath: string | undefined,
  env: NodeJS.ProcessEnv = process.env,
  accountDir?: string,
): Promise<Connection> {
  // The environment's proxy is meant for reaching the hub, so it is ignored here. A kubeconfig's proxy-url applies.
  const direct = { ...env, NO_PROXY: '*' };
  if (kubeconfigPath) {
    const { connection } = resolveContext(await loadKubeconfig(kubeconfigPath, direct), {});
    return { ...connection, followsRedirects: false };
  }
  const account = serviceAccount(env, accountDir);
  if (account) return buildConnection(account, {}, direct);
  throw new FedError(
    'BadConfig',
    'found no ServiceAccount token; pass --kubeconfig FILE, or run in a pod with automountServiceAccountToken',
  );
}

/** Returns the pod's ServiceAccount as kubeconfig entries, or nothing outside a pod. */
function serviceAccount(env: NodeJS.ProcessEnv, dir = serviceAccountDir): ContextEntries | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const [tokenFile, namespaceFile] = [join(dir, 'token'), join(dir, 'namespace')];
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const mounted = existsSync(namespaceFile) && readFileSync(namespaceFile, 'utf8').trim();
  const label = "the pod's ServiceAccount";
  return {
    name: 'in-cluster',
    namespace: env.POD_NAMESPACE || mounted || 'default',
    cluster: toSection({ server, 'certificate-authority': join(dir, 'ca.crt') }, '', label),
    user: toSection({ tokenFile }, '', label),
  };
}
