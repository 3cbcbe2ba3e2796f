/** Reads the changes of a list in a period, each once, and finds the parts of the period that were not seen. */
import { setImmediate } from 'node:timers/promises';
import type { Gap, Period, RecordedChange } from '../../../../shared/member/changes.ts';
import type { Fault } from '../../../../shared/tunnel/messages.ts';
import { unpackLines } from '../row-store.ts';
import { isBridged, openBreakOf, type Span } from './format.ts';
import { unobserved } from './replay.ts';
import { fromLine, timeOfLine } from './spans.ts';
import { mapConcurrently, type View } from './view.ts';

/** The reason of a gap that began before the period is in one of the last segments before it. */
const earlierSegments = 2;

const notBegun: Fault = { code: 'Unobserved', message: 'its history does not reach back that far' };

/** The part of a chain that counts: what the next chain does not account for. */
interface Stretch {
  spans: Span[];
  upTo: number;
  /** Where the next chain's account begins. */
  untilMs: number;
  /** Whether the next chain names it as its origin. If not, only times tell which changes are its own. */
  isOrigin: boolean;
}

export async function* readTimeline(
  view: View,
  period: Period,
  gaps: Gap[],
): AsyncGenerator<RecordedChange[]> {
  const { fromMs, toMs } = period;
  const sources = [
    ...view.segments.filter((segment) => segment.toMs < fromMs).slice(-earlierSegments),
    ...view.segments.filter((segment) => segment.toMs >= fromMs && segment.fromMs <= toMs),
  ].sort((a, b) => a.stamp - b.stamp);
  const spans = await mapConcurrently(sources, async (source) =>
    (await source.read()).map((span) => ({ ...span, rows: [] })),
  );
  const stretches = chooseStretches(spans.flat());
  const unseen = findGaps(stretches, view.live);
  // Two owners at once may both have seen a change, at times that differ.
  const lastUnlinked = stretches.slice(0, -1).findLastIndex(({ isOrigin }) => !isOrigin);
  const reporters = new Map<string, Stretch>();

  for (const [index, stretch] of stretches.entries()) {
    const { upTo, untilMs, isOrigin } = stretch;
    const isNew = (version: string, change: RecordedChange): boolean => {
      const id = `${change.namespace} ${change.name} ${change.type} ${version}`;
      if ((reporters.get(id) ?? stretch) !== stretch) return false;
      if (index <= lastUnlinked) reporters.set(id, stretch);
      return true;
    };
    let readUpTo = 0;
    for (const span of stretch.spans) {
      const after = readUpTo;
      readUpTo = Math.max(readUpTo, span.last);
      if (span.last <= after || span.heardToMs < fromMs || span.fromMs > toMs) continue;
      let position = span.first;
      for await (const lines of linesOf(span, view, unseen)) {
        const batch: RecordedChange[] = [];
        for (const line of lines) {
          position = Math.min(position + 1, span.last);
          if (position <= after || position > upTo || timeOfLine(line) < fromMs) continue;
          const [version, change] = fromLine(line);
          if ((change.sinceMs ?? change.atMs) > toMs || (!isOrigin && change.atMs > untilMs)) continue;
          if (lastUnlinked < 0 || isNew(version, change)) batch.push(change);
        }
        yield batch;
        await setImmediate();
      }
    }
  }

  for (const gap of unseen.sort((a, b) => a.fromMs - b.fromMs || 0)) {
    const startMs = Math.max(gap.fromMs, fromMs, gaps.at(-1)?.toMs ?? fromMs);
    const isInside = gap.toMs > (gaps.at(-1)?.toMs ?? fromMs) && gap.fromMs < toMs;
    if (isInside && gaps.at(-1)?.toMs !== toMs)
      gaps.push({ ...gap, fromMs: startMs, toMs: Math.min(gap.toMs, toMs) });
  }
}

/** Yields a block of lines at a time. A piece that is gone ends them, and makes the span a gap. */
async function* linesOf(span: Span, view: View, gaps: Gap[]): AsyncGenerator<string[]> {
  for (const item of span.summaries) {
    const blocks = await view.load([item]);
    if (!blocks) return void gaps.push({ fromMs: span.fromMs, toMs: span.heardToMs + 1, ...unobserved });
    for (const { heads } of blocks) yield unpackLines(heads);
  }
}

/** Walks back from the newest chain, to its origin if that is here, and else to the next newest. Returns oldest first. */
function chooseStretches(spans: Span[]): Stretch[] {
  const termOf = (chain: string): string => chain.slice(0, chain.indexOf('.'));
  const lastWrites = new Map(spans.map(({ chain }, index) => [termOf(chain), index]));
  const rankOf = ({ chain }: Span): number => lastWrites.get(termOf(chain)) ?? 0;
  const inOrder = spans.toSorted(
    (a, b) =>
      rankOf(a) - rankOf(b) || (a.chain < b.chain ? -1 : Number(a.chain > b.chain)) || a.serial - b.serial,
  );
  const chains = new Map<string, Span[]>();
  for (const span of inOrder)
    chains
      .set(span.chain, chains.get(span.chain) ?? [])
      .get(span.chain)
      ?.push(span);

  const stretches: Stretch[] = [];
  let untilMs = Infinity;
  let origin: Span['origin'];
  while (chains.size > 0) {
    const link = origin && chains.has(origin.chain) ? origin : undefined;
    const chain = link?.chain ?? [...chains.keys()].pop() ?? '';
    const own = chains
      .get(chain)
      ?.filter((span) => (link ? span.first <= link.position : span.fromMs <= untilMs));
    chains.delete(chain);
    if (!own?.[0]) continue;
    stretches.push({ spans: own, upTo: link?.position ?? Infinity, untilMs, isOrigin: link !== undefined });
    origin = own[0].origin;
    untilMs = Math.min(untilMs, own[0].fromMs);
  }
  return stretches.reverse();
}

/** All the time that no unbroken run of spans has confirmed. A gap has no length where two runs meet. */
function findGaps(stretches: Stretch[], live: Span | undefined): Gap[] {
  const gaps: Gap[] = [];
  let [seenMs, fault] = [-Infinity, notBegun];
  let reached: Span['origin'];
  for (const { spans, upTo, untilMs, isOrigin } of stretches) {
    // The part of a backlog that came after the cut is left out, although it may have happened before.
    const cut = isOrigin
      ? undefined
      : spans.flatMap(({ breaks }) => breaks).find(({ end }) => end && end.ms > untilMs);
    const limitMs = Math.min(untilMs, cut?.fromMs ?? Infinity);
    for (const span of spans) {
      const { chain, first, origin, heardFromMs } = span;
      if (first > 0) {
        const start = origin && chain !== reached?.chain ? origin : { chain, position: first };
        const isContinued = start.chain === reached?.chain && start.position <= reached.position;
        // A change that is lost may have come in the very millisecond in which this span begins.
        const toMs = heardFromMs + Number(first > 1 || origin !== undefined);
        if (!isContinued) gaps.push({ fromMs: Math.min(seenMs, heardFromMs), toMs, ...fault });
        for (const each of span.breaks)
          if (each.end && !isBridged(each))
            gaps.push({ fromMs: each.fromMs, toMs: each.end.ms, ...each.fault });
        reached = { chain, position: Math.min(span.last, upTo) };
        const isLive = live?.chain === chain && live.serial <= span.serial;
        seenMs = Math.min(isLive ? Infinity : span.toMs, limitMs);
      }
      fault = openBreakOf(span)?.fault ?? unobserved;
    }
  }
  return [...gaps, { fromMs: seenMs, toMs: Infinity, ...(stretches.length > 0 ? fault : unobserved) }];
}
