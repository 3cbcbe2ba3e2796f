import {
  clusterColumnOptions,
  type CommandSpec,
  type Flags,
  pastOptions,
  rowOptions,
  selectionOptions,
} from '../../cli/command.ts';

const options = {
  output: {
    type: 'string',
    short: 'o',
    choices: ['json'],
    description: 'Print the groups and the fields as JSON',
  },
  ...clusterColumnOptions,
  maxStale: { type: 'string', default: '24h', description: 'How old a last-known copy may be; 0 for none' },
  ...pastOptions,
  since: {
    ...pastOptions.at,
    description: "Compare each cluster's object with its own past, at a time such as 1h (ago)",
  },
  ...selectionOptions,
  timeout: rowOptions.timeout,
} as const;

export type DiffFlags = Flags<typeof options>;

export const diffCommand = {
  name: 'diff',
  group: 'incident',
  description: 'Show how one object differs between clusters, or from its past',
  operands: { usage: 'TYPE/NAME or TYPE NAME', min: 1, max: Infinity, of: 'objects' },
  options,
  examples: [
    ['diff deploy/web -n shop', 'Which clusters run something else'],
    ['diff configmap/settings --clusters eu-1,us-1', 'Two clusters, line by line'],
    ['diff deploy/web -n shop --since 1h', 'What is different from an hour ago'],
    ['diff svc/web --cluster-selector env=prod -o json', 'A check for drift: exit 4 if they differ'],
  ],
} satisfies CommandSpec;
