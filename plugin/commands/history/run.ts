import {
  isHistoryCut,
  type LiveClusterList,
  maxHistory,
  type StateChange,
} from '../../../shared/api/member-cluster.ts';
import { formatAge, parseDuration } from '../../../shared/base/duration.ts';
import { readSelection, refuse, splitNames } from '../../cli/input.ts';
import { type Outcome, print } from '../../cli/results.ts';
import { paint, type Screen, screenOf, wrap } from '../../cli/screen.ts';
import { outcomeOfList } from '../../client/fleet/selected-fleet.ts';
import { askHub, openControlPlane } from '../../client/hub/control-plane.ts';
import { printList } from '../../output/list.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import { listClusters } from '../../output/text.ts';
import { toneOfState } from '../../output/tones.ts';
import type { HistoryFlags } from './command.ts';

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
    const message = `only the last ${maxHistory} changes are kept of ${listClusters(truncated)}`;
    outcome.findings.push({ kind: 'note', message });
  }
  return outcome;
}

interface Span extends StateChange {
  until?: string;
}

interface Timeline {
  name: string;
  /** Oldest first, starting with the state that held at the start of the period. */
  changes: Span[];
  /** True if the hub may have dropped some changes of the period. */
  truncated: boolean;
}

export function timelineOf(name: string, history: StateChange[], fromMs: number): Timeline {
  const changes = history
    .map((change, index) => ({ ...change, until: history[index + 1]?.at }))
    .filter(({ until }) => until === undefined || Date.parse(until) > fromMs);
  return { name, changes, truncated: isHistoryCut(history, fromMs) };
}

/** A strip has the most cells in a pipe. On a terminal it gives way to the name and the state beside it. */
const maxCells = 60;
const minCells = 20;
const gap = '   ';

/** A terminal that is narrower than this has no room for the year. */
const widthForYear = 100;

/** The worst state comes first. The marks are ASCII, so that a strip can be pasted into a ticket or a chat. */
const marks: [Span['state'], string][] = [
  ['Offline', 'X'],
  ['APIServerDown', 'A'],
  ['TunnelDown', 'T'],
  ['Unknown', '?'],
  ['Degraded', 'd'],
  ['Pending', 'p'],
  ['Ready', '='],
];
const noRecord = '.';

export async function* drawHistory(
  timelines: Timeline[],
  fromMs: number,
  nowMs: number,
  screen: Screen = screenOf(),
): AsyncGenerator<string> {
  const changes = timelines
    .flatMap(({ name, changes: spans }) => spans.map((span) => ({ name, ...span })))
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  const times = changes.map(({ at }) => Date.parse(at));
  // The hub's clock may be ahead of ours, and its newest change must still be drawn.
  const end = Math.max(nowMs, times.at(-1) ?? 0) + 1;
  const start = Math.max(fromMs, times[0] ?? fromMs);

  yield drawStrips(timelines, start, end, screen);
  const rows = changes.map(({ name, at, until, state, reason, message }) => {
    const lasted = formatAge((until ? Date.parse(until) : end) - Date.parse(at));
    const time = at.replace(/\.\d+Z$/, 'Z').slice(screen.width < widthForYear ? '2000-'.length : 0);
    return [name, time, state, until ? lasted : `${lasted} so far`, reason, message].map(formatCell);
  });
  yield* alignTable([['CLUSTER', 'TIME', 'STATE', 'LASTED', 'REASON', 'MESSAGE'], ...rows], { screen });
}

/** The strips and their legend. This is no table, since a strip has more than one colour. */
function drawStrips(timelines: Timeline[], start: number, end: number, screen: Screen): string {
  const rows = timelines.map(({ name, changes }) => ({
    name: formatCell(name),
    state: formatCell(changes.at(-1)?.state ?? 'Unknown'),
    changes,
  }));
  const nameWidth = Math.max('CLUSTER'.length, ...rows.map(({ name }) => name.length));
  const stateWidth = Math.max('STATE'.length, ...rows.map(({ state }) => state.length));
  const room = screen.width - nameWidth - stateWidth - 2 * gap.length;
  const cells = Math.max(minCells, Math.min(maxCells, room));
  const paintMarks = (run: string): string => {
    const [state = ''] = marks.find(([, mark]) => run.startsWith(mark)) ?? [];
    return paint(run, toneOfState(state), screen);
  };

  const axis = `${`${formatAge(end - start)} ago`.padEnd(cells - 'now'.length)}now`;
  const strips = rows.map(({ name, state, changes }) => [
    name.padEnd(nameWidth),
    strip(changes, start, end, cells).replaceAll(/(.)\1*/g, paintMarks),
    paint(state, toneOfState(state), screen),
  ]);
  // An underscore keeps a mark on one line with its meaning.
  const keys = [...marks.toReversed().map(([state, mark]) => `${mark}_${state}`), `${noRecord}_no_record`];
  const legend = wrap(keys.join('  '), screen.width).join('\n').replaceAll('_', ' ');
  const lines = [['CLUSTER'.padEnd(nameWidth), axis, 'STATE'], ...strips].map((row) => row.join(gap));
  return `${lines.join('\n')}\n\n${legend}\n\n`;
}

/** Each cell shows the worst state that touched it, so no outage is too short to see. */
function strip(spans: Span[], start: number, end: number, cells: number): string {
  const cellMs = (end - start) / cells;
  const timed = spans.map(({ state, at, until }) => ({
    state,
    from: Date.parse(at),
    to: until ? Date.parse(until) : Infinity,
  }));
  return Array.from({ length: cells }, (_, index) => {
    const left = start + index * cellMs;
    const touching = timed.filter(({ from, to }) => from < left + cellMs && to > left);
    return marks.find(([state]) => touching.some((span) => span.state === state))?.[1] ?? noRecord;
  }).join('');
}
