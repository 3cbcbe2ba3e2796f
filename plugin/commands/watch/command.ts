import { defineCommand } from '../../cli/command.ts';
import { rowOptions, watchOptions } from '../../cli/options.ts';
import type { Flags } from '../cli/command.ts';
import { targetOperands } from '../cli/options.ts';

const options = { ...rowOptions, ...watchOptions } as const;

export type WatchFlags = Flags<typeof options>;

export const watchCommand = defineCommand({
  name: 'watch',
  description: 'Follow objects in every cluster, and say when one is stale or in sync again',
  operands: targetOperands,
  options,
  examples: [
    ['watch pods -A', 'Every pod of the fleet, then each change'],
    ['watch deploy web -n shop --timestamps', 'A rollout, wherever it runs'],
    ['watch events -A --watch-only --field-selector type=Warning', 'Only what happens from now on'],
    ['watch pods -A -o json', "One line for each change, and for each cluster's state"],
  ],
  run: async (flags, operands) => (await import('./run.ts')).runWatch(flags, operands),
});
