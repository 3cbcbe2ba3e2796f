import { gunzipSync, gzipSync } from 'node:zlib';
import type { ObjectMeta } from '../../../shared/kube/objects.ts';
import { unpackedBytes } from '../../../shared/member/page.ts';

/** One object, as JSON in two parts, so that a table need not open the larger. */
export interface StoredRow {
  key: string;
  head: string;
  body: string;
}

/** A run of consecutive rows. Neighbours are alike, so together they compress many times better than each alone. */
export interface Block {
  /** It holds the keys from this one up to the next block's. */
  from: string;
  /**
   * Both are gzipped lines, and in `heads` keys and heads alternate. They are Latin-1 strings, since a small Buffer
   * pins a whole slab.
   */
  heads: string;
  bodies: string;
  /** Changes that are not packed yet. Undefined is a deletion. */
  loose: Map<string, StoredRow | undefined>;
}

/** What an update did to one key. */
export interface RowUpdate {
  key: string;
  /** The row that was replaced, or the block in whose packed part it is, if it existed. Neither needs unpacking now. */
  before: StoredRow | PackedRows | undefined;
  after: StoredRow | undefined;
}

export type PackedRows = Pick<Block, 'heads' | 'bodies'>;

/** Packing a block of this many rows takes a few milliseconds. */
const blockRows = 128;
/** Large objects make blocks of fewer rows, since a block is always opened whole. */
const blockBytes = 1 << 20;
/** A block is packed again after this many changes. Until then they take their full size. */
const maxLoose = 16;
/** What V8 adds to a block or a loose row, roughly. */
const overheadBytes = 300;

/** These keys sort in the order of an API server's lists. */
export function keyOf({ namespace, name }: ObjectMeta): string {
  return namespace ? `${namespace}/${name}` : name;
}

export class RowStore {
  bytes: number;
  readonly #blocks: Block[];

  constructor(blocks = [pack('', [])]) {
    this.#blocks = blocks;
    this.bytes = sizeOf(blocks);
  }

  update(changes: Iterable<[key: string, row: StoredRow | undefined]>): RowUpdate[] {
    const touched = new Set<Block>();
    const updates: RowUpdate[] = [];
    for (const [key, row] of changes) {
      const block = this.#blocks[this.#indexOf(key)];
      if (!block) continue;
      if (!touched.has(block)) this.bytes -= sizeOf([block]);
      touched.add(block);
      updates.push({ key, before: block.loose.has(key) ? block.loose.get(key) : block, after: row });
      block.loose.set(key, row);
    }
    for (const block of touched) {
      const isDue = block.loose.size >= maxLoose || looseBytes(block, true) > blockBytes;
      const blocks = isDue ? repack(block) : [block];
      this.#blocks.splice(this.#indexOf(block.from), 1, ...blocks);
      this.bytes += sizeOf(blocks);
    }
    return updates;
  }

  /** The blocks that may hold keys with this prefix, as they are at this call. */
  snapshot(prefix = ''): Block[] {
    return this.#range(prefix).map((block) => ({ ...block, loose: new Map(block.loose) }));
  }

  /** The rows whose keys start with `prefix`, as they are at this call, a block at a time. */
  read(prefix: string, withBodies: boolean): Iterable<StoredRow[]> {
    const blocks = this.snapshot(prefix);
    return (function* () {
      for (const block of blocks) yield unpack(block, withBodies).filter(({ key }) => key.startsWith(prefix));
    })();
  }

  /** How much JSON `read` would open: in all, and for its largest block. */
  measure(prefix: string, withBodies: boolean): { total: number; largest: number } {
    let [total, largest] = [0, 0];
    for (const block of this.#range(prefix)) {
      const parts = withBodies ? [block.heads, block.bodies] : [block.heads];
      let bytes = looseBytes(block, withBodies);
      for (const packed of parts) bytes += unpackedBytes(Buffer.from(packed.slice(-4), 'latin1'));
      total += bytes;
      largest = Math.max(largest, bytes);
    }
    return { total, largest };
  }

  #range(prefix: string): Block[] {
    return this.#blocks.slice(this.#indexOf(prefix), this.#indexOf(`${prefix}\uffff`) + 1);
  }

  #indexOf(key: string): number {
    let [low, high] = [0, this.#blocks.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if ((this.#blocks[middle]?.from ?? '') <= key) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}

function sizeOf(blocks: Block[]): number {
  let bytes = 0;
  for (const block of blocks) {
    const { heads, bodies, loose } = block;
    bytes += overheadBytes * (1 + loose.size) + heads.length + bodies.length + looseBytes(block, true);
  }
  return bytes;
}

function looseBytes({ loose }: Block, withBodies: boolean): number {
  let bytes = 0;
  for (const row of loose.values()) if (row) bytes += row.head.length + (withBodies ? row.body.length : 0);
  return bytes;
}

/** An empty block is dropped, and the one before it takes over its keys. The first block therefore always stays. */
export function repack(block: Block): Block[] {
  const rows = unpack(block, true);
  if (rows.length === 0) return block.from === '' ? [pack('', [])] : [];
  return [...packRows(rows, block.from)];
}

/** Packs rows that are in the order of their keys, a block at a time. */
export function* packRows(rows: StoredRow[], from = rows[0]?.key ?? ''): Generator<Block> {
  const evenRows = Math.ceil(rows.length / Math.ceil(rows.length / blockRows));
  for (let start = 0, end = 0; start < rows.length; start = end) {
    for (let bytes = 0; end < rows.length && end - start < evenRows && bytes < blockBytes; end++)
      bytes += (rows[end]?.head.length ?? 0) + (rows[end]?.body.length ?? 0);
    yield pack(start === 0 ? from : (rows[start]?.key ?? ''), rows.slice(start, end));
  }
}

/** At level 3 a block of pods is a third larger, and is packed no faster. */
export function packLines(lines: string[]): string {
  return lines.length > 0 ? gzipSync(lines.join('\n'), { level: 6 }).toString('latin1') : '';
}

export function unpackLines(packed: string): string[] {
  return packed ? gunzipSync(Buffer.from(packed, 'latin1')).toString().split('\n') : [];
}

function pack(from: string, rows: StoredRow[]): Block {
  return {
    from,
    heads: packLines(rows.flatMap(({ key, head }) => [JSON.stringify(key), head])),
    bodies: packLines(rows.map(({ body }) => body)),
    loose: new Map(),
  };
}

export function unpack(
  { heads, bodies, loose }: PackedRows & Partial<Pick<Block, 'loose'>>,
  withBodies: boolean,
): StoredRow[] {
  const [headLines, bodyLines] = [unpackLines(heads), withBodies ? unpackLines(bodies) : []];
  const rows: StoredRow[] = [];
  for (let index = 0; 2 * index < headLines.length; index++) {
    const key = JSON.parse(headLines[2 * index] ?? '') as string;
    if (!loose?.has(key))
      rows.push({ key, head: headLines[2 * index + 1] ?? '', body: bodyLines[index] ?? '' });
  }
  if (!loose?.size) return rows;
  for (const row of loose.values()) if (row) rows.push(row);
  return rows.sort((a, b) => (a.key < b.key ? -1 : 1));
}
