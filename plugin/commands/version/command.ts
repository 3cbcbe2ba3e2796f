import type { CommandSpec, Flags } from '../../cli/command.ts';

const options = { client: { type: 'boolean', description: 'Do not ask the hub' } } as const;

export type VersionFlags = Flags<typeof options>;

export const versionCommand = {
  name: 'version',
  group: 'other',
  description: 'Show the versions of this plugin and of the hub',
  options,
  examples: [
    ['version', 'Both versions'],
    ['version --client', "Only the plugin's, with no connection"],
  ],
} satisfies CommandSpec;
