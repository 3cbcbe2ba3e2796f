import { defineCommand, type Flags } from '../cli/command.ts';
import { selectionOptions } from '../cli/selection-options.ts';

const options = {
  allNamespaces: { type: 'boolean', short: 'A', description: 'Read every namespace' },
  selector: { type: 'string', short: 'l', description: 'Only objects with these labels, such as app=web' },
  fieldSelector: {
    type: 'string',
    description: 'Only objects with these fields, such as status.phase=Failed',
  },
  output: { type: 'string', short: 'o', choices: ['wide', 'json', 'yaml'], description: 'The output format' },
  ...selectionOptions,
  maxStale: {
    type: 'string',
    description: 'How old last-known rows may be: 24h unless set, 0 for live rows only',
  },
  cached: { type: 'boolean', description: "Answer from the hub's memory, without asking the clusters" },
  timeout: { type: 'string', default: '10s', description: 'How long one cluster may make no progress' },
} as const;

export type GetFlags = Flags<typeof options>;

export const getCommand = defineCommand({
  name: 'get',
  description: 'List objects in every cluster, and say which clusters are missing',
  operands: { usage: 'TYPE[,TYPE...] [NAME...] or TYPE/NAME...', min: 1, max: Infinity },
  options,
  examples: [
    ['get pods -A', 'Every pod of the fleet'],
    ['get deploy web -n shop -o wide', 'One Deployment, wherever it is'],
    ["get pods,svc -l app=web --clusters 'eu-*'", 'Two kinds, in some clusters'],
    ['get nodes --cluster-selector env=prod', 'Clusters chosen by their labels'],
    ['get pods -A -o json', 'One List, with its coverage'],
  ],
  run: async (flags, operands) => (await import('./run-get.ts')).runGet(flags, operands),
});
