#!/usr/bin/env node
import { commands } from './cli/commands.ts';
import { conclude, concludeError, type Outcome } from './cli/outcome.ts';
import { parseCommandLine } from './cli/parse-command-line.ts';
import { runCommand } from './cli/run-command.ts';
import { print, report } from './cli/terminal.ts';

// Ctrl-C ends the process at once, as it ends kubectl. A command with something to undo listens for SIGINT
// itself, and then fails with `Cancelled`.

async function main(args: string[]): Promise<Outcome> {
  const line = await parseCommandLine(args, commands);
  if ('command' in line) return runCommand(line.command, line.flags, line.operands);
  await print(`${line.help}\n`);
  return { coverage: 'none' };
}

// `print` learns of a failed write from its callback, and a failure of stderr cannot be reported anywhere.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

const { lines, code } = await main(process.argv.slice(2)).then(conclude).catch(concludeError);
for (const line of lines) report(line);
// Not `process.exit`, which would cut output that a pipe has yet to take.
process.exitCode = code;
