import { gunzipSync, gzipSync } from 'node:zlib';
import type { ObjectMeta } from '../../../shared/kube/objects.ts';

/** One object, as JSON in two parts, so that a table need not open the larger. */
export interface Stored {
  key: string;
  head: string;
  body: string;
}

/** A run of keys. Neighbours are alike, so together they compress many times better than each alone. */
export interface Block {
  /** It holds the keys from this one up to the next block's. */
  from: string;
  /** Gzipped lines: key and head in turns, and the bodies. As Latin-1, since a small Buffer pins a whole slab. */
  heads: string;
  bodies: string;
  /** Changes that are not packed yet. Undefined is a deletion. */
  loose: Map<string, Stored | undefined>;
}

/** Packing a block takes a few milliseconds. */
const blockRows = 128;
/** So a block is packed once for this many changes, which meanwhile take their full size. */
const maxLoose = 16;
/** What V8 adds to a block or a loose row, roughly. */
const overheadBytes = 300;

/** The order of an API server's lists. */
export function keyOf({ namespace, name }: ObjectMeta): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** A list's objects, sorted and compressed. */
export class RowStore {
  readonly #blocks: Block[];
  #bytes: number;

  constructor(blocks = [pack('', [])]) {
    this.#blocks = blocks;
    this.#bytes = sum(blocks);
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Applies changes in their order. */
  update(changes: Iterable<[key: string, row: Stored | undefined]>): void {
    const touched = new Set<Block>();
    for (const [key, row] of changes) {
      const block = this.#blocks[this.#indexOf(key)];
      if (!block) continue;
      if (!touched.has(block)) this.#bytes -= sum([block]);
      touched.add(block);
      block.loose.set(key, row);
    }
    for (const block of touched) {
      const blocks = block.loose.size < maxLoose ? [block] : repack(block);
      this.#blocks.splice(this.#indexOf(block.from), 1, ...blocks);
      this.#bytes += sum(blocks);
    }
  }

  /** The blocks that may hold keys with this prefix, as they are at this call. */
  snapshot(prefix = ''): Block[] {
    return this.#blocks
      .slice(this.#indexOf(prefix), this.#indexOf(`${prefix}\uffff`) + 1)
      .map((block) => ({ ...block, loose: new Map(block.loose) }));
  }

  /** The rows whose keys start with `prefix`, as they are at this call, a block at a time. */
  read(prefix: string, withBodies: boolean): Iterable<Stored[]> {
    const blocks = this.snapshot(prefix);
    return (function* () {
      for (const block of blocks) yield unpack(block, withBodies).filter(({ key }) => key.startsWith(prefix));
    })();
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

function sum(blocks: Block[]): number {
  let bytes = 0;
  for (const { heads, bodies, loose } of blocks) {
    bytes += overheadBytes + heads.length + bodies.length;
    for (const row of loose.values()) bytes += overheadBytes + (row ? row.head.length + row.body.length : 0);
  }
  return bytes;
}

/** An empty block goes, and its keys fall to the one before. The first has none before it. */
function repack(block: Block): Block[] {
  const rows = unpack(block, true);
  const count = Math.max(Math.ceil(rows.length / blockRows), block.from === '' ? 1 : 0);
  return Array.from({ length: count }, (_, index) => {
    const share = rows.slice((rows.length * index) / count, (rows.length * (index + 1)) / count);
    return pack(index === 0 ? block.from : (share[0]?.key ?? ''), share);
  });
}

function pack(from: string, rows: Stored[]): Block {
  const packLines = (lines: string[]): string =>
    lines.length > 0 ? gzipSync(lines.join('\n'), { level: 3 }).toString('latin1') : '';
  return {
    from,
    heads: packLines(rows.flatMap(({ key, head }) => [JSON.stringify(key), head])),
    bodies: packLines(rows.map(({ body }) => body)),
    loose: new Map(),
  };
}

function unpack({ heads, bodies, loose }: Block, withBodies: boolean): Stored[] {
  const linesOf = (packed: string): string[] =>
    packed ? gunzipSync(Buffer.from(packed, 'latin1')).toString().split('\n') : [];
  const [headLines, bodyLines] = [linesOf(heads), withBodies ? linesOf(bodies) : []];
  const rows: Stored[] = [];
  for (let index = 0; 2 * index < headLines.length; index++) {
    const key = JSON.parse(headLines[2 * index] ?? '') as string;
    if (!loose.has(key))
      rows.push({ key, head: headLines[2 * index + 1] ?? '', body: bodyLines[index] ?? '' });
  }
  if (loose.size === 0) return rows;
  for (const row of loose.values()) if (row) rows.push(row);
  return rows.sort((a, b) => (a.key < b.key ? -1 : 1));
}
