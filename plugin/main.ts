#!/usr/bin/env node
import { FedError, hasCode, networkCodes } from '../shared/base/errors.ts';
import type { Command, Flags, Options } from './cli/command.ts';
import { parseCommandLine } from './cli/parse.ts';
import { type Outcome, print, report } from './cli/results.ts';
import { commands } from './commands/index.ts';
import { conclude, concludeError } from './output/conclusion.ts';

// Ctrl-C ends the process at once, as it ends kubectl. A command with something to undo listens for SIGINT
// itself, and then fails with `Cancelled`.

// `print` learns of a failed write from its callback, and a failure of stderr cannot be reported anywhere.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

const { lines, code } = await main(process.argv.slice(2)).then(conclude).catch(concludeError);
for (const line of lines) report(line);
// `process.exit` would cut off output that a pipe has not yet taken.
process.exitCode = code;

async function main(args: string[]): Promise<Outcome> {
  const line = await parseCommandLine(args, commands);
  if ('command' in line) return runCommand(line.command, line.flags, line.operands);
  await print(`${line.help}\n`);
  return { coverage: 'none' };
}

/** If a command fails in a way that suggests `--cluster` was typed for `--clusters`, the error says so. */
async function runCommand(command: Command, flags: Flags<Options>, operands: string[]): Promise<Outcome> {
  try {
    return await command.run(flags, operands);
  } catch (error) {
    const { cluster } = flags;
    if (!cluster || !('clusters' in command.options)) throw error;
    const hint = `to choose among the fleet's clusters, use --clusters ${cluster}`;
    if (hasCode(error, 'BadConfig') && (await lacksEntry(flags.kubeconfig, cluster))) {
      throw new FedError('Usage', `--cluster: the kubeconfig has no cluster entry "${cluster}"; ${hint}`);
    }
    // A member that is taken for the control plane has no hub, refuses the login, or is behind a firewall.
    if (!hasCode(error, 'HubNotInstalled', 'Unauthorized', 'Forbidden', 'Timeout', ...networkCodes))
      throw error;
    // The usual next step, to install a hub, would put one into a member.
    const failure = error.code === 'HubNotInstalled' ? 'it has no hub' : error.message;
    throw new FedError(
      error.code,
      `--cluster makes "${cluster}" the control plane (${hint}), and ${failure}`,
    );
  }
}

async function lacksEntry(path: string | undefined, cluster: string): Promise<boolean> {
  const { loadKubeconfig } = await import('../shared/kube/kubeconfig/load.ts');
  const kubeconfig = await loadKubeconfig(path);
  return kubeconfig.found.length > 0 && !kubeconfig.entry('cluster', cluster);
}
