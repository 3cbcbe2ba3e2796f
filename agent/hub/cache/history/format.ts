/**
 * What the files hold. Every later release must read this: it may add properties, and must change none.
 *
 * A file is the length of its header in four bytes, the header as gzipped JSON, and then the blocks that the header
 * mentions, in that order. A checkpoint's header is an array of snapshots, a segment's of spans, and a piece's of one
 * object with `rows`.
 */
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Period } from '../../../../shared/member/changes.ts';
import type { ApiResource } from '../../../../shared/member/member.ts';
import type { Column } from '../../../../shared/member/page.ts';
import type { Fault } from '../../../../shared/tunnel/messages.ts';
import type { Block } from '../row-store.ts';

/** Some blocks that are in a file of their own. */
export interface Piece {
  label: string;
  /** The `from` of the first. */
  from: string;
}

export type Table = (Block | Piece)[];

/** A time in which a watch was lost or behind. */
export interface Break {
  /** The last state that was confirmed before it, and when. */
  position: number;
  fromMs: number;
  fault: Fault;
  /** Set if the cluster was down in it, or its owner was killed. */
  isBlind?: true;
  /** The first state that was confirmed after it, and when. An open break is repeated in the next span. */
  end?: { position: number; ms: number };
}

/**
 * A stretch of a chain, which is what one owner saw of one list from one watch and its resumptions. A chain begins with
 * a snapshot at position 1, each recorded change adds one, and its times never go back. A span from position 0 holds
 * the summaries of what a new list revealed, and no rows.
 */
export interface Span {
  list: string;
  /** The qualified name of what was listed. A name in `--remember` may come to mean another resource. */
  of?: string;
  chain: string;
  /** The stamp of the chain's first file. */
  born: number;
  /** It orders the spans and snapshots of a chain. */
  serial: number;
  /** The state of another chain that this one's first span continues, or was compared with. */
  origin?: { chain: string; position: number };
  /** The positions before and after it. */
  first: number;
  last: number;
  /** The last confirmations before it and in it. */
  fromMs: number;
  toMs: number;
  /** When the hub last heard anything, a backlog included, before it and in it. */
  heardFromMs: number;
  heardToMs: number;
  breaks: Break[];
  /** The version at its end. */
  version?: string;
  /** How many changes of timestamps alone the chain has left out so far. */
  skipped: number;
  /** Blocks whose heads are a line for each change, in order: `[atMs, version, RecordedChange without atMs]`. */
  summaries: Table;
  /** The changed rows by key, then by position. A head begins with the position, and is only that for a deletion. */
  rows: Table;
  /** A bit for each key and namespace in `rows`, by which a narrow read skips them. */
  filter?: string;
}

/** A span of no length, whose `rows` are the whole list, as the cache holds it. */
export interface Snapshot extends Span {
  resource: ApiResource;
  fieldSelector?: string;
  columns: Column[];
}

export const isSnapshot = (span: Span): span is Snapshot => 'resource' in span;

export const isBlock = (item: Block | Piece): item is Block => 'heads' in item;

export function bytesOf(table: Table): number {
  return table.reduce((sum, item) => sum + (isBlock(item) ? item.heads.length + item.bodies.length : 0), 0);
}

/** What may hold keys with this prefix. The versions of one key may lie on both sides of a block's `from`. */
export function within<Item extends Block | Piece>(table: Item[], prefix = ''): Item[] {
  const end = `${prefix}\uffff`;
  return table.filter(({ from }, index) => from <= end && (table[index + 1]?.from ?? end) >= prefix);
}

export function openBreakOf({ breaks }: Pick<Span, 'breaks'>): Break | undefined {
  return breaks.find(({ end }) => !end);
}

/** This allows for a round of the watch before a hand-over and another after it. */
const longestBridgeMs = 120_000;

/** Whether a resumed watch makes up for the break, which is then no gap. Time in which the hub was blind stays one. */
export function isBridged({ fromMs, isBlind, end }: Break): boolean {
  return end !== undefined && !isBlind && end.ms - fromMs <= longestBridgeMs;
}

export function periodOf(spans: Span[]): Period {
  return {
    fromMs: spans.reduce((ms, { fromMs }) => Math.min(ms, fromMs), Infinity),
    toMs: spans.reduce((ms, { heardToMs }) => Math.max(ms, heardToMs), -Infinity),
  };
}

type Entry = Pick<Span, 'rows'> & Partial<Pick<Span, 'summaries'>>;
type EncodedTable = (Piece | [from: string, headBytes: number, bodyBytes: number])[];

/** The blocks must have no loose rows. */
export function encodeFile(entries: Entry[]): Buffer {
  const packed: string[] = [];
  const encode = (table: Table): EncodedTable =>
    table.map((item) => {
      if (!isBlock(item)) return item;
      packed.push(item.heads, item.bodies);
      return [item.from, item.heads.length, item.bodies.length];
    });
  const json = entries.map((entry) => ({
    ...entry,
    summaries: encode(entry.summaries ?? []),
    rows: encode(entry.rows),
  }));
  const header = gzipSync(JSON.stringify(json));
  const length = Buffer.alloc(4);
  length.writeUInt32BE(header.length);
  return Buffer.concat([length, header, Buffer.from(packed.join(''), 'latin1')]);
}

export function decodeFile<T extends Entry>(file: Buffer): T[] {
  let offset = 4 + file.readUInt32BE();
  const json = JSON.parse(gunzipSync(file.subarray(4, offset)).toString()) as Record<
    keyof Entry,
    EncodedTable
  >[];
  const take = (bytes: number): string => file.toString('latin1', offset, (offset += bytes));
  const decode = (table: EncodedTable): Table =>
    table.map((item) =>
      Array.isArray(item)
        ? { from: item[0], heads: take(item[1]), bodies: take(item[2]), loose: new Map() }
        : item,
    );
  return json.map(
    (entry) => ({ ...entry, summaries: decode(entry.summaries), rows: decode(entry.rows) }) as T,
  );
}
