import { type LiveClusterList, maxHistory } from '../../../shared/api/member-cluster.ts';
import { parseDuration } from '../../../shared/base/duration.ts';
import { readSelection, refuse, splitNames } from '../../cli/flags.ts';
import type { Outcome } from '../../cli/outcome.ts';
import { print } from '../../cli/terminal.ts';
import { outcomeOfList } from '../../client/fleet/clusters.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { askHub } from '../../client/hub/requests.ts';
import { printList } from '../../output/list.ts';
import type { HistoryFlags } from './command.ts';
import { drawHistory, timelineOf } from './timeline.ts';

/** This asks the hub, because the stored history alone cannot tell whether its last state still holds. */
export async function runHistory(flags: HistoryFlags, operands: string[]): Promise<Outcome> {
  const sinceMs = parseDuration(flags.since, '--since');
  if (sinceMs === 0) refuse('--since is zero; give a duration such as 30m');
  const named = splitNames(operands);
  const clusters = named.length > 0 ? [...named, ...(flags.clusters ?? [])] : flags.clusters;
  const selection = JSON.stringify(readSelection({ ...flags, clusters }));
  await using plane = await openControlPlane(flags);
  const list = await askHub<LiveClusterList>(plane, '/clusters', { selection, history: true });

  const now = Date.now();
  const timelines = list.items.map(({ metadata, status }) =>
    timelineOf(metadata.name, status.history ?? [], now - sinceMs),
  );
  if (flags.output) await printList(flags.output, timelines, { hidden: list.hidden });
  else if (timelines.length > 0) await print(drawHistory(timelines, now - sinceMs, now));

  const truncated = timelines.filter((timeline) => timeline.truncated).map(({ name }) => name);
  const outcome = outcomeOfList(list);
  if (truncated.length > 0) {
    const message = `only the last ${maxHistory} changes are kept of ${truncated.join(', ')}`;
    outcome.findings.push({ kind: 'note', message });
  }
  return outcome;
}
