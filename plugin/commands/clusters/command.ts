import { type CommandSpec, type Flags, selectionOptions } from '../../cli/command.ts';

const options = {
  output: {
    type: 'string',
    short: 'o',
    choices: ['wide', 'name', 'json', 'yaml'],
    description: 'The output format',
  },
  unhealthy: { type: 'boolean', description: 'Only clusters that are not Ready' },
  where: {
    type: 'list',
    verbatim: true,
    description: "Only clusters whose column meets this, such as 'RTT>100ms'; repeatable",
  },
  labelColumns: { type: 'list', short: 'L', description: 'Add a column for each of these labels' },
  noHeaders: { type: 'boolean', description: 'Print the table without headers' },
  watch: { type: 'boolean', short: 'w', description: 'Then print a row whenever a state changes' },
  ...selectionOptions,
} as const;

export type ClustersFlags = Flags<typeof options>;

export const clustersCommand = {
  name: 'clusters',
  group: 'health',
  description: "Show each cluster's health, problems first",
  operands: { usage: '[CLUSTER...]', min: 0, max: Infinity, of: 'clusters' },
  options,
  examples: [
    ['clusters', 'Which clusters are in trouble, and since when'],
    ['clusters --unhealthy -L region', 'Only those, and where they are'],
    ["clusters --where 'STATE=Offline' -o name", 'Their names, for a loop'],
    ['clusters -w', 'Follow the states during an incident'],
    ['clusters eu-1 -o wide', "With labels, agents and the hub's explanation"],
    ['clusters --cluster-selector env=prod -o json', 'Some clusters, for a script'],
    ["clusters --contexts 'prod-*'", 'Which kubeconfig contexts answer, with no hub'],
  ],
} satisfies CommandSpec;
