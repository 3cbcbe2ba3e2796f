import {
  clusterColumnOptions,
  type CommandSpec,
  type Flags,
  rowOptions,
  selectionOptions,
} from '../../cli/command.ts';

const options = {
  allNamespaces: rowOptions.allNamespaces,
  for: {
    type: 'string',
    namesObject: true,
    description: 'Only the events of this object, as TYPE/NAME or TYPE/NAME@CLUSTER',
  },
  types: { type: 'list', description: 'Only events of these types: Normal, Warning' },
  since: { type: 'string', description: 'Only events that were last seen within this time, such as 15m' },
  watch: { type: 'boolean', short: 'w', description: 'After the timeline, print events as they happen' },
  output: { type: 'string', short: 'o', choices: ['json', 'yaml'], description: 'Print the Event objects' },
  noHeaders: rowOptions.noHeaders,
  ...clusterColumnOptions,
  maxStale: {
    type: 'string',
    description: 'How old last-known events may be: 24h unless set, 0 for live events only',
  },
  ...selectionOptions,
  timeout: rowOptions.timeout,
} as const;

export type EventsFlags = Flags<typeof options>;

export const eventsCommand = {
  name: 'events',
  group: 'incident',
  description: 'Show the events of every cluster in one timeline',
  options,
  examples: [
    ['events -A --types Warning --since 15m', 'What has just gone wrong, anywhere'],
    ['events -n shop --for deploy/web', "One object's events, wherever it is"],
    ['events -n shop -w', 'The timeline, and then each new event'],
  ],
} satisfies CommandSpec;
