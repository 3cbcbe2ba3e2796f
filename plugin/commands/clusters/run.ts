import { type Outcome, print } from '../../cli/results.ts';
import { outcomeOfList } from '../../client/fleet/selected-fleet.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { printList } from '../../output/list.ts';
import { alignTable } from '../../output/table.ts';
import type { ClustersFlags } from './command.ts';
import { problemsFirst, tabulateClusters } from './table.ts';

/** If the hub is down this fails. It does not fall back on stored statuses, which could be arbitrarily old. */
export async function runClusters(flags: ClustersFlags): Promise<Outcome> {
  // The watch is loaded lazily, because string-width is slow to load.
  if (flags.watch) return (await import('./watch.ts')).watchClusters(flags);
  await using fleet = await openFleet(flags);
  const { items, hidden } = await fleet.clusters({
    brief: flags.output !== 'json' && flags.output !== 'yaml',
  });
  items.sort(problemsFirst);

  if (flags.output === 'json' || flags.output === 'yaml') {
    await printList(flags.output, items, { hidden });
  } else if (items.length > 0) {
    await print(alignTable(tabulateClusters(items, flags)));
  }
  return outcomeOfList({ items, hidden });
}
