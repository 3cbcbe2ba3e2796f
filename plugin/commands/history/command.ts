import { type CommandSpec, type Flags, selectionOptions } from '../../cli/command.ts';

const { contexts: _, ...hubSelectionOptions } = selectionOptions;

const options = {
  since: { type: 'string', default: '24h', description: 'How far back to look, such as 30m' },
  output: { type: 'string', short: 'o', choices: ['json', 'yaml'], description: 'The output format' },
  ...hubSelectionOptions,
} as const;

export type HistoryFlags = Flags<typeof options>;

export const historyCommand = {
  name: 'history',
  group: 'health',
  description: "Draw each cluster's recent health, with the causes of changes",
  operands: { usage: '[CLUSTER...]', min: 0, max: Infinity, of: 'clusters' },
  options,
  examples: [
    ['history', 'Which clusters were down in the last day, and whether together'],
    ['history eu-1 --since 30m', 'What has just happened to one cluster'],
    ['history --cluster-selector env=prod -o json', 'The changes, for a script'],
  ],
} satisfies CommandSpec;
