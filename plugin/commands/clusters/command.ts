import { type CommandSpec, type Flags, selectionOptions } from '../../cli/command.ts';

const options = {
  output: { type: 'string', short: 'o', choices: ['wide', 'json', 'yaml'], description: 'The output format' },
  watch: { type: 'boolean', short: 'w', description: 'Then print a row whenever a state changes' },
  ...selectionOptions,
} as const;

export type ClustersFlags = Flags<typeof options>;

export const clustersCommand = {
  name: 'clusters',
  description: "Show each cluster's health, problems first",
  options,
  examples: [
    ['clusters', 'Which clusters are in trouble, and since when'],
    ['clusters -w', 'Follow the states during an incident'],
    ['clusters -o wide', "With labels, agents and the hub's explanation"],
    ['clusters --cluster-selector env=prod -o json', 'Some clusters, for a script'],
    ["clusters --contexts 'prod-*'", 'Which kubeconfig contexts answer, with no hub'],
  ],
} satisfies CommandSpec;
