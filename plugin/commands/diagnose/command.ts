import { type CommandSpec, type Flags, selectionOptions } from '../../cli/command.ts';

const options = {
  output: { type: 'string', short: 'o', choices: ['json'], description: 'The output format' },
  ...selectionOptions,
} as const;

export type DiagnoseFlags = Flags<typeof options>;

export const diagnoseCommand = {
  name: 'diagnose',
  group: 'health',
  description: 'Find the broken hop to a cluster, and say how to fix it',
  operands: { usage: '[CLUSTER...]', min: 0, max: Infinity, of: 'clusters' },
  options,
  examples: [
    ['diagnose eu-1', 'Every check of one cluster, even while its tunnel is down'],
    ['diagnose', "The whole fleet's faults, grouped by cause"],
    ['diagnose eu-1 -o json', 'For a script; exits 4 if a check fails'],
    ["diagnose --contexts 'prod-*'", 'Kubeconfig contexts, hop by hop, with no hub'],
  ],
} satisfies CommandSpec;
