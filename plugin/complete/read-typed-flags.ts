import { flagName, type Flags } from '../cli/command.ts';
import { commands } from '../cli/commands.ts';
import { connectionOptions } from '../cli/connection-options.ts';
import { mergeValues } from '../cli/merge-values.ts';
import { selectionOptions } from '../cli/selection-options.ts';
import { splitArguments } from '../cli/split-arguments.ts';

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
