/**
 * The history of each cluster's lists, in the store. A list's state at a moment is a snapshot and the spans of changes
 * that follow it. `format.ts` and `labels.ts` define the files, which every later release must read.
 *
 * It guarantees:
 * - Rows are a state that an owner saw. Each span names the position that it continues, so a file that is missing,
 *   torn or written by a second owner gives a gap, and never a wrong row or a change told twice.
 * - A period has no gap only if an unbroken chain covers it.
 * - What was withdrawn is not read again, by whoever has the file that says so.
 * - Its memory is bounded. If the store takes nothing, changes are dropped, and a later checkpoint starts anew.
 *
 * It does not record changes of timestamps alone, check rights, decide when to save, or delete expired files.
 */
import type { Runtime } from '../../../../shared/base/runtime.ts';
import type { Gap, Period, RecordedChange } from '../../../../shared/member/changes.ts';
import type { ListRequest } from '../../../../shared/member/member.ts';
import type { Store } from '../../store/index.ts';
import { extentOf } from '../cached-list.ts';
import { ClusterFiles } from './cluster-files.ts';
import type { Span } from './format.ts';
import { listIdOf } from './labels.ts';
import { Recorder } from './recorder.ts';
import { findAt, findLatest, type LatestList, type PastList, wholeList } from './replay.ts';
import { readTimeline } from './timeline.ts';
import { openView, type ReadOptions, type View } from './view.ts';

export { neededUntil, precedenceOf } from './labels.ts';
export type { ListWriter } from './list-writer.ts';
export type { LatestList, PastList, ReadOptions, Recorder };

/** It holds nothing while it does not record. A read includes what is unsaved, and rejects if the store does not answer. */
export class ClusterLog {
  readonly #files: ClusterFiles;
  readonly #runtime: Runtime;
  #recorder: Recorder | undefined;

  constructor(store: Store, clusterId: string, runtime: Runtime) {
    this.#files = new ClusterFiles(store, clusterId);
    this.#runtime = runtime;
  }

  /** Begins a term of ownership. */
  record(): Recorder {
    return (this.#recorder = new Recorder(this.#files, this.#runtime));
  }

  async latest(list: string, options: ReadOptions = {}): Promise<LatestList | undefined> {
    return findLatest(await this.#open(list, options, false), this.#runtime.clock);
  }

  /** The result is undefined before the history begins. With a request, the list serves only that request. */
  async at(
    list: string,
    ms: number,
    options: ReadOptions & { request?: ListRequest } = {},
  ): Promise<PastList | undefined> {
    const extent = options.request ? extentOf(options.request) : wholeList;
    return findAt(await this.#open(list, options, false), ms, extent, this.#runtime.clock);
  }

  /**
   * The changes that may have happened in the period, in order. `gaps` is filled when `batches` ends.
   * With `of`, the time in which the list held another resource is a gap.
   */
  changes(
    list: string,
    period: Period,
    { of, ...options }: ReadOptions & Pick<Span, 'of'> = {},
  ): { batches: AsyncIterable<RecordedChange[]>; gaps: Gap[] } {
    const gaps: Gap[] = [];
    const open = (): Promise<View> =>
      this.#open(list, options, true, (span) => !of || (span.of ?? of) === of);
    async function* read(): AsyncGenerator<RecordedChange[]> {
      yield* readTimeline(await open(), period, gaps);
    }
    return { batches: read(), gaps };
  }

  async #open(
    list: string,
    options: ReadOptions,
    withComparisons: boolean,
    isWanted?: (span: Span) => boolean,
  ): Promise<View> {
    const id = listIdOf(list);
    if (this.#recorder?.isEnded) this.#recorder = undefined;
    return openView(this.#files, id, await this.#recorder?.flush(id, withComparisons), options, isWanted);
  }
}
