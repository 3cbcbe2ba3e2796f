import type { Outcome } from '../../cli/outcome.ts';
import { print } from '../../cli/terminal.ts';
import { outcomeOfList } from '../../client/fleet/clusters.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { printList } from '../../output/list.ts';
import { alignTable } from '../../output/table.ts';
import type { ClustersFlags } from './command.ts';
import { problemsFirst, tabulateClusters } from './table.ts';

/** The stored states are as old as the last hub that ran, so they are no fallback for a hub that is down. */
export async function runClusters(flags: ClustersFlags): Promise<Outcome> {
  // The watch is loaded apart, because it needs the slow tables of character widths.
  if (flags.watch) return (await import('./watch.ts')).watchClusters(flags);
  await using fleet = await openFleet(flags);
  const { items, hidden } = await fleet.clusters();
  items.sort(problemsFirst);

  if (flags.output === 'json' || flags.output === 'yaml') {
    await printList(flags.output, items, { hidden });
  } else if (items.length > 0) {
    await print(
      alignTable(tabulateClusters(items, flags.output === 'wide', Date.now(), flags.contexts !== undefined)),
    );
  }
  return outcomeOfList({ items, hidden });
}
