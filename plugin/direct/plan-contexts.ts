import { FedError } from '../../shared/base/errors.ts';
import type { Selection } from '../../shared/fleet/query.ts';
import { matchesPattern } from '../../shared/fleet/select-clusters.ts';
import type { Connection } from '../../shared/kube/connection.ts';
import { resolveContext } from '../../shared/kube/kubeconfig/context.ts';
import type { Kubeconfig } from '../../shared/kube/kubeconfig/load.ts';
import { report } from '../cli/terminal.ts';
import type { DirectFlags } from './check-flags.ts';
import { selectContexts, unknownContext } from './select-contexts.ts';
import { checkClusterEntry, findShadowedContexts, unlessBroken } from './shadowed-entries.ts';

export interface PlannedContext {
  name: string;
  /** Throws if the context is unknown, broken or shadowed. */
  connect: () => Connection;
}

/** The selected contexts, sorted, with one more for each that a pattern would have matched were it not shadowed. */
export function planContexts(
  kubeconfig: Kubeconfig,
  selection: Selection,
  { as, asUid, asGroup }: DirectFlags,
): PlannedContext[] {
  const names = selectContexts(kubeconfig, selection);
  const planned = names.map((name) => ({
    name,
    connect(): Connection {
      if (!kubeconfig.contextNames.includes(name)) throw unknownContext(kubeconfig, name);
      checkClusterEntry(kubeconfig, name);
      return resolveContext(kubeconfig, { context: name, as, asUid, asGroup }).connection;
    },
  }));
  for (const { context, file, problem } of findShadowedContexts(kubeconfig, names)) {
    const name = `${context}@${file}`;
    if (selection.exclude?.some((pattern) => matchesPattern(pattern, name))) continue;
    const connect = (): never => {
      throw new FedError('BadConfig', problem);
    };
    // An exact name means one context, and it is the one that kubectl would use.
    if (selection.include?.includes(context)) report(`warning: ${problem}`);
    else planned.push({ name, connect });
  }
  return planned.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Joins the contexts that name one cluster entry and one user entry, since they would send the very same requests. */
export function joinAliases(
  kubeconfig: Kubeconfig,
  contexts: PlannedContext[],
): (PlannedContext & { aliases: string[] })[] {
  const byEntries = new Map<string, PlannedContext & { aliases: string[] }>();
  for (const context of contexts) {
    const { name } = context;
    const entries = unlessBroken(() => {
      checkClusterEntry(kubeconfig, name);
      const entry = kubeconfig.entry('context', name);
      return entry?.text('cluster') && [entry.text('cluster'), entry.text('user')];
    });
    const key = JSON.stringify(entries ?? name);
    const first = byEntries.get(key);
    if (first) first.aliases.push(name);
    else byEntries.set(key, { ...context, aliases: [] });
  }
  return [...byEntries.values()];
}
