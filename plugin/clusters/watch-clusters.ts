import { escapeText } from '../../shared/escape-text.ts';
import { FedError } from '../../shared/fed-error.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { type ExitCode, exitCode } from '../cli/exit-code.ts';
import { print, report } from '../cli/terminal.ts';
import { openFleet } from '../open-fleet.ts';
import type { ClustersFlags } from './command.ts';
import { type ClusterEvent, followClusters } from './follow-clusters.ts';
import { reportLeftOut } from './report-left-out.ts';
import { tableLines } from './table-lines.ts';

/** The hub answers from memory, while each context costs its cluster two reads. */
const everyMs = { hub: 1000, contexts: 5000 };

/** Runs until it is interrupted, is refused, or has no reader left. */
export async function watchClusters(flags: ClustersFlags): Promise<ExitCode> {
  if (flags.output === 'yaml') throw new FedError('Usage', '--watch does not go with -o yaml; use -o json');
  await using fleet = await openFleet(flags);
  const first = await fleet.clusters();
  reportLeftOut(first);
  const batches = followClusters({
    first,
    read: () => fleet.clusters(),
    everyMs: flags.contexts ? everyMs.contexts : everyMs.hub,
    say: report,
    clock: systemClock,
  });
  await print(flags.output === 'json' ? jsonLines(batches) : tableLines(batches, flags));
  return exitCode.ok;
}

async function* jsonLines(batches: AsyncIterable<ClusterEvent[]>): AsyncGenerator<string> {
  for await (const events of batches)
    yield events.map((event) => `${escapeText(JSON.stringify(event))}\n`).join('');
}
