/** Turns what a watch delivered into the spans and snapshots of one chain. */
import { outageCodes } from '../../../../shared/base/errors.ts';
import type { Fault } from '../../../../shared/tunnel/messages.ts';
import type { AppliedChange, CachedList } from '../cached-list.ts';
import { type Block, type PackedRows, type StoredRow, unpack } from '../row-store.ts';
import { type Break, bytesOf, openBreakOf, type Snapshot, type Span } from './format.ts';
import {
  cheapReplayBytes,
  objectOf,
  packTables,
  type Steps,
  summarize,
  type Summary,
  toChangedRow,
  toLine,
} from './spans.ts';

/** A confirmation is a current event without changes. */
export type WatchEvent = { fault: Fault } | { ms: number; isCurrent: boolean; changes: AppliedChange[] };

export type Start = Pick<
  Span,
  'list' | 'of' | 'chain' | 'origin' | 'toMs' | 'heardToMs' | 'breaks' | 'version'
>;

/** A list as it is at one moment. */
export type ListState = Pick<Snapshot, 'resource' | 'fieldSelector' | 'columns'> & { rows: Block[] };

export const behind: Fault = { code: 'Unobserved', message: "the hub's watch of it was behind" };

/** `Unknown` is left out, since a cluster may be in that state for a moment whenever a replica starts or stops. */
export const isOutage = ({ code }: Fault): boolean =>
  code !== 'Unknown' && outageCodes.some((each) => each === code);

/** Changes may grow to this many times their checkpoint. More would slow a read, and fewer would cost more disk. */
const replayFactor = 2;

export function stateOf({ resource, fieldSelector, columns, rows }: CachedList): ListState {
  return { resource, fieldSelector, columns, rows: rows.snapshot() };
}

export class Chain {
  /** Its end so far, as a span of no length. */
  tip: Span;
  /** Its last snapshot. It is undefined if that, or anything after it, was dropped unsaved. */
  base: { ms: number; skipped: number; replayBytes: number } | undefined;

  constructor(start: Start) {
    this.tip = tipOf({ ...start, serial: 0, last: 1, skipped: 0 }, start.origin);
  }

  snapshot(state: ListState): Snapshot {
    this.base = { ms: this.tip.toMs, skipped: this.tip.skipped, replayBytes: 0 };
    return { ...this.tip, ...state };
  }

  needsSnapshot(state: ListState, isExact: boolean, maxAgeMs: number): boolean {
    const { base, tip } = this;
    if (!base || tip.toMs - base.ms >= maxAgeMs || (isExact && tip.skipped > base.skipped)) return true;
    return base.replayBytes > Math.max(cheapReplayBytes, replayFactor * bytesOf(state.rows));
  }

  *extend(events: WatchEvent[], version: string | undefined): Steps<Span> {
    const summaries = yield* summarizeAll(
      events.flatMap((event) => ('changes' in event ? event.changes : [])),
    );
    const span: Span = { ...this.tip, version, serial: this.tip.serial + 1, breaks: [] };
    let open: Break | undefined = openBreakOf(this.tip);
    const [lines, rows] = [[] as string[], [] as StoredRow[]];
    for (const event of events) {
      if ('fault' in event) {
        open = { position: span.last, fromMs: span.toMs, ...open, fault: event.fault };
        if (isOutage(event.fault)) open.isBlind = true;
        continue;
      }
      const { ms, isCurrent, changes } = event;
      if (!isCurrent) open ??= { position: span.last, fromMs: span.toMs, fault: behind };
      for (const change of changes) {
        const found = summaries.get(change) ?? [];
        if (found.length === 0 && change.after) span.skipped++;
        for (const summary of found) {
          lines.push(toLine(summary, ms, open?.fromMs));
          rows.push(
            toChangedRow(change.key, ++span.last, summary[1].type === 'deleted' ? undefined : change.after),
          );
        }
      }
      span.heardToMs = ms;
      if (!isCurrent) continue;
      span.toMs = ms;
      if (open) span.breaks.push({ ...open, end: { position: span.last, ms } });
      open = undefined;
    }
    if (open) span.breaks.push(open);
    const tables = yield* packTables(lines, rows);
    this.tip = tipOf(span);
    if (this.base) this.base.replayBytes += bytesOf(tables.rows);
    return { ...span, ...tables };
  }
}

/** The end of a span, as a span of no length. */
function tipOf(span: Start & Pick<Span, 'serial' | 'last' | 'skipped'>, origin?: Span['origin']): Span {
  const { list, of, chain, serial, last, toMs, heardToMs, version, skipped } = span;
  const open = openBreakOf(span);
  return {
    list,
    of,
    chain,
    born: 0,
    serial,
    origin,
    first: last,
    last,
    fromMs: toMs,
    toMs,
    heardFromMs: heardToMs,
    heardToMs,
    breaks: open ? [open] : [],
    version,
    skipped,
    summaries: [],
    rows: [],
  };
}

/** Opens each block once, for all the changes whose earlier row is in it. */
function* summarizeAll(changes: AppliedChange[]): Steps<Map<AppliedChange, Summary[]>> {
  const byBlock = new Map<PackedRows | undefined, AppliedChange[]>();
  for (const change of changes) {
    const block = change.before && 'heads' in change.before ? change.before : undefined;
    const group = byBlock.get(block) ?? [];
    byBlock.set(block, group);
    group.push(change);
  }
  const summaries = new Map<AppliedChange, Summary[]>();
  for (const [block, group] of byBlock) {
    const packed = block ? unpack({ heads: block.heads, bodies: block.bodies }, true) : [];
    for (const change of group) {
      const { key, before, after, managedFields } = change;
      const old = before && 'heads' in before ? packed.find((row) => row.key === key) : before;
      const object = objectOf(after);
      if (object) Object.assign(object.metadata, { managedFields });
      summaries.set(change, summarize(objectOf(old), object, true));
      yield;
    }
  }
  return summaries;
}
