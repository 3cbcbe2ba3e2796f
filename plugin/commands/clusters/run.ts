import { matcherOf } from '../../../shared/fleet/selection.ts';
import { refuse, refuseEmpty, splitNames } from '../../cli/input.ts';
import { type Finding, type Outcome, print } from '../../cli/results.ts';
import { markAgentsBehind } from '../../client/agent-versions.ts';
import { type ClusterList, outcomeOfList } from '../../client/fleet/selected-fleet.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { printList } from '../../output/list.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import { countOf, listSome } from '../../output/text.ts';
import type { ClustersFlags } from './command.ts';
import { type Cluster, isUnhealthy, problemsFirst, tabulateClusters, tally } from './table.ts';

/** If the hub is down this fails. It does not fall back on stored statuses, which could be arbitrarily old. */
export async function runClusters(given: ClustersFlags, operands: string[]): Promise<Outcome> {
  const flags = withNames(given, splitNames(operands));
  const { output, labelColumns, where, contexts } = flags;
  refuseEmpty({ labelColumns });
  if (labelColumns && contexts) refuse('-L does not go with --contexts: contexts have no labels');
  // The watch and the code for `--where` are slow to load, so they are loaded only on request.
  if (flags.watch) return (await import('./watch.ts')).watchClusters(flags);
  const filter = where && (await import('./where.ts')).clusterFilter(flags);

  await using fleet = await openFleet(flags);
  const brief = output !== 'json' && output !== 'yaml';
  const list = markAgentsBehind(await fleet.clusters({ brief }));
  const all = list.items.sort(problemsFirst);
  const { kept, undecided } = filter?.(all) ?? { kept: all, undecided: [] };
  const shown = flags.unhealthy ? kept.filter(isUnhealthy) : kept;
  await printClusters(shown, list, flags);

  const outcome = outcomeOfList(list);
  const findings: Finding[] = undecided.map((message) => ({ kind: 'unproven', message }));
  if (all.length > 0 && brief && output !== 'name' && (shown.length === 0 || process.stdout.isTTY))
    findings.push({
      kind: 'info',
      message: shown.length === 0 ? `None to show of ${tally(all)}` : tally(all),
    });
  const behind = shown.filter(({ status }) => status.agentBehind).map(({ metadata }) => metadata.name);
  if (brief && behind.length > 0) {
    const message = `the agents of ${countOf(behind.length, 'cluster')} are behind the hub's ${list.hubVersion} (${listSome(behind)}); upgrade them with: kubectl fed join --contexts PATTERN`;
    findings.push({ kind: 'note', message });
  }
  return { ...outcome, findings: [...outcome.findings, ...findings] };
}

/** Names add to `--clusters`, as they do for `history`. With `--contexts` they choose among those contexts. */
function withNames(flags: ClustersFlags, names: string[]): ClustersFlags {
  if (names.length === 0) return flags;
  if (!flags.contexts) return { ...flags, clusters: [...names, ...(flags.clusters ?? [])] };
  const isContext = matcherOf(flags.contexts);
  const other = names.find((name) => !isContext(name));
  if (other) refuse(`"${other}" is not among --contexts; add it there, or leave it out`);
  return { ...flags, contexts: names };
}

async function printClusters(shown: Cluster[], list: ClusterList, flags: ClustersFlags): Promise<void> {
  const { items, hidden, hubVersion } = list;
  if (flags.output === 'json' || flags.output === 'yaml') {
    await printList(flags.output, shown, { hidden, ...(hubVersion && { hubVersion }) });
  } else if (flags.output === 'name') {
    await print(shown.map(({ metadata }) => `${formatCell(metadata.name)}\n`).join(''));
  } else if (shown.length > 0) {
    // All clusters are laid out, since a name is cut only where no other selected cluster could be taken for it.
    const [headers = [], ...rows] = tabulateClusters(items, flags);
    const isShown = new Set<Cluster | undefined>(shown);
    const lines = rows.filter((_, index) => isShown.has(items[index]));
    await print(alignTable([headers, ...lines], { noHeaders: flags.noHeaders }));
  }
}
