import { randomBytes } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { ignoreNotFound } from '../../../../shared/base/errors.ts';
import type { Store, StoredFile } from '../../store/index.ts';
import { type Block, repack } from '../row-store.ts';
import { bytesOf, decodeFile, encodeFile, isBlock, periodOf, type Span, type Table } from './format.ts';
import {
  checkpointEveryMs,
  formatLabel,
  type Kind,
  type Label,
  type Labelled,
  maxListsInLabel,
  parseLabels,
} from './labels.ts';
import { append, smallTableBytes } from './spans.ts';

/** A read of one name opens one piece, and no file is much larger than this. */
const pieceBytes = 2 << 20;
/** Lists of up to this size share a checkpoint, so that a small cluster has few files. */
const smallListBytes = 256 << 10;
/** A segment of up to this size is written again with the next spans. */
const smallSegmentBytes = 64 << 10;

/** The snapshots that go into each checkpoint. */
export function bundle(snapshots: Span[]): Span[][] {
  const isSmall = ({ rows }: Span): boolean => bytesOf(rows) <= smallListBytes;
  const bundles = snapshots.filter((snapshot) => !isSmall(snapshot)).map((snapshot) => [snapshot]);
  const small = snapshots.filter(isSmall);
  while (small.length > 0) bundles.push(small.splice(0, maxListsInLabel));
  // Stamps must tell which of a list's snapshots is the later.
  const ids = snapshots.map(({ list }) => list);
  return new Set(ids).size === ids.length ? bundles : snapshots.map((snapshot) => [snapshot]);
}

/** Writes the files of one term, one call at a time. A label is never used again, not even after a failure. */
export class FileWriter {
  readonly term = randomBytes(6).readUIntBE(0, 6).toString(36);
  readonly #store: Store;
  readonly #cluster: string;
  #stamp: number | undefined;
  /** The last segment, while it may absorb the next. */
  #tail: Labelled<StoredFile> | undefined;

  constructor(store: Store, cluster: string) {
    this.#store = store;
    this.#cluster = cluster;
  }

  /** The files that exist. Later files get higher stamps than these. */
  async list(): Promise<Label[]> {
    const labels = parseLabels(await this.#store.list(this.#cluster));
    this.#stamp = Math.max(this.#stamp ?? 0, labels.at(-1)?.stamp ?? 0);
    return labels;
  }

  /** A stamp for what was heard at this time. */
  async nextStamp(ms: number): Promise<number> {
    if (this.#stamp === undefined) await this.list();
    return (this.#stamp = Math.max((this.#stamp ?? 0) + 1, Math.ceil(ms)));
  }

  async withdrawal(lists: string[]): Promise<void> {
    const nowMs = Date.now();
    const stamp = await this.nextStamp(nowMs);
    const label: Label = {
      kind: 'withdrawal',
      term: this.term,
      stamp,
      index: 0,
      fromMs: nowMs,
      toMs: nowMs,
      lists,
    };
    await this.#write(label, Buffer.alloc(0));
    // The next segment must not carry the void spans along.
    this.#tail = undefined;
  }

  async checkpoint(snapshots: Span[]): Promise<void> {
    const label = await this.#labelOf('checkpoint', snapshots);
    const entries = await this.#withPieces(label, snapshots, async (snapshot, store) => ({
      ...snapshot,
      rows: await store(snapshot.rows, 'blocks', smallListBytes),
    }));
    await this.#write({ ...label, lists: snapshots.map(({ list }) => list) }, encodeFile(entries));
  }

  async segment(added: Span[]): Promise<void> {
    const label = await this.#labelOf('segment', added);
    const isYoung = this.#tail && label.toMs - this.#tail.fromMs < checkpointEveryMs;
    const bytes = isYoung && this.#tail && (await ignoreNotFound(this.#store.read(this.#tail.file)));
    const absorbed = bytes ? this.#tail : undefined;
    const spans = bytes ? decodeFile<Span>(bytes) : [];
    const fresh = await this.#withPieces(label, added, async (span, store) => ({
      ...span,
      summaries: await store(span.summaries, 'summaries', smallTableBytes),
      rows: await store(span.rows, 'rows', smallTableBytes),
    }));
    for (const span of fresh) append(spans, span);
    const whole = { ...label, ...periodOf(spans), index: absorbed?.index ?? label.stamp };
    const file = await this.#write(whole, encodeFile(spans));
    this.#tail = file.bytes <= smallSegmentBytes ? { ...whole, file } : undefined;
    // If this fails, the labels show that the file is superseded.
    if (absorbed) await this.#store.delete(absorbed.file).catch(() => {});
  }

  async #labelOf(kind: Kind, spans: Span[]): Promise<Label> {
    const period = periodOf(spans);
    return {
      kind,
      term: this.term,
      stamp: await this.nextStamp(period.toMs),
      index: 0,
      ...period,
      lists: [],
    };
  }

  /** Moves large tables into pieces. If one cannot be written, the others are deleted, as nothing will refer to them. */
  async #withPieces(
    { term, stamp }: Label,
    spans: Span[],
    convert: (
      span: Span,
      store: (table: Table, kind: Kind, maxBytes: number) => Promise<Table>,
    ) => Promise<Span>,
  ): Promise<Span[]> {
    const [converted, written] = [[] as Span[], [] as StoredFile[]];
    const store = async (span: Span, table: Table, kind: Kind, maxBytes: number): Promise<Table> => {
      const [pieces, blocks] = [[] as Table, [] as Block[]];
      let bytes = 0;
      const flush = async (): Promise<void> => {
        const label = { kind, term, stamp, index: written.length, ...periodOf([span]), lists: [span.list] };
        const file = await this.#write(label, encodeFile([{ rows: blocks }]));
        written.push(file);
        pieces.push({ label: file.label, from: blocks[0]?.from ?? '' });
        [blocks.length, bytes] = [0, 0];
      };
      for (const block of table.filter(isBlock)) {
        const packed = block.loose.size > 0 ? repack(block) : [block];
        if (block.loose.size > 0) await setImmediate();
        blocks.push(...packed);
        if ((bytes += bytesOf(packed)) >= pieceBytes) await flush();
      }
      if (bytes > (pieces.length > 0 ? 0 : maxBytes)) await flush();
      return [...pieces, ...blocks];
    };
    try {
      for (const span of spans) converted.push(await convert(span, (...rest) => store(span, ...rest)));
      return converted;
    } catch (error) {
      await Promise.allSettled(written.map((file) => this.#store.delete(file)));
      throw error;
    }
  }

  #write(label: Label, bytes: Buffer): Promise<StoredFile> {
    return this.#store.write(this.#cluster, formatLabel(label), bytes);
  }
}
