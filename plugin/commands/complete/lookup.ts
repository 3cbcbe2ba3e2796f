import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import { mergeValues, splitArguments } from '../../cli/arguments.ts';
import { flagName, type Flags } from '../../cli/command.ts';
import { connectionOptions, selectionOptions } from '../../cli/options.ts';
import { commands } from '../index.ts';
import type { Lookup } from './plan.ts';

/** `args` are those before the word that is being completed. */
export async function findNames(lookup: Lookup, args: string[]): Promise<string[]> {
  const flags = readTypedFlags(args);
  if (lookup.of === 'contexts') return (await loadKubeconfig(flags.kubeconfig)).contextNames;
  const { clusterNames, objectNames, placementNames, resourceNames } = await import('./fleet-names.ts');
  if (lookup.of === 'objects') return objectNames(flags, lookup.resource);
  if (lookup.of === 'placements') return placementNames(flags);
  return lookup.of === 'clusters' ? clusterNames(flags) : resourceNames(flags);
}

export type FleetFlags = Flags<typeof selectionOptions>;

/** The flags that say which fleet is meant, from a line that is unfinished and so would not parse. */
export function readTypedFlags(args: string[]): FleetFlags {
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
