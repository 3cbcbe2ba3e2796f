import yargs, { type Argv } from 'yargs';
import { FedError } from '../../shared/fed-error.ts';
import { type Command, flagName, type Flags, type Options } from './command.ts';
import { connectionOptions } from './connection-options.ts';
import { explainUnknownFlag } from './explain-unknown-flag.ts';
import { mergeValues } from './merge-values.ts';
import { nearest } from './nearest.ts';
import { optionsOf, splitArguments, type TypedFlag } from './split-arguments.ts';

export type CommandLine = { help: string } | { command: Command; flags: Flags<Options>; operands: string[] };

const program = 'kubectl fed';

/** Whatever is wrong with the arguments is a `Usage` error that names the help to read. */
export async function parseCommandLine(args: string[], commands: Command[]): Promise<CommandLine> {
  const isHelpWord = args[0] === 'help';
  const split = splitArguments(isHelpWord ? args.slice(1) : args, commands);
  const { command, words } = split;
  const refuse = (why: string): never => {
    throw new FedError('Usage', `${why}; see: ${program}${command ? ` ${command.name}` : ''} --help`);
  };
  const parser = yargs()
    .scriptName(program)
    .locale('en')
    .help(false)
    .version(false)
    .wrap(Math.min(process.stdout.columns || 110, 110))
    .parserConfiguration({ 'boolean-negation': false, 'dot-notation': false, 'parse-numbers': false })
    .fail((message) => refuse(message.replaceAll(/\s+/g, ' ')));

  if (!command) {
    const names = commands.map(({ name }) => name);
    const [word] = words;
    if (word !== undefined) {
      const meant = nearest(word, names);
      const guess = meant ? ` (did you mean ${meant}?)` : '';
      refuse(`unknown command "${word}"${guess}; the commands are ${names.join(', ')}`);
    }
    for (const flag of split.flags) spell(flag, command, refuse);
    const help = await describeProgram(parser, commands).getHelp();
    const examples = describeExamples(commands.flatMap((each) => each.examples.slice(0, 1)));
    const more = `For the flags of a command, and more examples: ${program} COMMAND --help`;
    return { help: [help, examples, more].join('\n\n') };
  }

  describeCommand(parser, command);
  if (isHelpWord || split.flags.some(({ name }) => name === 'help')) {
    return { help: `${await parser.getHelp()}\n\n${describeExamples(command.examples)}` };
  }
  const parsed = await parser.strict().parseAsync(split.flags.map((flag) => spell(flag, command, refuse)));
  const operands = words.slice(1);
  const { usage = '', min = 0, max = 0 } = command.operands ?? {};
  if (operands.length < min) refuse(`${command.name} needs ${usage}`);
  if (operands.length > max) refuse(`unexpected argument "${operands[max]}"`);
  const flags = Object.keys(optionsOf(command)).map((key) => [key, parsed[flagName(key)]]);
  return { command, flags: Object.fromEntries(flags) as Flags<Options>, operands };
}

/** `--name=value` is the one spelling that yargs reads as kubectl does. */
function spell(
  { name, typed, option, value }: TypedFlag,
  command: Command | undefined,
  refuse: (why: string) => never,
): string {
  if (!option) refuse(explainUnknownFlag(typed, command));
  if (option.type === 'boolean') {
    if (value === undefined || /^(1|t|true)$/i.test(value)) return `--${name}=true`;
    if (/^(0|f|false)$/i.test(value)) return `--${name}=false`;
    refuse(`--${name} is true or false, not "${value}"`);
  }
  if (value === undefined) refuse(`--${name} needs a value`);
  if (option.choices?.includes(value) === false) {
    refuse(`--${name} is one of ${option.choices.join(', ')}, not "${value}"`);
  }
  return `--${name}=${value}`;
}

function describeProgram(parser: Argv, commands: Command[]): Argv {
  parser.usage('Read a fleet of Kubernetes clusters, and always learn which clusters are missing.');
  parser.usage('\nUsage: $0 COMMAND [flags]');
  for (const { name, description } of commands) parser.command(name, description);
  return parser;
}

/** Not by yargs, which wraps a long example into pieces that cannot be pasted, and of which the first may run. */
function describeExamples(examples: Command['examples']): string {
  return `Examples:\n${examples.map(([args, text]) => `  # ${text}\n  ${program} ${args}`).join('\n\n')}`;
}

function describeCommand(parser: Argv, command: Command): void {
  const { name, description, operands, options } = command;
  parser.usage(`${description}\n\nUsage: $0 ${name} ${operands ? `${operands.usage} ` : ''}[flags]`);
  for (const [key, option] of Object.entries(optionsOf(command))) {
    parser.option(flagName(key), {
      type: option.type === 'boolean' ? 'boolean' : 'string',
      alias: option.short,
      description: option.description,
      choices: option.choices,
      ...(option.default !== undefined && { default: option.default }),
      group: key in connectionOptions && !(key in options) ? 'Connection flags:' : 'Flags:',
      coerce: (given: unknown) => mergeValues(option, [given].flat()),
    });
  }
}
