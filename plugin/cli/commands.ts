import { setupCommands } from '../setup/commands.ts';
import type { Command } from './command.ts';

export const commands: Command[] = [...setupCommands];
