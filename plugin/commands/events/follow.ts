import stringWidth from 'string-width';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { describeOutages } from '../../output/coverage.ts';
import { FleetView } from '../../output/fleet-view.ts';
import { formatRecord } from '../../output/list.ts';
import { ColumnWidths, formatCell } from '../../output/table.ts';
import { inChunks } from '../../output/text.ts';
import { WatchNotes } from '../../output/watch-notes.ts';
import type { EventsFlags } from './command.ts';
import type { EventFilter } from './filter.ts';
import { type Entry, entryOf, headersOf, type Layout } from './printer.ts';
import { inOrder } from './timeline.ts';

interface Opening {
  entries: Entry[];
  clusters: ClusterCoverage[];
  warnings: string[];
}

/**
 * Prints the timeline, and then events as they arrive. The watch lists again and leaves out what was printed, so nothing
 * that happens in between is lost.
 */
export async function followEvents(
  fleet: SelectedFleet,
  opening: Opening,
  { flags, filter, layout }: { flags: EventsFlags; filter: EventFilter; layout: Layout },
): Promise<Outcome> {
  const view = new FleetView();
  using notes = new WatchNotes();
  const printed = new Set(opening.entries.map(({ key }) => key));
  const behind = new Set(opening.clusters.flatMap(({ name, state }) => (state === 'fresh' ? [] : name)));
  const headers = headersOf(flags, layout);
  const widths = new ColumnWidths(stringWidth, headers);
  for (const { name } of opening.clusters) widths.fit([formatCell(layout.labelOf(name))]);
  let needsHeaders = !flags.noHeaders;

  function render(entries: Entry[]): Iterable<string> {
    const rows = entries.map(({ texts }) => texts);
    if (flags.output || rows.length === 0) return inChunks(rows.flat());
    if (needsHeaders) rows.unshift(headers);
    needsHeaders = false;
    for (const row of rows) widths.fit(row);
    return inChunks(rows.map((row) => widths.align(row)));
  }

  async function* output(): AsyncGenerator<string> {
    yield* render(opening.entries);
    for (const line of [...describeOutages(opening.clusters), ...opening.warnings]) report(line);
    const { maxStaleMs: _, cached: __, ...query } = filter.query;
    for await (const event of fleet.watch(query, () => view.position())) {
      for (const update of view.take(event)) {
        if (update.type === 'note') notes.take(update);
        else if (update.type === 'status') {
          const { cluster, status } = update;
          // An outage that the opening has reported is no news, and its end is.
          const wasBehind = behind.delete(cluster);
          const isRepeat = wasBehind && (status.state === 'missing' || status.state === 'stale');
          if (!isRepeat) notes.take({ ...update, isNews: update.isNews || wasBehind });
          if (flags.output) yield formatRecord(flags.output, { type: 'CLUSTER', cluster, ...status });
        } else {
          // An event is deleted when it expires, and that is not something that happened.
          const entries = update.page.rows
            .filter(
              ({ change, object }) =>
                change !== 'DELETED' && filter.isAbout(object) && filter.isRecent(object),
            )
            .map(({ change, object }) =>
              entryOf(object, { name: update.cluster, state: 'fresh', change }, flags, layout),
            );
          yield* render(inOrder(entries.filter(({ key }) => !printed.delete(key))));
        }
      }
      if (event.type === 'selected') await layout.clusterColumns.refresh(fleet);
    }
  }
  await print(output());
  // The reader may have left before the watch knew of any cluster.
  const clusters = view.coverage.length > 0 ? view.coverage : opening.clusters;
  return { coverage: { clusters, hidden: 0, action: 'read' } };
}
