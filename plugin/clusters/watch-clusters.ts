import { escapeText } from '../../shared/escape-text.ts';
import { FedError } from '../../shared/fed-error.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { openingLines, type Outcome } from '../cli/outcome.ts';
import { print, report } from '../cli/terminal.ts';
import { openFleet } from '../open-fleet.ts';
import type { ClustersFlags } from './command.ts';
import { type ClusterEvent, followClusters } from './follow-clusters.ts';
import { outcomeOfList } from './cluster-list.ts';
import { tableLines } from './table-lines.ts';

/** The hub answers from memory, while each context costs its cluster two reads. */
const everyMs = { hub: 1000, contexts: 5000 };

/** Runs until it is interrupted, is refused, or has no reader left. */
export async function watchClusters(flags: ClustersFlags): Promise<Outcome> {
  if (flags.output === 'yaml') throw new FedError('Usage', '--watch does not go with -o yaml; use -o json');
  await using fleet = await openFleet(flags);
  const first = await fleet.clusters();
  const outcome = outcomeOfList(first);
  const lines = openingLines(outcome);
  if (!lines) return outcome;
  for (const line of lines) report(line);
  const batches = followClusters({
    first,
    read: () => fleet.clusters(),
    everyMs: flags.contexts ? everyMs.contexts : everyMs.hub,
    say: report,
    clock: systemClock,
  });
  await print(flags.output === 'json' ? jsonLines(batches) : tableLines(batches, flags));
  // Its opening lines have said what was left out.
  return outcomeOfList({ ...first, hidden: 0 });
}

async function* jsonLines(batches: AsyncIterable<ClusterEvent[]>): AsyncGenerator<string> {
  for await (const events of batches)
    yield events.map((event) => `${escapeText(JSON.stringify(event))}\n`).join('');
}
