import type { CommandSpec, Flags } from '../../cli/command.ts';

const options = {
  hold: {
    type: 'boolean',
    description: 'With ca: hand out the new root, but use it only after rotate retire',
  },
  wait: { type: 'boolean', description: 'With status: wait until every cluster has caught up' },
  timeout: { type: 'string', default: '2m', description: 'How long to wait; 0 for no limit' },
  output: { type: 'string', short: 'o', choices: ['json', 'yaml'], description: 'The output format' },
} as const;

export type RotateFlags = Flags<typeof options>;

export const rotateActions = ['ca', 'keys', 'retire', 'status'] as const;

export const rotateCommand = {
  name: 'rotate',
  group: 'setup',
  description: "Replace the hub's CA or the agents' keys, with no outage",
  operands: {
    usage: 'ca | keys [CLUSTER...] | retire | status [CLUSTER...]',
    min: 1,
    max: Infinity,
    first: rotateActions,
    of: 'clusters',
  },
  options,
  examples: [
    ['rotate ca', 'Replace the CA, and retire the old root once every cluster has the new one'],
    ['rotate retire', 'Retire it now, and wait for no cluster'],
    ["rotate keys 'eu-*'", "Replace these clusters' keys"],
    ['rotate status', 'Which clusters have not caught up, and why'],
  ],
} satisfies CommandSpec;
