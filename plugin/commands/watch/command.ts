import { type CommandSpec, type Flags, rowOptions, targetOperands, watchOptions } from '../../cli/command.ts';

const options = { ...rowOptions, ...watchOptions } as const;

export type WatchFlags = Flags<typeof options>;

export const watchCommand = {
  name: 'watch',
  group: 'read',
  description: 'Follow objects in every cluster, and say when one is stale',
  operands: targetOperands,
  options,
  examples: [
    ['watch pods -A', 'Every pod of the fleet, then each change'],
    ['watch deploy web -n shop --timestamps', 'A rollout, wherever it runs'],
    ['watch events -A --watch-only --field-selector type=Warning', 'Only what happens from now on'],
    ['watch pods -A -o json', "One line for each change, and for each cluster's state"],
  ],
} satisfies CommandSpec;
