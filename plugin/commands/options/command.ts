import type { CommandSpec } from '../../cli/command.ts';

export const optionsCommand = {
  name: 'options',
  group: 'other',
  description: 'List the connection flags, which every command takes',
  options: {},
  examples: [['options', 'How to choose the control plane, the login and the namespace']],
} satisfies CommandSpec;
