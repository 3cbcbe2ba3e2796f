import { type Outcome, print } from '../../cli/results.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { buildQuery, settleNames } from '../../client/query.ts';
import { FleetView } from '../../output/fleet-view.ts';
import { WatchNotes } from '../../output/watch-notes.ts';
import type { WatchFlags } from './command.ts';
import { choosePrinter } from './printer.ts';

export async function runWatch(flags: WatchFlags, operands: string[]): Promise<Outcome> {
  const asked = buildQuery(flags, operands);
  const printer = choosePrinter(flags, asked.targets.length > 1 || asked.targets[0]?.resource === 'all');
  await printer.check?.();
  await using fleet = await openFleet(flags);
  const namespace = flags.allNamespaces ? undefined : fleet.namespace;
  const query = await settleNames(fleet, { ...asked, ...printer.needs, namespace });
  await printer.clusterColumns?.load(fleet);
  const view = new FleetView(flags);
  using notes = new WatchNotes();

  async function* output(): AsyncGenerator<string | Buffer> {
    for await (const event of fleet.watch(query, () => view.position())) {
      for (const update of view.take(event)) {
        const time = flags.timestamps ? new Date().toISOString() : undefined;
        if (update.type === 'rows') {
          yield printer.rows(update, time);
          continue;
        }
        notes.take(update, time);
        if (update.type === 'status' && printer.status) yield printer.status(update, time);
      }
      if (event.type !== 'selected') continue;
      printer.expect?.(event.clusters.map(({ name }) => name));
      await printer.clusterColumns?.refresh(fleet);
    }
  }
  await print(output());
  return { coverage: { clusters: view.coverage, hidden: 0, action: 'read' } };
}
