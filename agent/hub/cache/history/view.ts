/** What one read sees of one list: the files that are not void, and what the owner has not saved yet. */
import { ignoreNotFound } from '../../../../shared/base/errors.ts';
import type { StoredFile } from '../../store/index.ts';
import type { Block } from '../row-store.ts';
import type { ClusterFiles } from './cluster-files.ts';
import {
  bytesOf,
  decodeFile,
  isBlock,
  isSnapshot,
  periodOf,
  type Span,
  type Table,
  within,
} from './format.ts';
import { type Label, type Labelled, parseLabels, unabsorbed, withdrawnUpTo } from './labels.ts';

/** A bucket answers this many reads about as fast as one. */
const readsAtOnce = 8;

export interface ReadOptions {
  signal?: AbortSignal;
  /** It is awaited before this many more bytes of rows are held, and may throw to refuse them. */
  reserve?(bytes: number): Promise<void> | void;
}

export interface Unsaved {
  term: string;
  spans: Span[];
  /** The list has been withdrawn, and the files do not say so yet. */
  isWithdrawn: boolean;
  /** The end of a chain whose watch is in sync. */
  live?: Span;
}

/** A file, or what would become one. It yields the list's spans or snapshots, and none if it is gone. */
export interface Source extends Pick<Label, 'term' | 'stamp' | 'fromMs' | 'toMs'> {
  read(): Promise<Span[]>;
}

export interface View {
  /** Both are oldest first. */
  checkpoints: Source[];
  segments: Source[];
  live: Span | undefined;
  /** The blocks that may hold keys with this prefix. It is undefined if a piece is gone. */
  load(table: Table, extent?: { prefix: string; withBodies: boolean }): Promise<Block[] | undefined>;
}

export async function mapConcurrently<T, R>(items: T[], map: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += readsAtOnce)
    results.push(...(await Promise.all(items.slice(start, start + readsAtOnce).map(map))));
  return results;
}

/** `unsaved` is from before this call, so that a save in between hides nothing. */
export async function openView(
  store: ClusterFiles,
  list: string,
  unsaved: Unsaved | undefined,
  options: ReadOptions,
  isWanted: (span: Span) => boolean = () => true,
): Promise<View> {
  const { signal } = options;
  const files = new Map<string, StoredFile>();
  const listLabels = async (): Promise<Labelled<StoredFile>[]> => {
    const listed = await store.list(signal);
    for (const file of listed) files.set(file.label, file);
    return parseLabels(listed);
  };
  const labels = unsaved?.isWithdrawn ? [] : await listLabels();
  const upTo = withdrawnUpTo(labels, list);
  const readFile = async (file: StoredFile): Promise<Span[] | undefined> => {
    const bytes = await ignoreNotFound(store.read(file, signal));
    return bytes && decodeFile<Span>(bytes);
  };

  const read = async (label: Labelled<StoredFile>, tried = new Set<string>()): Promise<Span[]> => {
    const spans = await readFile(label.file);
    if (spans) return spans.filter((span) => span.list === list && span.born > upTo && isWanted(span));
    if (label.kind !== 'segment') return [];
    // A later segment may have absorbed it since the listing. If it is torn, the one that it absorbed may be left.
    tried.add(label.file.name);
    const other = (await listLabels()).findLast(
      ({ kind, term, index, file }) =>
        kind === 'segment' && term === label.term && index === label.index && !tried.has(file.name),
    );
    return other ? read(other, tried) : [];
  };
  const toSource = (label: Labelled<StoredFile>): Source => ({ ...label, read: () => read(label) });
  const inMemory = (spans: Span[]): Source[] =>
    unsaved && spans.length > 0
      ? [{ term: unsaved.term, stamp: Infinity, ...periodOf(spans), read: async () => spans }]
      : [];

  const valid = labels.filter(({ stamp }) => stamp > upTo);
  const segments = valid.filter(({ kind }) => kind === 'segment');
  const own = unsaved?.spans.filter(isWanted) ?? [];
  return {
    checkpoints: [
      ...valid.filter(({ kind, lists }) => kind === 'checkpoint' && lists.includes(list)).map(toSource),
      ...inMemory(own.filter(isSnapshot)),
    ],
    segments: [...unabsorbed(segments).map(toSource), ...inMemory(own.filter((span) => !isSnapshot(span)))],
    live: unsaved?.live,
    async load(table, extent) {
      const loaded = await mapConcurrently(within(table, extent?.prefix), async (item) => {
        if (isBlock(item)) return [{ ...item, loose: new Map(item.loose) }];
        const file = files.get(item.label);
        const [piece] = (file && (await readFile(file))) ?? [];
        if (!piece) return undefined;
        const blocks = within(piece.rows, extent?.prefix).filter(isBlock);
        if (!extent) return blocks;
        if (!extent.withBodies) for (const block of blocks) block.bodies = '';
        await options.reserve?.(bytesOf(blocks));
        return blocks;
      });
      return loaded.every((blocks) => blocks !== undefined) ? loaded.flat() : undefined;
    },
  };
}
