/** A snapshot with the changes after it, merged as they are read, so that nothing is packed again or held unpacked. */
import { type Block, RowStore, type StoredRow, unpack } from '../row-store.ts';
import { fromChangedRow, positionOf } from './spans.ts';

/** The rows of one span, of which those after one position and up to another count. */
export interface Layer {
  blocks: Block[];
  after: number;
  upTo: number;
}

type Entry = [key: string, row: StoredRow | undefined];

/** Blocks in the order of their keys, and how to open one. */
interface Run {
  blocks: Block[];
  open(block: Block): Entry[];
}

/** It can be read, but not updated. */
export class LayeredRows extends RowStore {
  readonly #layers: Layer[];

  constructor(base: Block[], layers: Layer[]) {
    super(base);
    this.#layers = layers;
  }

  override *read(prefix: string, withBodies: boolean): Iterable<StoredRow[]> {
    const base: Run = {
      blocks: this.snapshot(prefix),
      open: (block) => unpack(block, withBodies).map((row) => [row.key, row]),
    };
    for (const entries of merge([base, ...this.#layers.map((layer) => runOf(layer, withBodies))]))
      yield entries.flatMap(([key, row]) => (row && key.startsWith(prefix) ? [row] : []));
  }

  override measure(prefix: string, withBodies: boolean): { total: number; largest: number } {
    const sum = super.measure(prefix, withBodies);
    for (const { blocks } of this.#layers) {
      const { total, largest } = new RowStore(blocks).measure('', withBodies);
      sum.total += total;
      sum.largest = Math.max(sum.largest, largest);
    }
    return sum;
  }
}

/** The last version of each changed key, in batches in the order of the keys. */
export function mergeLayers(layers: Layer[]): Iterable<Entry[]> {
  return merge(layers.map((layer) => runOf(layer, true)));
}

function runOf({ blocks, after, upTo }: Layer, withBodies: boolean): Run {
  const counts = (position: number): boolean => position > after && position <= upTo;
  return {
    blocks,
    open: (block) =>
      unpack(block, withBodies)
        .filter((row) => counts(positionOf(row)))
        .map((row) => [row.key, fromChangedRow(row)]),
  };
}

/** Later runs win. Blocks are opened in the order of their first keys, after which every earlier key is settled. */
function* merge(runs: Run[]): Generator<Entry[]> {
  const cursors = runs.map((run) => ({ run, entries: [] as Entry[], next: 0 }));
  const blocks = cursors
    .flatMap((cursor) => cursor.run.blocks.map((block) => ({ cursor, block })))
    .sort((a, b) => (a.block.from < b.block.from ? -1 : Number(a.block.from > b.block.from)));
  for (const [index, { cursor, block }] of blocks.entries()) {
    cursor.entries = cursor.entries.slice(cursor.next).concat(cursor.run.open(block));
    cursor.next = 0;
    const bound = blocks[index + 1]?.block.from;
    const settled = new Map<string, StoredRow | undefined>();
    for (const each of cursors) {
      for (
        let entry;
        (entry = each.entries[each.next]) && (bound === undefined || entry[0] < bound);
        each.next++
      )
        settled.set(...entry);
      if (each.next > 0 && each.next === each.entries.length) [each.entries, each.next] = [[], 0];
    }
    yield [...settled].sort(([a], [b]) => (a < b ? -1 : 1));
  }
}
