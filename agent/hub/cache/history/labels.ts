/** The names of a cluster's files, and what follows from them alone: which files a read needs, and which may go. */
import { hash } from 'node:crypto';

const kinds = {
  /** The whole state of some lists. */
  c: 'checkpoint',
  /** What happened to the cluster's lists. */
  s: 'segment',
  /** An empty file, which voids what was stored of a list before it. */
  w: 'withdrawal',
  /** A piece of a large checkpoint. */
  b: 'blocks',
  /** A piece of a large segment: changed rows, or their summaries. */
  r: 'rows',
  n: 'summaries',
} as const;

export type Kind = (typeof kinds)[keyof typeof kinds];

export interface Label {
  kind: Kind;
  /** The random ID of the term of ownership that wrote the file. */
  term: string;
  /**
   * It orders a cluster's files. It follows the time of what they hold, but never goes back. A piece has the stamp of
   * the file that refers to it.
   */
  stamp: number;
  /** For a segment, the stamp of the first segment that it has absorbed, or its own. For a piece, its number. */
  index: number;
  fromMs: number;
  toMs: number;
  /** A segment names no lists, and neither does a withdrawal of all. */
  lists: string[];
}

/** A label has room for this many. */
export const maxListsInLabel = 10;
/** A list in which little happens gets a checkpoint this often, so that its older files can expire. */
export const checkpointEveryMs = 6 * 3_600_000;
/** A list's later changes follow a newer checkpoint. So a list that is no longer followed keeps no further segments. */
const reachMs = checkpointEveryMs + 2 * 3_600_000;

export function listIdOf(list: string): string {
  return hash('sha256', list).slice(0, 12);
}

export function formatLabel({ kind, term, stamp, index, fromMs, toMs, lists }: Label): string {
  const letter = Object.entries(kinds).find(([, name]) => name === kind)?.[0];
  const numbers = [stamp, index, Math.floor(fromMs), Math.ceil(toMs)].map((n) => Math.max(n, 0).toString(36));
  return [letter, term, ...numbers, ...lists].join('-');
}

export type Labelled<File> = Label & { file: File };

/** The files whose labels are of this format, oldest first. */
export function parseLabels<File extends { label: string }>(files: readonly File[]): Labelled<File>[] {
  const labels: Labelled<File>[] = [];
  for (const file of files) {
    if (!/^[cswbrn](-[0-9a-z]+){5,}$/.test(file.label)) continue;
    const [letter, term = '', ...rest] = file.label.split('-');
    const [stamp = 0, index = 0, fromMs = 0, toMs = 0] = rest.splice(0, 4).map((text) => parseInt(text, 36));
    labels.push({
      file,
      kind: kinds[letter as keyof typeof kinds],
      term,
      stamp,
      index,
      fromMs,
      toMs,
      lists: rest,
    });
  }
  return labels.sort((a, b) => a.stamp - b.stamp || (a.term < b.term ? -1 : Number(a.term > b.term)));
}

/** A file must be there before any of a lower precedence: a withdrawal before what it voids, and a piece before its whole. */
export function precedenceOf(file: { label: string }): number {
  const kind = parseLabels([file])[0]?.kind;
  if (kind === 'withdrawal') return 2;
  return kind === 'blocks' || kind === 'rows' || kind === 'summaries' ? 1 : 0;
}

/** Leaves out each segment that a later one holds whole. They come and stay oldest first. */
export function unabsorbed<Segment extends Label>(segments: Segment[]): Segment[] {
  const absorbedFrom = new Map<string, number>();
  const kept: Segment[] = [];
  for (const segment of segments.toReversed()) {
    if (segment.index >= (absorbedFrom.get(segment.term) ?? Infinity)) continue;
    absorbedFrom.set(segment.term, segment.index);
    kept.push(segment);
  }
  return kept.reverse();
}

/** The stamp up to which a list is void. Without a list, it is the stamp up to which all are. */
export function withdrawnUpTo(labels: Label[], list?: string): number {
  const isOfList = ({ kind, lists: [named = list] }: Label): boolean =>
    kind === 'withdrawal' && named === list;
  return labels.findLast(isOfList)?.stamp ?? -Infinity;
}

/**
 * For each of one cluster's files, the latest moment for which it is needed: infinity for the last state and for a
 * file that is not the log's, and minus infinity once it is superseded or withdrawn.
 */
export function neededUntil<File extends { label: string }>(files: readonly File[]): Map<File, number> {
  const labels = parseLabels(files);
  const byKind = (kind: Kind): Label[] => labels.filter((label) => label.kind === kind);
  const [segments, withdrawals, blocks] = [byKind('segment'), byKind('withdrawal'), byKind('blocks')];
  const standing = new Set(unabsorbed(segments));
  const isVoid = ({ stamp }: Label, list?: string): boolean => stamp <= withdrawnUpTo(withdrawals, list);

  // A checkpoint serves a list until the next one. If that is another owner's, its own term may go on beside it.
  const uses: { checkpoint: Label; list: string; untilMs: number }[] = [];
  const later = new Map<string, Label>();
  const termEnds = new Map(segments.map(({ term, toMs }) => [term, toMs]));
  for (const checkpoint of byKind('checkpoint').reverse()) {
    const { term, toMs } = checkpoint;
    const termEndMs =
      term === segments.at(-1)?.term ? Infinity : Math.min(termEnds.get(term) ?? toMs, toMs + reachMs);
    for (const list of checkpoint.lists.filter((each) => !isVoid(checkpoint, each))) {
      const [next, nextOwn] = [later.get(list), later.get(`${term} ${list}`)];
      const untilMs = Math.max(toMs, next?.toMs ?? Infinity, nextOwn?.toMs ?? termEndMs);
      uses.push({ checkpoint, list, untilMs });
      later.set(list, checkpoint).set(`${term} ${list}`, checkpoint);
    }
  }
  const latestUse = (test: (checkpoint: Label, list: string) => boolean, leastMs: number): number =>
    uses.reduce(
      (ms, use) => (use.untilMs > ms && test(use.checkpoint, use.list) ? use.untilMs : ms),
      leastMs,
    );

  const needOf = (label: Label): number => {
    const { kind, term, stamp, fromMs, toMs, lists } = label;
    const isOwn = (checkpoint: Label): boolean => checkpoint.term === term && checkpoint.stamp === stamp;
    const isBase = (checkpoint: Label): boolean =>
      checkpoint.term === term && checkpoint.stamp < stamp && fromMs <= checkpoint.toMs + reachMs;
    if (kind === 'withdrawal')
      return labels.some((other) => other.kind !== kind && other.stamp <= stamp) ? Infinity : toMs;
    if (kind === 'checkpoint') return latestUse(isOwn, -Infinity);
    if (isVoid(label, lists[0])) return -Infinity;
    if (kind === 'summaries') return toMs;
    if (kind === 'rows')
      return latestUse((checkpoint, list) => list === lists[0] && isBase(checkpoint), toMs);
    if (kind === 'segment') return standing.has(label) ? latestUse(isBase, toMs) : -Infinity;
    // The newest blocks may be those of a checkpoint that is still being written.
    const isNewer = (other: Label): boolean => other.stamp > stamp && other.lists.includes(lists[0] ?? '');
    const isNewest = !blocks.some(isNewer) && !uses.some(({ checkpoint }) => isNewer(checkpoint));
    return isNewest ? Infinity : latestUse(isOwn, toMs);
  };
  const needs = new Map(files.map((file) => [file, Infinity]));
  for (const label of labels) needs.set(label.file, needOf(label));
  return needs;
}
