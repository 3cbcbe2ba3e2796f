import { FedError } from '../base/errors.ts';
import type { Connection } from '../kube/connection.ts';
import { buildConnection, type ConnectionFlags } from './build-connection.ts';
import type { EntryKind, Kubeconfig } from './load-kubeconfig.ts';
import { type Section, toSection } from './section.ts';
import { type ContextEntries, serviceAccount } from './service-account.ts';

export type { ConnectionFlags };

export interface ResolvedContext {
  name: string;
  namespace: string;
  connection: Connection;
  /** As the kubeconfig has them, without the flags. */
  entries: ContextEntries;
}

/** The context that kubectl would use with these flags. Nobody is logged in until the first request. */
export function resolveContext(
  kubeconfig: Kubeconfig,
  flags: ConnectionFlags,
  accountDir?: string,
): ResolvedContext {
  const chosen = flags.context || kubeconfig.currentContext || flags.cluster || flags.server;
  const entries = chosen ? namedEntries(kubeconfig, flags) : serviceAccount(kubeconfig.env, accountDir);
  if (!entries) throw nothingChosen(kubeconfig);
  const connection = buildConnection(entries, flags, kubeconfig.env);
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
  // A name that leads nowhere does no harm where a flag stands in for it.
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
