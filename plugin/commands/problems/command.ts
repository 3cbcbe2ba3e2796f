import { type CommandSpec, type Flags, scanOptions } from '../../cli/command.ts';

const options = {
  olderThan: { type: 'string', default: '1m', description: 'Leave out what has not lasted this long' },
  ...scanOptions,
  output: {
    type: 'string',
    short: 'o',
    choices: ['wide', 'json'],
    description: 'wide adds an object to look at, and json has the coverage',
  },
} as const;

export type ProblemsFlags = Flags<typeof options>;

export const problemsCommand = {
  name: 'problems',
  group: 'incident',
  description: 'Show what is broken anywhere, by workload and cause',
  options,
  examples: [
    ['problems', 'Clusters, nodes, pods, rollouts, Jobs and claims, worst first'],
    ['problems -n shop -o wide', 'One namespace, with an object to describe for each problem'],
    ['problems --cluster-selector env=prod --older-than 5m', 'A gate: exit 4 with problems, 3 if unproven'],
  ],
} satisfies CommandSpec;
