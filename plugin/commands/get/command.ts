import {
  type CommandSpec,
  type Flags,
  pastOptions,
  rowOptions,
  targetOperands,
  watchOptions,
} from '../../cli/command.ts';

const options = {
  ...rowOptions,
  sortBy: { type: 'string', description: 'Sort across the fleet by a JSONPath, such as .metadata.name' },
  subresource: {
    type: 'string',
    choices: ['status', 'scale', 'resize'],
    description: 'Read this subresource of the named objects',
  },
  ignoreNotFound: { type: 'boolean', description: 'A named object that is absent is no error' },
  where: {
    type: 'list',
    verbatim: true,
    description: "Only rows whose column meets this, such as 'STATUS!=Running' (=, !=, ~, <, >); repeatable",
  },
  groupBy: { type: 'string', description: 'Count the values of a JSONPath, and show the clusters of each' },
  expect: {
    type: 'string',
    choices: ['none', 'some'],
    description: 'Exit 4 if this is false of the objects, and 3 if it is unproven',
  },
  minClusters: {
    type: 'string',
    description:
      'Likewise: at least this many clusters have each object, or with --expect none, confirm that',
  },
  maxStale: {
    type: 'string',
    description: 'How old last-known rows may be: 24h unless set, 0 for live rows only',
  },
  cached: { type: 'boolean', description: "Answer from the hub's memory, without asking the clusters" },
  ...pastOptions,
  watch: { type: 'boolean', short: 'w', description: 'After the rows, follow their changes, as watch does' },
  ...watchOptions,
} as const;

export type GetFlags = Flags<typeof options>;

export const getCommand = {
  name: 'get',
  group: 'read',
  description: 'List objects in every cluster, and name the missing clusters',
  operands: targetOperands,
  options,
  examples: [
    ['get pods -A', 'Every pod of the fleet'],
    ['get deploy web -n shop -o wide', 'One Deployment, wherever it is'],
    ["get pods,svc -l app=web --clusters 'eu-*'", 'Two kinds, in some clusters'],
    ['get nodes --cluster-selector env=prod', 'Clusters chosen by their labels'],
    ["get pods -A --where 'STATUS!=Running'", 'Filter on a printed column'],
    [
      "get deploy web -n shop --group-by '.spec.template.spec.containers[*].image'",
      'See which clusters differ',
    ],
    ['get pods -A --group-by .status.phase --cluster-label-columns region', 'Count for each region'],
    ["get pods -A --where 'RESTARTS>5' --expect none", 'A gate for CI'],
    ['get pods -n shop --at 15m', 'As they were 15 minutes ago'],
    ['get pods -A -o json', 'One List, with its coverage'],
  ],
} satisfies CommandSpec;
