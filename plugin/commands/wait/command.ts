import {
  clusterColumnOptions,
  type CommandSpec,
  type Flags,
  rowOptions,
  selectionOptions,
  targetOperands,
} from '../../cli/command.ts';

const options = {
  for: {
    type: 'list',
    verbatim: true,
    suggestions: ['ready', 'rollout', 'create', 'delete', 'condition=', 'jsonpath='],
    description:
      'ready (the default), rollout, create, delete, condition=NAME[=VALUE] or jsonpath={PATH}[=VALUE]; repeat it for more',
  },
  image: {
    type: 'list',
    verbatim: true,
    description: 'Also wait until the pods run this IMAGE or CONTAINER=IMAGE; repeat it for more',
  },
  minClusters: { type: 'string', description: 'Succeed when this many clusters satisfy it (default: all)' },
  timeout: { type: 'string', default: '5m', description: 'How long to wait; 0 checks once' },
  all: { type: 'boolean', description: 'Wait for every object of the type' },
  allNamespaces: rowOptions.allNamespaces,
  selector: rowOptions.selector,
  fieldSelector: rowOptions.fieldSelector,
  output: { type: 'string', short: 'o', choices: ['json'], description: 'Print the result as JSON' },
  ...clusterColumnOptions,
  ...selectionOptions,
} as const;

export type WaitFlags = Flags<typeof options>;

export const waitCommand = {
  name: 'wait',
  group: 'incident',
  description: 'Wait until objects satisfy a condition in every cluster at the same time',
  operands: { ...targetOperands, usage: 'TYPE/NAME... or TYPE -l SELECTOR or cluster/NAME...' },
  options,
  examples: [
    ['wait deploy/web -n shop --for=rollout --image registry.example/app:2', 'A release, in every cluster'],
    ['wait pods -n shop -l app=web --for=condition=Ready --min-clusters 2', 'Two clusters are enough'],
    ['wait job/migrate -n shop --timeout 30m', 'A Job completes; exits 4 at once if it fails'],
    ['wait cluster/eu-1', 'A cluster has joined and is Ready'],
  ],
} satisfies CommandSpec;
