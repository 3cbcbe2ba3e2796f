import { type CommandSpec, type Flags, scanOptions } from '../../cli/command.ts';

const options = {
  ...scanOptions,
  output: {
    type: 'string',
    short: 'o',
    choices: ['wide', 'json'],
    description: 'wide shows every match in an object, and json has the coverage too',
  },
} as const;

export type FindFlags = Flags<typeof options>;

export const findCommand = {
  name: 'find',
  group: 'incident',
  description: 'Search names, labels, images and IP addresses in every cluster',
  operands: { usage: 'TEXT', min: 1, max: 1 },
  options,
  examples: [
    ['find checkout', 'Everything with this in its name, labels or images'],
    ['find 10.244.3.17', 'The pod, Service or node with this address'],
    ['find nginx:1.25 -n shop', 'What runs this image in one namespace'],
    ['find team=payments', 'Objects with this label'],
  ],
} satisfies CommandSpec;
