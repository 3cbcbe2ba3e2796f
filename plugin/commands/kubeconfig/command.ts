import type { CommandSpec } from '../../cli/command.ts';

export const kubeconfigCommand = {
  name: 'kubeconfig',
  group: 'read',
  description: 'Print a kubeconfig for kubectl and k9s, with your own login',
  operands: { usage: '[CLUSTER...]', min: 0, max: Infinity, of: 'clusters' },
  options: {},
  examples: [
    ['kubeconfig > fleet.yaml', 'A context for each cluster, and the fleet contexts for all at once'],
    ["kubeconfig 'eu-*' us-1 -n shop", 'Contexts for these clusters only, with a default namespace'],
  ],
} satisfies CommandSpec;
