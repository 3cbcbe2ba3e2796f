import { FedError } from '../../shared/base/errors.ts';
import { mergeValues, optionsOf, splitArguments, type TypedFlag } from './arguments.ts';
import { type Command, flagName, type Flags, type Options } from './command.ts';
import { nearest } from './nearest.ts';

type CommandLine = { help: string } | { command: Command; flags: Flags<Options>; operands: string[] };

export async function parseCommandLine(args: string[], commands: Command[]): Promise<CommandLine> {
  const isHelpWord = args[0] === 'help';
  const split = splitArguments(isHelpWord ? args.slice(1) : args, commands);
  const { command, words } = split;
  const refuse = (why: string): never => {
    throw new FedError('Usage', `${why}; see: kubectl fed${command ? ` ${command.name}` : ''} --help`);
  };
  const help = async (): Promise<CommandLine> => ({
    help: (await import('./help.ts')).renderHelp(command, commands),
  });

  if (!command) {
    const names = commands.map(({ name }) => name);
    const [word] = words;
    if (word !== undefined) {
      const meant = nearest(word, names);
      const guess = meant ? ` (did you mean ${meant}?)` : '';
      refuse(`unknown command "${word}"${guess}; the commands are ${names.join(', ')}`);
    }
    for (const flag of split.flags) readValue(flag, command, refuse);
    return help();
  }

  if (isHelpWord || split.flags.some(({ name }) => name === 'help')) return help();
  const given = split.flags.map((flag) => ({ name: flag.name, value: readValue(flag, command, refuse) }));
  const operands = words.slice(1);
  const { usage = '', min = 0, max = 0 } = command.operands ?? {};
  if (operands.length < min) refuse(`${command.name} needs ${usage}`);
  if (operands.length > max) refuse(`unexpected argument "${operands[max]}"`);
  const flags = Object.entries(optionsOf(command)).map(([key, option]) => {
    const values = given.filter(({ name }) => name === flagName(key)).map(({ value }) => value);
    return [key, values.length > 0 ? mergeValues(option, values) : option.default];
  });
  return { command, flags: Object.fromEntries(flags) as Flags<Options>, operands };
}

function readValue(
  { name, typed, option, value }: TypedFlag,
  command: Command | undefined,
  refuse: (why: string) => never,
): string | boolean {
  if (!option) refuse(explainUnknownFlag(typed, command));
  if (option.type === 'boolean') {
    if (value === undefined || /^(1|t|true)$/i.test(value)) return true;
    if (/^(0|f|false)$/i.test(value)) return false;
    refuse(`--${name} is true or false, not "${value}"`);
  }
  if (value === undefined) refuse(`--${name} needs a value`);
  if (option.choices?.includes(value) === false) {
    refuse(`--${name} is one of ${option.choices.join(', ')}, not "${value}"`);
  }
  return value;
}

/** Flags of kubectl that this plugin does not have, each with what to do instead. */
type Lacking = [spellings: string[], instead: string][];

const leaveOut = 'leave it out';

const lackingInGet: Lacking = [
  [['-f', '--filename', '-k', '--kustomize', '-R', '--recursive'], 'name the objects as TYPE/NAME'],
  [['--chunk-size'], `lists are always read in pages, so ${leaveOut}`],
  [['--server-print'], 'choose your own columns with -o custom-columns=SPEC'],
  [['--raw'], 'ask one cluster with: kubectl --context NAME get --raw PATH'],
];

const lackingInLogs: Lacking = [
  [['--ignore-errors'], `one log that fails never stops the others, so ${leaveOut}`],
  [['--pod-running-timeout'], 'wait for the pod first with: kubectl fed wait, or use -f with -l'],
];

const lackingEverywhere: Lacking = [
  [['--username', '--password'], 'put the login in the kubeconfig, or use --token'],
  [['-v', '--v', '--vmodule', '--log-flush-frequency', '--profile', '--profile-output'], leaveOut],
  [['--disable-compression', '--kuberc', '--match-server-version', '--warnings-as-errors'], leaveOut],
];

function explainUnknownFlag(typed: string, command: Command | undefined): string {
  const lacking = [
    ...(command?.operands?.of === 'objects' ? lackingInGet : []),
    ...(command?.name === 'logs' ? lackingInLogs : []),
    ...lackingEverywhere,
  ];
  const [, instead] = lacking.find(([spellings]) => spellings.includes(typed)) ?? [];
  if (instead) return `kubectl fed does not have kubectl's ${typed}; ${instead}`;
  const meant =
    typed.startsWith('--') && nearest(typed.slice(2), Object.keys(optionsOf(command)).map(flagName));
  return `unknown flag ${typed}${meant ? ` (did you mean --${meant}?)` : ''}`;
}
