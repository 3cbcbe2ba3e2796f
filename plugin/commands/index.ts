import type { Command } from '../cli/command.ts';
import { clustersCommand } from './clusters/command.ts';
import { diagnoseCommand } from './diagnose/command.ts';
import { getCommand } from './get/command.ts';
import { historyCommand } from './history/command.ts';
import { hubsCommand } from './hubs/command.ts';
import { kubeconfigCommand } from './kubeconfig/command.ts';
import { logsCommand } from './logs/command.ts';
import { placementCommands } from './placement/command.ts';
import { setupCommands } from './setup/command.ts';
import { versionCommand } from './version/command.ts';
import { watchCommand } from './watch/command.ts';

/** Every command, in the order in which help lists them. Parsing, help and completion all work from this list. */
export const commands: Command[] = [
  getCommand(watchCommand),
  watchCommand,
  logsCommand,
  clustersCommand,
  diagnoseCommand,
  historyCommand,
  hubsCommand,
  kubeconfigCommand,
  ...placementCommands,
  ...setupCommands,
  versionCommand,
];
