import { type Outcome, print } from '../../cli/results.ts';
import { markAgentsBehind } from '../../client/agent-versions.ts';
import { outcomeOfList } from '../../client/fleet/selected-fleet.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { printList } from '../../output/list.ts';
import { alignTable } from '../../output/table.ts';
import { countOf, listSome } from '../../output/text.ts';
import type { ClustersFlags } from './command.ts';
import { problemsFirst, tabulateClusters } from './table.ts';

/** If the hub is down this fails. It does not fall back on stored statuses, which could be arbitrarily old. */
export async function runClusters(flags: ClustersFlags): Promise<Outcome> {
  // The watch is loaded lazily, because string-width is slow to load.
  if (flags.watch) return (await import('./watch.ts')).watchClusters(flags);
  await using fleet = await openFleet(flags);
  const brief = flags.output !== 'json' && flags.output !== 'yaml';
  const { items, hidden, hubVersion } = markAgentsBehind(await fleet.clusters({ brief }));
  items.sort(problemsFirst);

  if (flags.output === 'json' || flags.output === 'yaml') {
    await printList(flags.output, items, { hidden, ...(hubVersion && { hubVersion }) });
  } else if (items.length > 0) {
    await print(alignTable(tabulateClusters(items, flags)));
  }
  const outcome = outcomeOfList({ items, hidden });
  const behind = items.filter(({ status }) => status.agentBehind).map(({ metadata }) => metadata.name);
  if (brief && behind.length > 0) {
    const message = `the agents of ${countOf(behind.length, 'cluster')} are behind the hub's ${hubVersion} (${listSome(behind)}); upgrade them with: kubectl fed join --contexts PATTERN`;
    outcome.findings.push({ kind: 'note', message });
  }
  return outcome;
}
