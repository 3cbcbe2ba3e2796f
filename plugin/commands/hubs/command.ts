import type { CommandSpec, Flags } from '../../cli/command.ts';

const options = {
  output: { type: 'string', short: 'o', choices: ['json', 'yaml'], description: 'The output format' },
} as const;

export type HubsFlags = Flags<typeof options>;

export const hubsCommand = {
  name: 'hubs',
  group: 'health',
  description: "Show the hub's replicas, and the share and the store of each",
  options,
  examples: [
    ['hubs', 'Does every replica answer, and does every cluster have an owner'],
    ['hubs -o json', 'The same, for a script'],
  ],
} satisfies CommandSpec;
