#!/usr/bin/env node
import { FedError } from '../shared/fed-error.ts';
import { commands } from './cli/commands.ts';
import { type ExitCode, exitCode } from './cli/exit-code.ts';
import { parseCommandLine } from './cli/parse-command-line.ts';
import { runCommand } from './cli/run-command.ts';
import { print, report } from './cli/terminal.ts';

// Ctrl-C ends the process at once, as it ends kubectl. A command with something to undo listens for SIGINT
// itself, and then fails with `Cancelled`.

async function main(args: string[]): Promise<ExitCode> {
  const line = await parseCommandLine(args, commands);
  if ('command' in line) return runCommand(line.command, line.flags, line.operands);
  await print(`${line.help}\n`);
  return exitCode.ok;
}

function fail(error: unknown): ExitCode {
  const { code, message } = FedError.from(error);
  if (code === 'Cancelled') return exitCode.interrupted;
  report(`error: ${message}${code === 'Internal' ? '; this is a bug in kubectl-fed, please report it' : ''}`);
  return code === 'Usage' ? exitCode.usage : exitCode.failed;
}

// `print` learns of a failed write from its callback, and a failure of stderr cannot be reported anywhere.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

// Not `process.exit`, which would cut output that a pipe has yet to take.
process.exitCode = await main(process.argv.slice(2)).catch(fail);
