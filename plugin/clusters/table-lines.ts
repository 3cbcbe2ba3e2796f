import stringWidth from 'string-width';
import { ColumnWidths } from '../print/align-table.ts';
import type { ClustersFlags } from './command.ts';
import type { ClusterEvent } from './follow-clusters.ts';
import { tabulateClusters } from './tabulate-clusters.ts';

/** The table of `clusters -w`: one header, then a row for each event. */
export async function* tableLines(
  batches: AsyncIterable<ClusterEvent[]>,
  flags: ClustersFlags,
): AsyncGenerator<string> {
  const widths = new ColumnWidths(stringWidth);
  // Room for the longest state, so that an outage does not shift the columns.
  widths.fit(['', 'APIServerDown']);
  let hasHeader = false;
  for await (const events of batches) {
    const clusters = events.map(({ object }) => object);
    const table = tabulateClusters(
      clusters,
      flags.output === 'wide',
      Date.now(),
      flags.contexts !== undefined,
    );
    const rows = table.slice(hasHeader ? 1 : 0);
    hasHeader = true;
    // Any cell may lose its value in an outage.
    for (const row of rows) widths.fit(row.map(() => '<none>'));
    for (const row of rows) widths.fit(row);
    yield rows.map((row) => widths.align(row)).join('');
  }
}
