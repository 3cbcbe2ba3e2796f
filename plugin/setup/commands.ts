import type { Command } from '../cli/command.ts';

export const setupCommands: Command[] = [];
