import type { connectionOptions } from './options.ts';
import type { Outcome } from './outcome.ts';

export interface Option {
  /** A repeated flag takes its last value, except a `list`, whose values add up. */
  type: 'string' | 'boolean' | 'list';
  description: string;
  short?: string;
  choices?: readonly string[];
  default?: string;
  /** Keeps the commas in a list's values. Other lists are split at commas, and `--flag=` gives an empty one. */
  verbatim?: boolean;
}

/** The keys are in camel case: `dryRun` is `--dry-run`. */
export type Options = Record<string, Option>;

type Value<O extends Option> = O extends { type: 'boolean' }
  ? boolean
  : O extends { type: 'list' }
    ? string[]
    : O extends { choices: readonly (infer Choice)[] }
      ? Choice
      : string;

/** A flag that was not given is undefined, unless it has a default. */
export type Values<O extends Options> = { [K in keyof O]?: Value<O[K]> } & {
  [K in keyof O as O[K] extends { default: string } ? K : never]: Value<O[K]>;
};

export type Flags<O extends Options = Record<never, Option>> = Values<O> & Values<typeof connectionOptions>;

/** A command's flags and help, as plain data. Parsing, help and completion need nothing else. */
export interface CommandSpec<O extends Options = Options> {
  name: string;
  description: string;
  operands?: {
    usage: string;
    min: number;
    max: number;
    /** What they name, for shell completion. */
    of?: 'objects' | 'clusters' | 'placements';
  };
  options: O;
  /** The arguments after `kubectl fed`, and what they do. */
  examples: [args: string, description: string][];
}

type Run<O extends Options> = (flags: Flags<O>, operands: string[]) => Promise<Outcome>;

export interface Command extends CommandSpec {
  run: Run<Options>;
}

/** Pairs a command with its code, which `load` imports only when the command runs. */
export function implement<O extends Options>(
  spec: CommandSpec<O>,
  load: (flags: Flags<O>) => Promise<NoInfer<Run<O>>>,
): Command {
  const run: Run<O> = async (flags, operands) => (await load(flags))(flags, operands);
  return { ...spec, run: run as Run<Options> };
}

export function flagName(key: string): string {
  return key.replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}
