/**
 * When files in KUBECONFIG use one name, the first file wins. Tools such as kubeadm give every cluster the same
 * names, so a context can lead to another cluster than its file describes, or vanish. Either way a cluster that the
 * user meant is never reached, and must be reported as missing.
 */
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { Kubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import type { Section } from '../../../shared/kube/kubeconfig/section.ts';

/** Throws if the context would reach the cluster of an earlier file's context in place of its own. */
export function checkClusterEntry(kubeconfig: Kubeconfig, context: string): void {
  const entry = kubeconfig.entry('context', context);
  const name = entry?.text('cluster');
  if (!entry || !name) return;
  const [first, ...later] = kubeconfig.definitions('cluster', name);
  const own = later.find(({ file }) => file === entry.file);
  if (!first || !own || addressOf(own) === addressOf(first)) return;
  // An earlier file with no context for the entry overrides it on purpose, as for a tunnel.
  const owner = kubeconfig.contextNames.find((other) => {
    const [definition] = unlessBroken(() => kubeconfig.definitions('context', other)) ?? [];
    return definition?.file === first.file && unlessBroken(() => definition.text('cluster')) === name;
  });
  if (!owner) return;
  throw new FedError(
    'BadConfig',
    `its cluster entry "${name}" in ${own.file} is shadowed by the one in ${first.file}, so it would reach the same cluster as ${owner}; rename one of the entries`,
  );
}

export interface ShadowedContext {
  context: string;
  file: string;
  problem: string;
}

/** Later files' contexts of these names, if they are for a server that none of these contexts reaches. */
export function findShadowedContexts(kubeconfig: Kubeconfig, contexts: string[]): ShadowedContext[] {
  const definitions = contexts.map((context) => ({
    context,
    entries: unlessBroken(() => kubeconfig.definitions('context', context)) ?? [],
  }));
  const meantBy = (entry: Section | undefined): string | undefined =>
    unlessBroken(() => {
      const clusters = kubeconfig.definitions('cluster', entry?.text('cluster') ?? '');
      const cluster = clusters.find(({ file }) => file === entry?.file) ?? clusters[0];
      return cluster && addressOf(cluster);
    });
  const known = new Set(definitions.map(({ entries }) => meantBy(entries[0])));
  return definitions.flatMap(({ context, entries: [first, ...later] }) =>
    later.flatMap((entry) => {
      const address = meantBy(entry);
      if (!address || known.has(address) || entry.file === first?.file) return [];
      known.add(address);
      const problem = `the context "${context}" in ${entry.file} is for another server, but is shadowed by the one in ${first?.file}; give its context, cluster and user entries names of their own`;
      return { context, file: entry.file, problem };
    }),
  );
}

function addressOf(cluster: Section): string {
  const server = cluster.text('server') ?? '';
  const url = (URL.parse(server)?.href ?? server).replace(/\/+$/, '');
  return [url, cluster.text('proxy-url'), cluster.text('tls-server-name')].join(' ');
}

/** A broken entry fails only the context that uses it, when that context connects. */
export function unlessBroken<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, 'BadConfig')) return undefined;
    throw error;
  }
}
