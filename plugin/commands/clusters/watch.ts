import stringWidth from 'string-width';
import { FedError } from '../../../shared/base/errors.ts';
import { escapeText } from '../../../shared/base/escape-text.ts';
import { type Clock, sleep, systemClock } from '../../../shared/base/runtime.ts';
import { refuse } from '../../cli/input.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import { markAgentsBehind } from '../../client/agent-versions.ts';
import { type ClusterList, outcomeOfList } from '../../client/fleet/selected-fleet.ts';
import { isListRefusal, maxRefusals } from '../../client/hub/control-plane.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { reportOpening } from '../../output/conclusion.ts';
import { ColumnWidths } from '../../output/table.ts';
import type { ClustersFlags } from './command.ts';
import { type Cluster, isUnhealthy, problemsFirst, tabulateClusters } from './table.ts';

/** How often to poll. The hub answers from memory, while polling a context costs its cluster two reads. */
const everyMs = { hub: 1000, contexts: 5000 };

export async function watchClusters(flags: ClustersFlags): Promise<Outcome> {
  if (flags.output === 'yaml' || flags.output === 'name')
    refuse(`--watch does not go with -o ${flags.output}; use -o json`);
  if (flags.where) refuse('--where does not go with a watch; leave one of them out');
  await using fleet = await openFleet(flags);
  const read = (): Promise<ClusterList> =>
    fleet.clusters({ brief: flags.output !== 'json' }).then(markAgentsBehind);
  const first = await read();
  const outcome = outcomeOfList(first);
  if (!reportOpening(outcome)) return outcome;
  const changes = pollClusters({
    first,
    read,
    everyMs: flags.contexts ? everyMs.contexts : everyMs.hub,
    report,
    clock: systemClock,
  });
  const batches = flags.unhealthy ? onlyUnhealthy(changes) : changes;
  await print(flags.output === 'json' ? jsonLines(batches) : tableLines(batches, flags));
  // The opening lines have already reported the hidden clusters.
  return outcomeOfList({ ...first, hidden: 0 });
}

async function* jsonLines(batches: AsyncIterable<ClusterEvent[]>): AsyncGenerator<string> {
  for await (const events of batches)
    yield events.map((event) => `${escapeText(JSON.stringify(event))}\n`).join('');
}

/** A cluster that recovers gets one more event, or its last row would call it unhealthy for good. */
export async function* onlyUnhealthy(batches: AsyncIterable<ClusterEvent[]>): AsyncGenerator<ClusterEvent[]> {
  const shown = new Set<string>();
  for await (const events of batches) {
    const kept = events.filter(({ object }) => {
      const wasShown = shown.delete(object.metadata.name);
      if (isUnhealthy(object)) shown.add(object.metadata.name);
      return wasShown || isUnhealthy(object);
    });
    if (kept.length > 0) yield kept;
  }
}

interface ClusterEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: Cluster;
}

interface PollOptions {
  first: ClusterList;
  read: () => Promise<ClusterList>;
  everyMs: number;
  report: (line: string) => void;
  clock: Clock;
}

/**
 * Polls the list and yields its changes, so a state that lasts less than `everyMs` may be missed. While there is no
 * answer, every cluster is `Unknown`, so that an old row does not pass for current. Repeated refusals end the poll.
 */
export async function* pollClusters(options: PollOptions): AsyncGenerator<ClusterEvent[]> {
  const { first, read, everyMs, report, clock } = options;
  let shown: Cluster[] = [];
  let current = first.items;
  let outage: FedError | undefined;
  for (let refusals = 0; ;) {
    const events = diffClusters(shown, current);
    if (events.length > 0) yield events;
    shown = current;
    await sleep(clock, everyMs);
    try {
      current = (await read()).items;
      if (outage)
        report('note: the hub answers again; for what happened meanwhile, see: kubectl fed history');
      [outage, refusals] = [undefined, 0];
    } catch (cause) {
      const error = FedError.from(cause);
      refusals = isListRefusal(cause) ? refusals + 1 : 0;
      if (error.code === 'Internal' || refusals >= maxRefusals) throw error;
      if (error.code !== outage?.code)
        report(`warning: lost the connection to the hub; retrying: ${error.message}`);
      outage = error;
      current = shown.map((cluster) => asUnknown(cluster, 'HubUnreachable', error.message));
    }
  }
}

function diffClusters(before: Cluster[], after: Cluster[]): ClusterEvent[] {
  const left = new Map(before.map((cluster) => [cluster.metadata.name, cluster]));
  const events: ClusterEvent[] = [];
  for (const object of after.toSorted(problemsFirst)) {
    const old = left.get(object.metadata.name);
    left.delete(object.metadata.name);
    if (!old) events.push({ type: 'ADDED', object });
    else if (digest(old) !== digest(object)) events.push({ type: 'MODIFIED', object });
  }
  for (const cluster of left.values()) {
    const message = 'it has left the fleet or the selection, or is hidden from you';
    events.push({ type: 'DELETED', object: asUnknown(cluster, 'Removed', message) });
  }
  return events;
}

/** With `since`, an outage that began and ended between two answers still gives a row. */
function digest({ status: { state, reason, since, kubernetesVersion } }: Cluster): string {
  return [state, reason, since, kubernetesVersion].join();
}

function asUnknown(cluster: Cluster, reason: string, message: string): Cluster {
  return { ...cluster, status: { state: 'Unknown', reason, message } };
}

export async function* tableLines(
  batches: AsyncIterable<ClusterEvent[]>,
  flags: ClustersFlags,
): AsyncGenerator<string> {
  const widths = new ColumnWidths(stringWidth, tabulateClusters([], flags)[0]);
  // Leave room for the longest state, so that an outage does not shift the columns.
  widths.fit(['', 'APIServerDown']);
  let hasHeader = flags.noHeaders;
  for await (const events of batches) {
    const clusters = events.map(({ object }) => object);
    const rows = tabulateClusters(clusters, flags).slice(hasHeader ? 1 : 0);
    hasHeader = true;
    // Any cell may lose its value in an outage.
    for (const row of rows) widths.fit(row.map(() => '<none>'));
    for (const row of rows) widths.fit(row);
    yield rows.map((row) => widths.align(row)).join('');
  }
}
