/** Makes the tables of a span from changes, and joins small spans. */
import { crc32 } from 'node:zlib';
import { parseJson, stringifyJson } from '../../../../shared/base/json.ts';
import { type ChangeSummary, summarizeChange } from '../../../../shared/kube/change-summary.ts';
import type { KubeObject, ObjectMeta } from '../../../../shared/kube/objects.ts';
import type { RecordedChange } from '../../../../shared/member/changes.ts';
import { type Block, packLines, packRows, type StoredRow, unpack, unpackLines } from '../row-store.ts';
import { bytesOf, isBlock, isSnapshot, type Span, type Table } from './format.ts';

/** Long work yields after each step, which takes at most a few milliseconds. */
export type Steps<Result = void> = Generator<void, Result>;

/** A change without its time. The version tells it from other changes of its object. */
export type Summary = [version: string | undefined, change: Omit<RecordedChange, 'atMs'>];

/** A table of up to this size stays in its segment, and may be packed again with the next changes. */
export const smallTableBytes = 32 << 10;
/** Changed rows of up to this size are replayed in some tens of milliseconds. */
export const cheapReplayBytes = 256 << 10;
export const summariesPerBlock = 1000;
/** One read in sixteen opens rows that it does not need. */
const filterBitsPerKey = 16;
/** A thousand summaries are held unpacked at a time, so a member must not choose their size. Real ones are far smaller. */
const [maxNameLength, maxLabelsLength] = [1024, 8192];

/** Returns nothing if only timestamps changed. Another object under the same name is a deletion and a creation. */
export function summarize(
  before: KubeObject | undefined,
  after: KubeObject | undefined,
  isOneWrite: boolean,
): Summary[] {
  if (before && after && before.metadata.uid !== after.metadata.uid)
    return [...summarize(before, undefined, false), ...summarize(undefined, after, isOneWrite)];
  const metadata = (after ?? before)?.metadata;
  if (!metadata) return [];
  let summary: ChangeSummary | undefined;
  try {
    summary = summarizeChange(before, after, isOneWrite);
  } catch {
    // An object that cannot be compared, such as one nested too deeply, must not end the list's history.
    summary = { type: before ? 'modified' : 'created' };
  }
  return summary ? [withinLimits(metadata, summary)] : [];
}

function withinLimits(
  { namespace, name, labels, resourceVersion }: ObjectMeta,
  summary: ChangeSummary,
): Summary {
  const cut = (text: unknown): string | undefined =>
    typeof text === 'string' ? text.slice(0, maxNameLength) : undefined;
  const change: Summary[1] = { namespace: cut(namespace), name: cut(name) ?? '', labels, ...summary };
  if (stringifyJson([labels, summary.oldLabels]).length > maxLabelsLength)
    Object.assign(change, { labels: undefined, oldLabels: undefined, hasUnknownLabels: true });
  // It is copied, since an excerpt keeps the whole of its text alive.
  return parseJson(stringifyJson([cut(resourceVersion), change])) as Summary;
}

export function objectOf(row: StoredRow | undefined): KubeObject | undefined {
  return row && (parseJson(row.body) as KubeObject);
}

export function toLine([version, change]: Summary, atMs: number, sinceMs?: number): string {
  return stringifyJson([atMs, version, { ...change, sinceMs }]);
}

export function fromLine(line: string): [version: string, change: RecordedChange] {
  const [atMs, version, change] = parseJson(line) as [number, string, RecordedChange];
  change.atMs = atMs;
  return [version, change];
}

export const timeOfLine = (line: string): number => parseFloat(line.slice(1, 32));

export function packSummaries(lines: string[]): Block {
  return { from: '', heads: packLines(lines), bodies: '', loose: new Map() };
}

export function toChangedRow(key: string, position: number, row: StoredRow | undefined): StoredRow {
  return { key, head: `${position}${row?.head ?? ''}`, body: row?.body ?? '' };
}

export const positionOf = ({ head }: StoredRow): number => parseInt(head, 10);

export function fromChangedRow({ key, head, body }: StoredRow): StoredRow | undefined {
  const start = head.indexOf('[');
  return start < 0 ? undefined : { key, head: head.slice(start), body };
}

/** Both are in the order of the changes. The rows are sorted, since neighbours compress well and reads skip by key. */
export function* packTables(
  lines: string[],
  rows: StoredRow[],
): Steps<Pick<Span, 'summaries' | 'rows' | 'filter'>> {
  const tables = { summaries: [] as Table, rows: [] as Table };
  for (let start = 0; start < lines.length; start += summariesPerBlock) {
    tables.summaries.push(packSummaries(lines.slice(start, start + summariesPerBlock)));
    yield;
  }
  for (const block of packRows(rows.toSorted((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key))))) {
    tables.rows.push(block);
    yield;
  }
  return { ...tables, filter: tables.rows.length > 1 ? filterOf(rows) : undefined };
}

function filterOf(rows: StoredRow[]): string {
  const prefixes = new Set(rows.flatMap(({ key }) => [key, key.slice(0, key.indexOf('/') + 1)]));
  const bits = Buffer.alloc((prefixes.size * filterBitsPerKey) / 8);
  for (const prefix of prefixes) {
    const bit = crc32(prefix) % (bits.length * 8);
    bits.writeUInt8(bits.readUInt8(bit >> 3) | (1 << (bit & 7)), bit >> 3);
  }
  return bits.toString('base64');
}

/** Whether the span may have changed this object, this namespace (with its slash), or, for no prefix, anything. */
export function mayTouch({ filter }: Pick<Span, 'filter'>, prefix: string): boolean {
  if (!filter || prefix === '') return true;
  const bits = Buffer.from(filter, 'base64');
  const bit = crc32(prefix) % (bits.length * 8);
  return (bits.readUInt8(bit >> 3) & (1 << (bit & 7))) !== 0;
}

/** Adds a span to these. It is joined to the one that it continues if that is cheap and `isFree` allows it. */
export function append(spans: Span[], next: Span, isFree: (span: Span) => boolean = () => true): void {
  const index = spans.findLastIndex(
    (span) => span.chain === next.chain && span.first > 0 && !isSnapshot(span),
  );
  const previous = spans[index];
  const joined = previous && !isSnapshot(next) && isFree(previous) && join(previous, next);
  if (joined) spans[index] = joined;
  else spans.push(next);
}

function join(a: Span, b: Span): Span | undefined {
  const isContinued = a.last === b.first && a.toMs === b.fromMs && a.heardToMs === b.heardFromMs;
  if (!isContinued || a.serial >= b.serial) return undefined;
  const { origin, first, fromMs, heardFromMs } = a;
  const breaks = [...a.breaks.filter(({ end }) => end), ...b.breaks];
  const joined = { ...b, origin, first, fromMs, heardFromMs, breaks };
  if (a.first === a.last) return joined;
  if (b.first === b.last) return { ...joined, summaries: a.summaries, rows: a.rows, filter: a.filter };
  const [summaries, rows] = [a.summaries.concat(b.summaries), a.rows.concat(b.rows)];
  if (!summaries.every(isBlock) || !rows.every(isBlock)) return undefined;
  if (bytesOf(summaries) + bytesOf(rows) > smallTableBytes) return undefined;
  const steps = packTables(
    summaries.flatMap(({ heads }) => unpackLines(heads)),
    rows.flatMap((block) => unpack(block, true)),
  );
  for (;;) {
    const step = steps.next();
    if (step.done) return { ...joined, ...step.value };
  }
}
