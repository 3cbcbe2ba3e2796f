import { type Command, flagName, type Option } from './command.ts';
import { optionsOf, splitArguments } from './split-arguments.ts';

/** The candidates for the last argument, which may be empty. A tab separates a candidate from its description. */
export function completeArguments(args: string[], commands: Command[]): string[] {
  const typed = args.at(-1) ?? '';
  const { command, words, flags } = splitArguments(args.slice(0, -1), commands);
  const last = flags.at(-1);
  if (last?.option && last.option.type !== 'boolean' && last.value === undefined) {
    return choices(last.option, typed);
  }
  // The shell keeps `--flag=` on the line, and wants only the value.
  if (typed.startsWith('-') && typed.includes('=')) {
    const attached = splitArguments(args, commands).flags.at(-1);
    return choices(attached?.option, attached?.value ?? '');
  }
  const candidates = typed.startsWith('-')
    ? Object.entries(optionsOf(command)).map(([key, option]) => `--${flagName(key)}\t${option.description}`)
    : (words.length > 0 ? [] : commands).map(({ name, description }) => `${name}\t${description}`);
  return candidates.filter((candidate) => candidate.startsWith(typed));
}

function choices(option: Option | undefined, typed: string): string[] {
  return option?.choices?.filter((choice) => choice.startsWith(typed)) ?? [];
}
