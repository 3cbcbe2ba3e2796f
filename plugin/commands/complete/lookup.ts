import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import { mergeValues, splitArguments } from '../../cli/arguments.ts';
import { type Command, connectionOptions, flagName, selectionOptions } from '../../cli/command.ts';
import type { FleetFlags } from './fleet-names.ts';
import type { Lookup } from './plan.ts';

/** `args` are those before the word that is being completed. */
export async function findNames(lookup: Lookup, args: string[], commands: Command[]): Promise<string[]> {
  const flags = readTypedFlags(args, commands);
  if (lookup.of === 'contexts') return (await loadKubeconfig(flags.kubeconfig)).contextNames;
  const { clusterNames, objectNames, placementNames, resourceNames } = await import('./fleet-names.ts');
  if (lookup.of === 'objects') return objectNames(flags, lookup.resource);
  if (lookup.of === 'placements') return placementNames(flags);
  return lookup.of === 'clusters' ? clusterNames(flags) : resourceNames(flags);
}

/** Reads the flags that say which fleet is meant. The line is unfinished, so the ordinary parser would refuse it. */
export function readTypedFlags(args: string[], commands: Command[]): FleetFlags {
  const { command, flags } = splitArguments(args, commands);
  const entries = Object.entries({ ...connectionOptions, ...selectionOptions }).flatMap(([key, option]) => {
    // The --user of grant is not the one to log in as.
    if (key in connectionOptions && command?.options[key]) return [];
    const values = flags
      .filter(({ name }) => name === flagName(key))
      .flatMap(({ value }): unknown =>
        option.type === 'boolean' ? /^(1|t|true)$/i.test(value ?? 't') : (value ?? []),
      );
    return values.length > 0 ? [[key, mergeValues(option, values)]] : [];
  });
  return Object.fromEntries(entries) as FleetFlags;
}
