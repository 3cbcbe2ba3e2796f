import { loadKubeconfig } from '../../shared/kubeconfig/load-kubeconfig.ts';
import type { Lookup } from './plan-completion.ts';
import { readTypedFlags } from './read-typed-flags.ts';

/** `args` are those before the word that is being completed. */
export async function findNames(lookup: Lookup, args: string[]): Promise<string[]> {
  const flags = readTypedFlags(args);
  if (lookup.of === 'contexts') return (await loadKubeconfig(flags.kubeconfig)).contextNames;
  const { clusterNames, objectNames, placementNames, resourceNames } = await import('./fleet-names.ts');
  if (lookup.of === 'objects') return objectNames(flags, lookup.resource);
  if (lookup.of === 'placements') return placementNames(flags);
  return lookup.of === 'clusters' ? clusterNames(flags) : resourceNames(flags);
}
