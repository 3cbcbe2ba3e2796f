import type { Answer } from '../../../shared/fleet/answer.ts';
import { type Finding, type Outcome, print } from '../../cli/results.ts';
import { clusterLabels, coverageOf, readPages } from '../../client/answer.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { outcomeOfAnswer } from '../../output/answer-outcome.ts';
import { ClusterColumns } from '../../output/cluster-columns.ts';
import { staleAges } from '../../output/coverage.ts';
import { jsonList, yamlList } from '../../output/list.ts';
import { findMisspeltNamespace } from '../../output/misspelt-namespace.ts';
import { withSpinner } from '../../output/spinner.ts';
import { alignTable } from '../../output/table.ts';
import type { EventsFlags } from './command.ts';
import { type EventFilter, readFilter } from './filter.ts';
import { type Entry, entryOf, headersOf } from './printer.ts';
import { readEvents } from './read.ts';
import { inOrder } from './timeline.ts';

export async function runEvents(flags: EventsFlags): Promise<Outcome> {
  const resolveFilter = readFilter(flags);
  const clusterColumns = new ClusterColumns(flags);
  await using fleet = await openFleet(flags);
  await clusterColumns.load(fleet);
  const filter = await resolveFilter(fleet);
  const answer = await withSpinner((onWaiting) =>
    readEvents((query) => fleet.list(query, onWaiting), filter),
  );
  const ages = staleAges(coverageOf(answer).clusters);
  const layout = { clusterColumns, labelOf: clusterLabels(answer), staleAges: ages };

  let hasAny = false;
  const pages = readPages(answer, ({ rows }, _, cluster) => {
    const events = rows.map(({ object }) => object).filter(filter.isAbout);
    hasAny ||= events.length > 0;
    return events.filter(filter.isRecent).map((event) => entryOf(event, cluster, flags, layout));
  });
  const entries = inOrder([...pages].flat());
  countItems(answer, entries);
  const misspelt = findMisspeltNamespace(answer, filter.query);
  const doubts = misspelt.length > 0 ? misspelt : reviewSubject(answer, filter, hasAny);

  if (flags.watch) {
    // What is absent now may be created while the user watches.
    const warnings = doubts.flatMap(({ message }) => (message ? `warning: ${message}` : []));
    const opening = { entries, clusters: coverageOf(answer).clusters, warnings };
    return await (await import('./follow.ts')).followEvents(fleet, opening, { flags, filter, layout });
  }
  const rows = entries.map(({ texts }) => texts);
  if (flags.output) {
    const syntax = flags.output === 'json' ? jsonList : yamlList;
    await print(syntax.list(rows.flat(), () => ({ coverage: coverageOf(answer) })));
  } else if (rows.length > 0) await print(alignTable([headersOf(flags, layout), ...rows], flags));
  const outcome = outcomeOfAnswer(answer, filter.query, { isQuietWhenEmpty: flags.output !== undefined });
  return { ...outcome, findings: [...outcome.findings, ...doubts] };
}

function countItems({ clusters }: Answer, entries: Entry[]): void {
  const counts = new Map<string, number>();
  for (const { cluster } of entries) counts.set(cluster, (counts.get(cluster) ?? 0) + 1);
  for (const { coverage } of clusters) coverage.items = counts.get(coverage.name) ?? 0;
}

/** A misspelt `--for` must not look like an object to which nothing has happened. */
function reviewSubject(answer: Answer, { subject }: EventFilter, hasEvents: boolean): Finding[] {
  if (!subject) return [];
  const { typed, name, resources, isAbsent } = subject;
  if (resources.length === 0) {
    const message = `no cluster could say what "${typed}" is, so the events are those of any object named "${name}"`;
    return [{ kind: 'unproven', message }];
  }
  if (hasEvents || !isAbsent) return [];
  const next = `see what there is with: kubectl fed get ${typed} -A`;
  const message = `${typed} "${name}" was not found, and neither were events of it; ${next}`;
  return [{ kind: coverageOf(answer).complete ? 'error' : 'warning', message }];
}
