/** Finds the state of a list at a moment, or its last one: a snapshot, and the spans that follow it without a hole. */
import { ageOf } from '../../../../shared/base/instant.ts';
import type { Clock } from '../../../../shared/base/runtime.ts';
import type { Fault } from '../../../../shared/tunnel/messages.ts';
import { CachedList, type Extent, internColumns } from '../cached-list.ts';
import { type Block, type RowStore, unpackLines } from '../row-store.ts';
import { isBridged, isSnapshot, openBreakOf, type Snapshot, type Span } from './format.ts';
import { bytesOfLayers, type Layer, LayeredRows } from './layered-rows.ts';
import { cheapReplayBytes, mayTouch, timeOfLine } from './spans.ts';
import { mapConcurrently, type View } from './view.ts';

export const unobserved: Fault = { code: 'Unobserved', message: 'the hub has no record of that time' };
export const wholeList: Extent = { prefix: '', withBodies: true };

export interface PastList {
  /** Its `asOf` is the asked moment if that was confirmed, and otherwise the last moment before it that was. */
  list: CachedList;
  /** It is set if the moment is inside a gap. */
  fault?: Fault;
}

export interface LatestList {
  /** It has a `resourceVersion` only if a watch may resume from it. */
  list: CachedList;
  /** Why the hub lost sight of it, if that was recorded. */
  fault?: Fault;
  /** Await this before changing the list, or the first change takes seconds if many were replayed. */
  flatten: () => Promise<void>;
  /** Where its chain ends, for the writer that continues it. */
  end: Span;
}

/** A state of a chain, and the last time up to the asked one at which it is known to have been true. */
interface Point {
  position: number;
  ms: number;
  fault?: Fault;
}

interface Path {
  snapshot: Snapshot;
  spans: Span[];
  /** The stamp of the file that it ends in. */
  stamp: number;
}

interface Found extends Path, Point {
  base: Block[];
  layers: Layer[];
}

export async function findAt(
  view: View,
  ms: number,
  extent: Extent,
  clock: Clock,
): Promise<PastList | undefined> {
  const locate = (span: Span): Promise<Point | undefined> => pointIn(span, ms, view);
  const found = await search(view, ms, extent, locate, (best, { toMs }) => !!best.fault && toMs > best.ms);
  if (!found) return undefined;
  const { base, layers, fault } = found;
  return { list: listOf(found, new LayeredRows(base, layers), clock), fault };
}

export async function findLatest(view: View, clock: Clock): Promise<LatestList | undefined> {
  const locate = async ({ last, toMs }: Span): Promise<Point> => ({ position: last, ms: toMs });
  const found = await search(view, Infinity, wholeList, locate, (best, { stamp }) => stamp > best.stamp);
  if (!found) return undefined;
  const { snapshot, spans, base, layers } = found;
  const rows = new LayeredRows(base, layers);
  const list = listOf(found, rows, clock);
  if (bytesOfLayers(layers) <= cheapReplayBytes) await rows.flatten();
  const end = spans.at(-1) ?? snapshot;
  if (end.skipped === snapshot.skipped) list.resourceVersion = end.version;
  return {
    list,
    fault: openBreakOf(end)?.fault,
    flatten: () => rows.flatten(),
    end: { ...end, summaries: [], rows: [] },
  };
}

function listOf({ snapshot, ms }: Found, rows: RowStore, clock: Clock): CachedList {
  const asOf = { wallMs: ms, monotonicMs: clock.now() - ageOf({ asOf: ms }) };
  const list = new CachedList(snapshot.resource, snapshot.fieldSelector, asOf, rows);
  list.columns = internColumns(snapshot.columns);
  return list;
}

/** Tries the snapshots from the newest. After the first that serves, it tries only the terms that may know better. */
async function search(
  view: View,
  ms: number,
  extent: Extent,
  locate: (span: Span) => Promise<Point | undefined>,
  isBetter: (best: Found, other: { stamp: number; toMs: number }) => boolean,
): Promise<Found | undefined> {
  let best: Found | undefined;
  const served = new Set<string>();
  for (const checkpoint of view.checkpoints.filter(({ fromMs }) => fromMs <= ms).reverse()) {
    const { term, stamp } = checkpoint;
    const segments = view.segments.filter(
      (each) => each.term === term && each.stamp >= stamp && each.fromMs <= ms,
    );
    const mayServe = !best || [checkpoint, ...segments].some((each) => best && isBetter(best, each));
    if (served.has(term) || !mayServe) continue;
    const snapshots = (await checkpoint.read()).filter(isSnapshot).filter(({ fromMs }) => fromMs <= ms);
    const files = await mapConcurrently(snapshots.length > 0 ? segments : [], async (segment) =>
      (await segment.read()).map((span) => ({ span, stamp: segment.stamp })),
    );
    for (const snapshot of snapshots.reverse()) {
      const later = files
        .flat()
        .filter(
          ({ span }) => span.chain === snapshot.chain && span.serial > snapshot.serial && span.fromMs <= ms,
        )
        .sort((a, b) => a.span.serial - b.span.serial);
      const path: Path = { snapshot, spans: [], stamp };
      for (const each of later) {
        if (each.span.first > (path.spans.at(-1) ?? snapshot).last) continue;
        path.spans.push(each.span);
        path.stamp = each.stamp;
      }
      const found = await load(path, view, extent, locate);
      if (!found) continue;
      if (!best || isBetter(best, { stamp: found.stamp, toMs: found.ms })) best = found;
      served.add(term);
      break;
    }
  }
  return best;
}

/** Loads the rows up to the point that `locate` finds. If a piece of a span is gone, the path ends before that span. */
async function load(
  path: Path,
  view: View,
  extent: Extent,
  locate: (span: Span) => Promise<Point | undefined>,
): Promise<Found | undefined> {
  const { snapshot, spans } = path;
  const before = (index: number): Promise<Found | undefined> =>
    load({ ...path, spans: spans.slice(0, index) }, view, extent, locate);
  const point = await locate(spans.at(-1) ?? snapshot);
  if (!point) return spans.length > 0 ? before(-1) : undefined;
  if (point.position < snapshot.last) return undefined;
  const layers = await mapConcurrently([...spans.entries()], async ([index, span]) => {
    const [after, upTo] = [(spans[index - 1] ?? snapshot).last, Math.min(span.last, point.position)];
    const blocks = after < upTo && mayTouch(span, extent.prefix) ? await view.load(span.rows, extent) : [];
    return blocks && { blocks, after, upTo, filter: span.filter };
  });
  if (!layers.every((layer) => layer !== undefined)) return before(layers.indexOf(undefined));
  const base = await view.load(snapshot.rows, extent);
  return base && { ...path, ...point, base, layers: layers.filter(({ blocks }) => blocks.length > 0) };
}

/** The span is the last that begins no later than `ms`. The result is undefined if its summaries are gone. */
async function pointIn(span: Span, ms: number, view: View): Promise<Point | undefined> {
  const { first, last, toMs, breaks } = span;
  const around = breaks.find(({ fromMs, end }) => fromMs <= ms && (!end || ms < end.ms));
  if (around) {
    const { position, fromMs, fault, end } = around;
    // A watch that has resumed without a change shows that the state was the same throughout.
    const isKnown = ms === fromMs || (isBridged(around) && end?.position === position);
    return isKnown ? { position, ms } : { position, ms: fromMs, fault };
  }
  if (ms >= toMs) {
    const isLive = view.live?.chain === span.chain && view.live.serial <= span.serial;
    return { position: last, ms: toMs, fault: isLive || ms === toMs ? undefined : unobserved };
  }
  const blocks = await view.load(span.summaries);
  const lines = blocks?.flatMap(({ heads }) => unpackLines(heads));
  return lines && { position: first + lines.filter((line) => timeOfLine(line) <= ms).length, ms };
}
