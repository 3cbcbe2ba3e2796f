import type { CommandSpec } from '../../cli/command.ts';

export const versionCommand = {
  name: 'version',
  description: 'Show the versions of this plugin and of the hub',
  options: { client: { type: 'boolean', description: 'Do not ask the hub' } },
  examples: [
    ['version', 'Both versions'],
    ['version --client', "Only the plugin's, with no connection"],
  ],
} satisfies CommandSpec;
