/** The recorded changes of one list, as `MemberCache.listChanges` selects and sends them. */
import { gzipSync } from 'node:zlib';
import type { ErrorCode } from '../base/errors.ts';
import { stringifyJson } from '../base/json.ts';
import type { ChangeSummary } from '../kube/change-summary.ts';
import { type Labels, labelMatcher, parseLabelSelector } from '../kube/selectors.ts';
import { gunzipWithin } from '../base/byte-streams.ts';

/** Times on the hub's wall clock. */
export interface Period {
  fromMs: number;
  toMs: number;
}

/** A period in which the hub cannot tell what changed, and why. */
export interface Gap extends Period {
  code: ErrorCode;
  message: string;
}

export interface RecordedChange extends ChangeSummary {
  /** When the hub saw it. */
  atMs: number;
  /** It is set if the hub knows only that the change happened between this time and `atMs`. */
  sinceMs?: number;
  namespace?: string;
  name: string;
  /** The labels after the change, or the last ones of a deleted object. They serve the filter, and are not sent. */
  labels?: Labels;
  /** The labels were too large to keep, so every selector matches. */
  hasUnknownLabels?: true;
}

export interface ChangeFilter {
  resource: { namespaced: boolean };
  namespace?: string;
  name?: string;
  /** It may match the object before or after the change. */
  labelSelector?: string;
  /** Without it, changes of status alone are only counted. */
  withStatus?: boolean;
}

/** What is known of a period, beside its changes. */
export interface PeriodSeen {
  /** Every part of the period that was not seen, including any before the history begins. */
  gaps: Gap[];
  /** It is set if only the objects that match it are remembered. */
  fieldSelector?: string;
}

export type ChangesEvent =
  | { type: 'progress' }
  /** All that was sent is void, and another replica begins again. */
  | { type: 'restart' }
  /** A piece of the next packed page, which `openChanges` opens. */
  | { type: 'chunk'; bytes: Uint8Array }
  | { type: 'page'; items: number }
  /** This event comes last, and an answer without it was cut. `statusChanges` counts those that were left out. */
  | ({ type: 'covered'; statusChanges: number } & PeriodSeen);

/** A page of this many changes is packed in a few milliseconds, and is usually smaller than one chunk. */
const pageChanges = 1000;
const chunkBytes = 15 << 10;
/** This is several times a page of the largest summaries. */
const maxPageBytes = 256 << 20;

/** A change whose time is uncertain counts if it may have happened in the period. */
export function changeMatcher(filter: ChangeFilter, period: Period): (change: RecordedChange) => boolean {
  const namespace = filter.resource.namespaced ? filter.namespace : undefined;
  const hasLabels = labelMatcher(parseLabelSelector(filter.labelSelector ?? ''));
  return (change) =>
    change.atMs >= period.fromMs &&
    (change.sinceMs ?? change.atMs) <= period.toMs &&
    (namespace === undefined || change.namespace === namespace) &&
    (filter.name === undefined || change.name === filter.name) &&
    (change.hasUnknownLabels ||
      hasLabels(change.labels) ||
      (change.oldLabels !== undefined && hasLabels(change.oldLabels)));
}

/**
 * Makes the answer of `listChanges` from a list's changes, which come in batches in the order in which they happened.
 * `seen` is called after the last batch, so it can include the gaps that reading has found.
 */
export async function* changesEvents(
  batches: AsyncIterable<Iterable<RecordedChange>> | Iterable<Iterable<RecordedChange>>,
  { filter, period, seen }: { filter: ChangeFilter; period: Period; seen: () => PeriodSeen },
): AsyncGenerator<ChangesEvent> {
  const matches = changeMatcher(filter, period);
  const page = new PageWriter();
  let statusChanges = 0;
  for await (const batch of batches) {
    for (const change of batch) {
      if (!matches(change)) continue;
      if (change.isStatus && !filter.withStatus) statusChanges++;
      else if (page.add(change) === pageChanges) yield* page.flush();
    }
    yield { type: 'progress' };
  }
  yield* page.flush();
  yield { type: 'covered', ...seen(), statusChanges };
}

/** `summary` is an index into the page's summaries. */
type SentChange = [summary: number, atMs: number, name: string, namespace: string, sinceMs?: number];

/**
 * A page is gzipped lines of JSON: one with all its changes, and then one for each distinct summary. A fleet's changes
 * are much alike, so a reader parses few summaries, and can compare them as text.
 */
class PageWriter {
  #changes: SentChange[] = [];
  readonly #summaries = new Map<string, number>();

  /** Returns the number of changes in the page. */
  add(change: RecordedChange): number {
    const { type, fields, more, digest, isStatus, hasOneContainer, manager } = change;
    const text = stringifyJson({ type, fields, more, digest, isStatus, hasOneContainer, manager });
    let index = this.#summaries.get(text);
    if (index === undefined) this.#summaries.set(text, (index = this.#summaries.size));
    const { atMs, name, namespace = '', sinceMs } = change;
    return this.#changes.push(
      sinceMs === undefined ? [index, atMs, name, namespace] : [index, atMs, name, namespace, sinceMs],
    );
  }

  *flush(): Generator<ChangesEvent> {
    const items = this.#changes.length;
    if (items === 0) return;
    const packed = gzipSync([JSON.stringify(this.#changes), ...this.#summaries.keys()].join('\n'), {
      level: 1,
    });
    this.#changes = [];
    this.#summaries.clear();
    for (let offset = 0; offset < packed.length; offset += chunkBytes)
      yield { type: 'chunk', bytes: packed.subarray(offset, offset + chunkBytes) };
    yield { type: 'page', items };
  }
}

/** Each summary is the JSON of a `ChangeSummary`, and the namespace of a cluster-scoped object is empty. */
export function openChanges(packed: Uint8Array): { changes: SentChange[]; summaries: string[] } {
  const [changes = '', ...summaries] = gunzipWithin(packed, maxPageBytes, 'one page').toString().split('\n');
  return { changes: JSON.parse(changes) as SentChange[], summaries };
}
