import { type ExitCode, exitCode } from '../cli/exit-code.ts';
import { print, report } from '../cli/terminal.ts';
import { openFleet } from '../open-fleet.ts';
import { alignTable } from '../print/align-table.ts';
import { countOf } from '../print/count-of.ts';
import { jsonList } from '../print/json-list.ts';
import { yamlList } from '../print/yaml-list.ts';
import type { ClustersFlags } from './command.ts';
import { problemsFirst, tabulateClusters } from './tabulate-clusters.ts';

/** The stored states are as old as the last hub that ran, so they are no fallback for a hub that is down. */
export async function runClusters(flags: ClustersFlags): Promise<ExitCode> {
  await using fleet = await openFleet(flags);
  const { items, hidden } = await fleet.clusters();
  items.sort(problemsFirst);

  if (flags.output === 'json' || flags.output === 'yaml') {
    const syntax = flags.output === 'json' ? jsonList : yamlList;
    await print(syntax.list([items.map((item) => syntax.item(item))], () => ({ hidden })));
  } else if (items.length > 0) {
    await print(
      alignTable(tabulateClusters(items, flags.output === 'wide', Date.now(), flags.contexts !== undefined)),
    );
  }
  // An empty list would pass a script's "every cluster is Ready".
  if (items.length === 0 && hidden > 0) {
    report(
      `error: you may not see any selected cluster (${hidden} hidden); an administrator can allow it with kubectl fed grant`,
    );
    return exitCode.failed;
  }
  if (hidden > 0) report(`note: left out ${countOf(hidden, 'cluster')} that you may not see`);
  else if (items.length === 0) report('No cluster has joined the fleet; add one with: kubectl fed join NAME');
  return exitCode.ok;
}
