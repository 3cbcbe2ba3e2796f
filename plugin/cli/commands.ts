import { clustersCommand } from '../clusters/command.ts';
import { getCommand } from '../get/command.ts';
import { kubeconfigCommand } from '../kubeconfig/command.ts';
import { setupCommands } from '../setup/commands.ts';
import { versionCommand } from '../version/command.ts';
import type { Command } from './command.ts';

export const commands: Command[] = [
  getCommand,
  clustersCommand,
  kubeconfigCommand,
  ...setupCommands,
  versionCommand,
];
