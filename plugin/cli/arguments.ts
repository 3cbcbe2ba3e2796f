import { type Command, connectionOptions, flagName, type Option, type Options } from './command.ts';

export interface TypedFlag {
  /** The long name without dashes. An unknown flag keeps the name that was typed. */
  name: string;
  /** The flag as it was typed, with its dashes and without its value. */
  typed: string;
  option: Option | undefined;
  value: string | undefined;
}

interface Arguments {
  command: Command | undefined;
  /** The words that are neither a flag nor its value, from the command's name on. */
  words: string[];
  flags: TypedFlag[];
}

const help: Option = { type: 'boolean', short: 'h', description: 'Show this help' };

/** A command's own option takes the place of a connection flag of the same name. */
export function optionsOf(command: Command | undefined): Options {
  return { ...command?.options, help, ...connectionOptions, ...command?.options };
}

/**
 * Tells flags, values and words apart as kubectl does: `-ojson`, `-Alapp=web`, `-o=json`, a value that starts
 * with a dash, and flags before the command. yargs would read `-ojson` as five flags.
 */
export function splitArguments(args: string[], commands: Command[]): Arguments {
  // Which flags take a value depends on the command, and flags may come before it, so each command is tried.
  const readings = commands.map((command) => split(args, command));
  return readings.find(({ command, words }) => words[0] === command?.name) ?? split(args, undefined);
}

function split(args: string[], command: Command | undefined): Arguments {
  const known = Object.entries(optionsOf(command)).map(([key, option]) => ({ name: flagName(key), option }));
  const rest = [...args];
  const words: string[] = [];
  const flags: TypedFlag[] = [];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (arg === '--') words.push(...rest.splice(0));
    else if (arg === '-' || !arg.startsWith('-')) words.push(arg);
    else {
      const isLong = arg.startsWith('--');
      const typed = isLong ? arg.slice(2).replace(/=.*/s, '') : arg.charAt(1);
      const tail = arg.slice((isLong ? 2 : 1) + typed.length);
      const { name = typed, option } =
        known.find((flag) => (isLong ? flag.name : flag.option.short) === typed) ?? {};
      let value = tail.startsWith('=') ? tail.slice(1) : undefined;
      if (option && option.type !== 'boolean') value ??= tail || rest.shift();
      else if (option && tail !== '' && value === undefined) rest.unshift(`-${tail}`);
      flags.push({ name, typed: (isLong ? '--' : '-') + typed, option, value });
    }
  }
  return { command, words, flags };
}

export function mergeValues(option: Option, values: unknown[]): unknown {
  if (option.type !== 'list') return values.at(-1);
  if (option.verbatim) return values;
  const items = values.join(',').split(',');
  return items.map((item) => item.trim()).filter((item) => item !== '');
}
