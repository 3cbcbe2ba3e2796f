import { apiVersion } from '../../shared/api/names.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { Selection } from '../../shared/fleet/query.ts';
import type { Connection } from '../../shared/kube/connection.ts';
import { type Kubeconfig, loadKubeconfig } from '../../shared/kubeconfig/load-kubeconfig.ts';
import { resolveContext } from '../../shared/kubeconfig/resolve-context.ts';
import { type Clock, systemClock } from '../../shared/time/clock.ts';
import { readConnectionFlags } from '../cli/read-connection-flags.ts';
import { report } from '../cli/terminal.ts';
import type { SelectedFleet } from '../selected-fleet.ts';
import { checkFlags, type DirectFlags } from './check-flags.ts';
import { ContextMember } from './context-member.ts';
import { listContexts } from './list-contexts.ts';
import { probeContext } from './probe-context.ts';
import { selectContexts, unknownContext } from './select-contexts.ts';
import { watchContexts } from './watch-contexts.ts';

/** Direct mode: the selected kubeconfig contexts are the fleet. */
export async function openContexts(
  flags: DirectFlags,
  selection: Selection,
  clock: Clock = systemClock,
): Promise<SelectedFleet> {
  checkFlags(flags);
  const { timeoutMs } = readConnectionFlags(flags);
  const kubeconfig = await loadKubeconfig(flags.kubeconfig);

  function connect(context: string): Connection {
    if (!kubeconfig.contextNames.includes(context)) throw unknownContext(kubeconfig, context);
    const { as, asUid, asGroup } = flags;
    return resolveContext(kubeconfig, { context, as, asUid, asGroup }).connection;
  }
  const contexts = selectContexts(kubeconfig, selection).map(
    (name) => new ContextMember(name, () => connect(name), clock),
  );

  let { namespace } = flags;
  return {
    get namespace() {
      return (namespace ??= currentNamespace(kubeconfig));
    },
    async list(query, onWaiting) {
      if (query.cached)
        throw new FedError('Usage', '--cached does not go with --contexts: only a hub remembers rows');
      refuseRequestTimeout(flags);
      return listContexts(contexts, query, onWaiting);
    },
    watch(query) {
      refuseRequestTimeout(flags);
      return watchContexts(contexts, query, clock);
    },
    async clusters() {
      const items = contexts.map(async (context) => ({
        apiVersion,
        kind: 'MemberCluster' as const,
        metadata: { name: context.name },
        status: await probeContext(context, timeoutMs),
      }));
      return { items: await Promise.all(items), hidden: 0 };
    },
    async get(cluster, request) {
      const context = contexts.find(({ name }) => name === cluster);
      if (!context) throw unknownContext(kubeconfig, cluster);
      return context.reader(timeoutMs, request.signal).api.request(request);
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(contexts.map((context) => context.close()));
    },
  };
}

function refuseRequestTimeout({ requestTimeout }: DirectFlags): void {
  if (requestTimeout === undefined) return;
  throw new FedError('Usage', '--request-timeout limits the wait for a hub; with --contexts use --timeout');
}

/** The current context need not be among the selected ones, so its being broken fails nothing. */
function currentNamespace(kubeconfig: Kubeconfig): string {
  const name = kubeconfig.currentContext;
  if (!name) return 'default';
  let problem = `the current context "${name}" does not exist`;
  try {
    const context = kubeconfig.entry('context', name);
    if (context) return context.text('namespace') ?? 'default';
  } catch (error) {
    if (!hasCode(error, 'BadConfig')) throw error;
    problem = error.message;
  }
  report(`note: the namespace is "default" unless you give -n, since ${problem}`);
  return 'default';
}
