import {
  clusterColumnOptions,
  type CommandSpec,
  type Flags,
  rowOptions,
  selectionOptions,
} from '../../cli/command.ts';

const options = {
  allNamespaces: rowOptions.allNamespaces,
  selector: rowOptions.selector,
  fieldSelector: {
    type: 'string',
    description: 'Only pods with these fields, such as metadata.namespace!=kube-system',
  },
  sortBy: {
    type: 'string',
    choices: ['cpu', 'memory'],
    default: 'cpu',
    description: 'What puts a row first',
  },
  containers: { type: 'boolean', description: 'A row for each container of a pod' },
  showCapacity: {
    type: 'boolean',
    description: "Percentages of a node's capacity, and not of what is allocatable",
  },
  sum: { type: 'boolean', description: 'End with the total' },
  output: { type: 'string', short: 'o', choices: ['json'], description: 'Print exact usage as JSON' },
  noHeaders: rowOptions.noHeaders,
  ...clusterColumnOptions,
  ...selectionOptions,
  timeout: rowOptions.timeout,
} as const;

export type TopFlags = Flags<typeof options>;

export const topCommand = {
  name: 'top',
  group: 'incident',
  description: 'Show the pods or nodes that use the most CPU or memory',
  operands: { usage: 'pods|nodes [NAME...]', min: 1, max: Infinity, first: ['pods', 'nodes'], of: 'objects' },
  options,
  examples: [
    ['top pods -A', 'The busiest pods of the fleet, first'],
    ['top pods -n shop -l app=web --containers --sum', 'One application, with its total'],
    ['top nodes --sort-by memory', 'Nodes, with the share that is in use'],
  ],
} satisfies CommandSpec;
