import {
  type CommandSpec,
  type Flags,
  pastOptions,
  rowOptions,
  selectionOptions,
  targetOperands,
} from '../../cli/command.ts';

const options = {
  allNamespaces: rowOptions.allNamespaces,
  selector: rowOptions.selector,
  showEvents: { type: 'boolean', description: "Show each object's events (default: true)" },
  output: { type: 'string', short: 'o', choices: ['json'], description: 'Print JSON, with the coverage' },
  maxStale: {
    type: 'string',
    description: 'How old last-known data may be: 24h unless set, 0 for live data only',
  },
  ...pastOptions,
  ...selectionOptions,
  timeout: rowOptions.timeout,
} as const;

export type DescribeFlags = Flags<typeof options>;

export const describeCommand = {
  name: 'describe',
  group: 'incident',
  description: 'Describe objects as kubectl does, also in a cluster that is down',
  operands: targetOperands,
  options,
  examples: [
    ['describe deploy web -n shop', 'One Deployment, wherever it is'],
    ['describe pod web@eu-1 -n shop', 'In one cluster, the pod web, or those whose names start so'],
    ['describe pod web-0 -n shop --at 15m', 'As it was 15 minutes ago, with the events of that time'],
    ['describe pods -l app=web -A --show-events=false', 'By label, without their events'],
  ],
} satisfies CommandSpec;
