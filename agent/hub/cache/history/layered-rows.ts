/** A snapshot with the changes after it, merged as they are read, so that nothing is packed again or held unpacked. */
import { setImmediate } from 'node:timers/promises';
import { copiesOfPage } from '../cached-list.ts';
import { type Block, RowStore, type RowUpdate, type StoredRow, unpack } from '../row-store.ts';
import { bytesOf, type Span, within } from './format.ts';
import { fromChangedRow, mayTouch, positionOf, type Steps } from './spans.ts';

/** The rows of one span, of which those after one position and up to another count. */
export interface Layer extends Pick<Span, 'filter'> {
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

/** An update of this many rows packs a few blocks again. */
const rowsPerStep = 256;

/** It is a `RowStore` in every way. An update or a snapshot first packs the layers in, unless `flatten` has. */
export class LayeredRows extends RowStore {
  #layers: Layer[];
  #steps: Steps | undefined;

  constructor(base: Block[], layers: Layer[]) {
    super(base);
    this.#layers = layers;
    this.bytes += bytesOfLayers(layers);
  }

  /** Reads go on meanwhile, since a layer that is laid over its own result changes nothing. */
  async flatten(): Promise<void> {
    while (this.#step()) await setImmediate();
  }

  override update(changes: Iterable<Entry>): RowUpdate[] {
    while (this.#step());
    return super.update(changes);
  }

  override snapshot(prefix?: string): Block[] {
    while (this.#step());
    return super.snapshot(prefix);
  }

  override read(prefix: string, withBodies: boolean): Iterable<StoredRow[]> {
    if (this.#layers.length === 0) return super.read(prefix, withBodies);
    const base: Run = {
      blocks: super.snapshot(prefix),
      open: (block) => unpack(block, withBodies).map((row) => [row.key, row]),
    };
    const runs = [base, ...this.#layersOf(prefix).map((layer) => runOf(layer, withBodies))];
    return (function* () {
      for (const entries of merge(runs))
        yield entries.flatMap(([key, row]) => (row && key.startsWith(prefix) ? [row] : []));
    })();
  }

  override measure(prefix: string, withBodies: boolean): { total: number; largest: number } {
    const sum = super.measure(prefix, withBodies);
    for (const { blocks } of this.#layersOf(prefix)) {
      const { total, largest } = new RowStore(blocks).measure('', withBodies);
      sum.total += total;
      // A block of each layer is open at a time.
      sum.largest += largest / copiesOfPage;
    }
    return sum;
  }

  /** A longer name that begins with the asked one may be left behind. The list's own test of the name drops it. */
  #layersOf(prefix: string): Layer[] {
    return this.#layers
      .filter((layer) => mayTouch(layer, prefix))
      .map((layer) => ({ ...layer, blocks: within(layer.blocks, prefix) }));
  }

  /** Returns whether more is to be done. */
  #step(): boolean {
    return this.#layers.length > 0 && !(this.#steps ??= this.#flatten()).next().done;
  }

  *#flatten(): Steps {
    const batch: Entry[] = [];
    for (const entries of merge(this.#layers.map((layer) => runOf(layer, true)))) {
      if (batch.push(...entries) >= rowsPerStep) super.update(batch.splice(0));
      yield;
    }
    super.update(batch);
    this.bytes -= bytesOfLayers(this.#layers);
    this.#layers = [];
  }
}

export function bytesOfLayers(layers: Layer[]): number {
  return bytesOf(layers.flatMap(({ blocks }) => blocks));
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
