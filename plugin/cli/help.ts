import { type Command, commandGroups, connectionOptions, flagName, type Options } from './command.ts';
import { hang, paint, screenOf, wrap } from './screen.ts';

const program = 'kubectl fed';

/** Help has this width in a pipe and in any wider terminal, so that it can be pasted. */
const maxWidth = 80;

/** The overview shows the first example of each of these. */
const featured = ['problems', 'get', 'clusters'];

/** A flag that is longer than this has its description on the next line. */
const maxFlagWidth = 28;

const widthOfHelp = (): number => Math.min(screenOf().width, maxWidth);

export function renderHelp(command: Command | undefined, commands: Command[]): string {
  return joinParts(command ? describeCommand(command) : describeProgram(commands));
}

export function renderOptions(): string {
  return joinParts([
    prose(
      'Every command takes these flags. They mean what they mean for kubectl, and apply to the control plane.',
    ),
    section('Flags', describeFlags(connectionOptions)),
  ]);
}

function describeProgram(commands: Command[]): string[][] {
  const column = Math.max(...commands.map(({ name }) => name.length)) + 5;
  const shown = featured.flatMap((name) => commands.filter((command) => command.name === name));
  return [
    prose('Read a fleet of Kubernetes clusters, and always learn which clusters are missing.'),
    section('Examples', describeExamples(shown.flatMap(({ examples }) => examples.slice(0, 1)))),
    ...Object.entries(commandGroups).map(([wanted, heading]) => {
      const members = commands.filter(({ group }) => group === wanted);
      return section(
        heading,
        members.flatMap(({ name, description }) =>
          hang(`  ${name}`.padEnd(column), description, widthOfHelp()),
        ),
      );
    }),
    section('Usage', [`  ${program} COMMAND [flags]`]),
    [...prose(`For a command's flags and more examples: ${program} COMMAND --help`), ...pointToOptions()],
  ];
}

function describeCommand({ name, description, operands, options, examples }: Command): string[][] {
  const usage = `${operands ? `${operands.usage} ` : ''}[flags]`;
  return [
    prose(`${description}.`),
    section('Examples', describeExamples(examples)),
    section('Flags', describeFlags(options)),
    section('Usage', hang(`  ${program} ${name} `, usage, widthOfHelp())),
    pointToOptions(),
  ];
}

function pointToOptions(): string[] {
  return prose(`For -n, --context and the other connection flags: ${program} options`);
}

function describeExamples(examples: Command['examples']): string[] {
  return examples.flatMap(([args, text], index) => [
    ...(index > 0 ? [''] : []),
    ...wrap(text, widthOfHelp() - 4).map((line) => `  # ${line}`),
    ...continueLines(`  ${program} ${args}`),
  ]);
}

/** Breaks a long command before a flag or a pipe that is not in quotes, with a backslash, so that it can be pasted. */
function continueLines(command: string): string[] {
  if (command.length <= widthOfHelp()) return [command];
  const lines: string[] = [];
  for (const [part] of command.matchAll(/ *(?:'[^']*'|"[^"]*"|\S| (?![-|]))+/g)) {
    const last = lines.pop() ?? '';
    const fits = last === '' || `${last}${part} \\`.length <= widthOfHelp();
    lines.push(...(fits ? [last + part] : [`${last} \\`, `     ${part}`]));
  }
  return lines;
}

function describeFlags(options: Options): string[] {
  const flags = Object.entries(options).map(([key, option]) => {
    const { short, type, description, choices, default: preset } = option;
    const value = type === 'boolean' ? '' : '=';
    return {
      flag: `  ${short ? `-${short},` : '   '} --${flagName(key)}${value}${preset ?? ''}  `,
      text: choices ? `${description} (one of: ${choices.join(', ')})` : description,
    };
  });
  const column = Math.min(Math.max(...flags.map(({ flag }) => flag.length)), maxFlagWidth);
  return flags.flatMap(({ flag, text }) =>
    flag.length > column
      ? [flag.trimEnd(), ...hang(' '.repeat(column), text, widthOfHelp())]
      : hang(flag.padEnd(column), text, widthOfHelp()),
  );
}

function prose(text: string): string[] {
  return wrap(text, widthOfHelp());
}

function section(heading: string, lines: string[]): string[] {
  return lines.length > 0 ? [paint(`${heading}:`, 'heading'), ...lines] : [];
}

function joinParts(parts: string[][]): string {
  return parts.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n');
}
