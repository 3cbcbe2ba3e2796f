import {
  type CommandSpec,
  type Flags,
  rowOptions,
  scanOptions,
  selectionOptions,
} from '../../cli/command.ts';

const options = {
  since: {
    type: 'string',
    default: '1h',
    description: 'How far back to look: a duration such as 15m, or a time such as 2027-01-02T10:00:00Z',
  },
  allNamespaces: scanOptions.allNamespaces,
  selector: {
    ...rowOptions.selector,
    description: 'Only objects that had these labels before or after the change',
  },
  showStatus: { type: 'boolean', description: "Also show changes of nothing but an object's status" },
  output: {
    type: 'string',
    short: 'o',
    choices: ['json'],
    description: 'json has full paths, and the coverage',
  },
  noHeaders: scanOptions.noHeaders,
  ...selectionOptions,
  contexts: {
    ...selectionOptions.contexts,
    description: 'Not available here, since only a hub keeps history',
  },
  timeout: rowOptions.timeout,
} as const;

export type ChangesFlags = Flags<typeof options>;

export const changesCommand = {
  name: 'changes',
  group: 'incident',
  description: 'Show what changed in every cluster, in one timeline',
  operands: { usage: '[TYPE[,TYPE...][/NAME]]', min: 0, max: 2, of: 'objects' },
  options,
  examples: [
    ['changes', 'What was created, modified or deleted anywhere in the last hour, and by what'],
    ['changes deploy/web -n shop --since 6h', 'One object, wherever it is'],
    ['changes pods -l app=web --show-status', 'With restarts and readiness'],
  ],
} satisfies CommandSpec;
