import yargs, { type Argv } from 'yargs';
import { optionsOf } from './arguments.ts';
import { type Command, connectionOptions, flagName } from './command.ts';

const program = 'kubectl fed';

export async function renderHelp(command: Command | undefined, commands: Command[]): Promise<string> {
  const layout = yargs()
    .scriptName(program)
    .locale('en')
    .help(false)
    .version(false)
    .wrap(Math.min(process.stdout.columns || 110, 110));
  if (command) {
    return `${await describeCommand(layout, command).getHelp()}\n\n${describeExamples(command.examples)}`;
  }
  layout.usage('Read a fleet of Kubernetes clusters, and always learn which clusters are missing.');
  layout.usage('\nUsage: $0 COMMAND [flags]');
  for (const { name, description } of commands) layout.command(name, description);
  return [
    await layout.getHelp(),
    describeExamples(commands.flatMap((each) => each.examples.slice(0, 1))),
    `For the flags of a command, and more examples: ${program} COMMAND --help`,
  ].join('\n\n');
}

/** yargs would wrap a long example, and pasting it would then run only the first part of the command. */
function describeExamples(examples: Command['examples']): string {
  return `Examples:\n${examples.map(([args, text]) => `  # ${text}\n  ${program} ${args}`).join('\n\n')}`;
}

function describeCommand(layout: Argv, command: Command): Argv {
  const { name, description, operands, options } = command;
  layout.usage(`${description}\n\nUsage: $0 ${name} ${operands ? `${operands.usage} ` : ''}[flags]`);
  for (const [key, option] of Object.entries(optionsOf(command))) {
    layout.option(flagName(key), {
      type: option.type === 'boolean' ? 'boolean' : 'string',
      alias: option.short,
      description: option.description,
      choices: option.choices,
      ...(option.default !== undefined && { default: option.default }),
      group: key in connectionOptions && !(key in options) ? 'Connection flags:' : 'Flags:',
    });
  }
  return layout;
}
