import { hasCode } from '../../../shared/base/errors.ts';
import { Notifier, systemClock } from '../../../shared/base/runtime.ts';
import { allowAll } from '../../../shared/fleet/authorizer.ts';
import type { FleetQuery, Selection } from '../../../shared/fleet/query.ts';
import { pluginEncoder } from '../../../shared/fleet/watch-encoder.ts';
import type { FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import { watchFleet } from '../../../shared/fleet/watch-fleet.ts';
import { type Kubeconfig, loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import type { Member } from '../../../shared/member/member.ts';
import { overrideMember } from '../../../shared/member/wrappers.ts';
import { readConnectionFlags, refuse } from '../../cli/input.ts';
import { report } from '../../cli/results.ts';
import type { SelectedFleet } from '../fleet/selected-fleet.ts';
import { pinnedClusters, requireCluster } from '../fleet/pins.ts';
import { checkFlags, type DirectFlags, joinAliases, planContexts, unknownContext } from './contexts.ts';
import { Duplicates } from './duplicates.ts';
import { listEachOnce } from './list.ts';
import { ContextMember } from './member.ts';
import { probeContexts } from './probe.ts';

export async function openContexts(flags: DirectFlags, selection: Selection): Promise<SelectedFleet> {
  checkFlags(flags);
  const { timeoutMs } = readConnectionFlags(flags);
  const kubeconfig = await loadKubeconfig(flags.kubeconfig);

  const planned = planContexts(kubeconfig, selection, flags);
  const contexts: ContextMember[] = [];
  const opened = new Map<string, Duplicates>();
  /** Opens the selected contexts, or only those to which names are pinned. */
  function open(pinned?: string[]): Duplicates {
    const meant = pinned?.map((typed) => requireCluster(planned, typed));
    const chosen = planned.filter((context) => meant?.includes(context) ?? true);
    const key = JSON.stringify(chosen.map(({ name }) => name));
    const known = opened.get(key);
    if (known) return known;
    const members = joinAliases(kubeconfig, chosen).map(({ name, connect, aliases }) => {
      // A second member for a context would log in again.
      const same = contexts.find((other) => other.name === name && other.aliases.join() === aliases.join());
      if (same) return same;
      const member = new ContextMember(name, connect, systemClock, aliases);
      contexts.push(member);
      return member;
    });
    const duplicates = new Duplicates(members);
    opened.set(key, duplicates);
    return duplicates;
  }
  const duplicates = open();
  function contextNamed(cluster: string): ContextMember {
    const context = contexts.findLast(({ name }) => name === cluster);
    if (!context) throw unknownContext(kubeconfig, cluster);
    return context;
  }

  let { namespace } = flags;
  return {
    get namespace() {
      return (namespace ??= currentNamespace(kubeconfig));
    },
    async list(query, onWaiting) {
      if (query.cached) refuse('--cached does not go with --contexts: only a hub remembers rows');
      refuseRequestTimeout(flags);
      return listEachOnce(open(pinnedClusters(query)), query, onWaiting);
    },
    watch(query, _position, signal) {
      refuseRequestTimeout(flags);
      return watchContexts(open(pinnedClusters(query)), query, signal);
    },
    clusters: () => probeContexts(duplicates, timeoutMs),
    labels: async () =>
      refuse('--cluster-label-columns does not go with --contexts: contexts have no labels'),
    remembered: async () => [],
    now: async () => refuse('--contexts uses no hub, and only a hub keeps history'),
    async get(cluster, request) {
      return contextNamed(cluster).reader(timeoutMs, request.signal).api.request(request);
    },
    readOnly(cluster) {
      const context = contextNamed(cluster);
      return context.reader(timeoutMs, context.signal).api.connection;
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(contexts.map((context) => context.close()));
    },
  };
}

function refuseRequestTimeout({ requestTimeout }: DirectFlags): void {
  if (requestTimeout === undefined) return;
  refuse('--request-timeout limits the wait for a hub; with --contexts use --timeout');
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

/** Follows every context, each on its own clock, until the reader stops. One that repeats another leaves the watch. */
function watchContexts(
  duplicates: Duplicates,
  query: FleetQuery,
  signal?: AbortSignal,
): AsyncIterable<FleetWatchEvent> {
  const memberChanges = new Notifier();
  const members = duplicates.contexts.map((context) => {
    context.isWatched = true;
    duplicates.warnOfAliases(context);
    const member = unlessRepeat(context, duplicates, memberChanges);
    return { context, member, id: context.name, exact: true, clock: context.clock };
  });
  return watchFleet({
    members: () => members.filter(({ context }) => !duplicates.isRepeat(context)),
    memberChanges,
    query,
    authorizer: allowAll,
    encoder: pluginEncoder(systemClock),
    signal,
  });
}

/** Holds back a context's first rows until it is known that no other context has delivered that cluster's. */
function unlessRepeat(context: ContextMember, duplicates: Duplicates, memberChanges: Notifier): Member {
  return overrideMember(context, {
    async *list(request, signal) {
      duplicates.prepare([context], request.timeoutMs);
      for await (const event of context.list(request, signal)) {
        if (event.type !== 'progress') {
          await duplicates.compare([context], request.timeoutMs);
          duplicates.warnOfDoubt(context);
        }
        if (duplicates.isRepeat(context)) {
          duplicates.warnOfAliases(duplicates.keptFor(context), [context.name]);
          memberChanges.notify();
          // The watch now drops this member, which aborts the signal.
          await memberChanges.until(() => false, signal);
        }
        yield event;
      }
    },
  });
}
