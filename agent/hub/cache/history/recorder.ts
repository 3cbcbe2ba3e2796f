import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { type Runtime, Scope } from '../../../../shared/base/runtime.ts';
import { Backlog } from './backlog.ts';
import type { ClusterFiles } from './cluster-files.ts';
import { bundle, FileWriter } from './file-writer.ts';
import { bytesOf, isSnapshot, periodOf, type Span } from './format.ts';
import { checkpointEveryMs, type Label, listIdOf, parseLabels, withdrawnUpTo } from './labels.ts';
import { ListWriter, type WriterHost } from './list-writer.ts';
import { findLatest } from './replay.ts';
import { append } from './spans.ts';
import { openView, type Unsaved } from './view.ts';

/** This much of packed changes, in one cluster or in the whole hub, is saved without waiting for the next turn. */
const saveAt = { cluster: 4 << 20, hub: 32 << 20 };
/** While the store fails or stalls, what is unsaved is dropped at this many times those sizes. */
const dropFactor = 2;
const spanOverheadBytes = 500;
/** An idle cluster has less than this unsaved, and neither saves early nor drops anything for the others' sake. */
const smallBacklogBytes = 16 << 10;
/** It stands for every list. */
const allLists = '';

/** Records a cluster's lists for one term of ownership. */
export class Recorder {
  readonly #files: FileWriter;
  readonly #host: WriterHost;
  /** It aborts when the term has ended, and nothing more is written. */
  readonly #life = new Scope();
  readonly #writers = new Map<string, ListWriter>();
  #unsaved: Span[] = [];
  #unsavedBytes = 0;
  #writing = new Set<Span>();
  /** For each list, the chains that have been given to the store, with the stamps at which they were born. */
  readonly #born = new Map<string, Map<string, number>>();
  /** The withdrawals that are not written yet. Each is a new object, so that a repeated one is told from the first. */
  readonly #withdrawals = new Map<string, object>();
  #kept: Set<string> | undefined;
  #chains = 0;
  #saves: Promise<boolean> = Promise.resolve(true);
  #running: Promise<boolean> | undefined;
  #nextSave: Promise<boolean> | undefined;
  #state: 'idle' | 'saving' | 'failed' = 'idle';

  constructor(files: ClusterFiles, runtime: Runtime) {
    const { store, cluster } = files;
    this.#files = new FileWriter(store, cluster);
    const prefix = `${this.#files.term}.`;
    this.#host = {
      backlog: Backlog.of(store),
      nextChain: () => `${prefix}${(this.#chains++).toString(36).padStart(6, '0')}`,
      add: (span) => this.#add(span),
      latestBefore: async (list, chain) => {
        const isEarlier = (span: Span): boolean => !span.chain.startsWith(prefix) || span.chain < chain;
        const view = await openView(files, list, this.#unsavedOf(list), {}, isEarlier);
        return findLatest(view, runtime.clock);
      },
      report: (error) =>
        runtime.log.debug(`history of ${cluster} is incomplete: ${FedError.from(error).message}`),
    };
    store.lost.listen((file) => {
      const [label] = file.cluster === cluster ? parseLabels([file]) : [];
      if (label?.term !== this.#files.term || label.kind === 'summaries') return;
      for (const [list, writer] of this.#writers)
        if (label.kind === 'segment' || label.lists.includes(list)) writer.dropped();
    }, this.#life.signal);
    // The files that the chains continue may never arrive from a former bucket.
    store.changes.listen(() => this.#writers.forEach((writer) => writer.dropped()), this.#life.signal);
  }

  get isEnded(): boolean {
    return this.#life.signal.aborted;
  }

  writer(list: string): ListWriter {
    const id = listIdOf(list);
    const writer = this.#writers.get(id) ?? new ListWriter(id, this.#host);
    this.#writers.set(id, writer);
    return writer;
  }

  /** Voids all that is stored of a list, or of every list. It is cheap to repeat. Call `save` soon after. */
  withdraw(list?: string): void {
    this.#withdraw(list === undefined ? allLists : listIdOf(list));
  }

  /** Withdraws every list but these. */
  keepOnly(lists: string[]): void {
    this.#kept = new Set(lists.map(listIdOf));
    for (const id of this.#writers.keys()) {
      if (this.#kept.has(id)) continue;
      this.#withdraw(id);
      this.#writers.delete(id);
    }
  }

  /** Resolves with whether all was written. At an outage or a drain, `isExact` makes the last state resumable. */
  save({ isExact = false } = {}): Promise<boolean> {
    const writers = [...this.#writers.values()];
    // The lists that are nearly due join the one that is, so that they keep sharing their checkpoints.
    const isRound = writers.some(({ ageMs }) => ageMs >= checkpointEveryMs);
    for (const writer of writers) writer.cut(isExact, isRound ? checkpointEveryMs / 2 : checkpointEveryMs);
    return this.#saveSoon();
  }

  /** The save that is under way, if enough for another has piled up behind it. */
  get overdueSave(): Promise<unknown> | undefined {
    return this.#state === 'saving' && this.#isOver(1) ? this.#running : undefined;
  }

  /** Saves exactly, and ends the term. The lists may be dropped as soon as this is called. */
  close(): Promise<boolean> {
    const saved = this.save({ isExact: true });
    for (const writer of this.#writers.values()) writer.ended();
    return saved.finally(() => this.discard());
  }

  /** Ends the term, and writes nothing more. */
  discard(): void {
    this.#life.abort();
    for (const writer of this.#writers.values()) writer.forget();
    this.#setUnsaved([]);
  }

  /** What a read must know of a list beside the files. */
  async flush(list: string, withComparisons: boolean): Promise<Unsaved> {
    const live = await this.#writers.get(list)?.flush(withComparisons);
    return { ...this.#unsavedOf(list), live };
  }

  #unsavedOf(list: string): Unsaved {
    const isWithdrawn = this.#withdrawals.has(list) || this.#withdrawals.has(allLists);
    return { term: this.#files.term, spans: this.#unsaved.filter((span) => span.list === list), isWithdrawn };
  }

  #withdraw(id: string): void {
    const isHit = (list: string): boolean => id === allLists || id === list;
    for (const [list, writer] of this.#writers) if (isHit(list)) writer.forget();
    this.#setUnsaved(this.#unsaved.filter(({ list }) => !isHit(list)));
    this.#withdrawals.set(id, {});
  }

  #add(span: Span): void {
    if (this.isEnded) return;
    append(this.#unsaved, span, (previous) => !this.#writing.has(previous));
    this.#setUnsaved(this.#unsaved);
    if (this.#state !== 'idle' && this.#isOver(dropFactor)) this.#drop();
    if (this.#isOver(1)) void this.#saveSoon();
  }

  #isOver(factor: number): boolean {
    const isHubOver = this.#host.backlog.unsavedBytes > factor * saveAt.hub;
    return (
      this.#unsavedBytes > factor * saveAt.cluster || (isHubOver && this.#unsavedBytes > smallBacklogBytes)
    );
  }

  /** Leaves a hole in each chain, which reads as a gap. */
  #drop(spans = this.#unsaved.filter((span) => !this.#writing.has(span))): void {
    for (const { list } of spans) this.#writers.get(list)?.dropped();
    this.#setUnsaved(this.#unsaved.filter((span) => !spans.includes(span)));
  }

  #setUnsaved(spans: Span[]): void {
    // A list's newest snapshot shares its blocks with the cache, and what is being written cannot be dropped.
    const newest = new Map(spans.filter(isSnapshot).map((span) => [span.list, span]));
    const bytes = spans
      .filter((span) => newest.get(span.list) !== span && !this.#writing.has(span))
      .reduce((sum, span) => sum + spanOverheadBytes + bytesOf(span.summaries) + bytesOf(span.rows), 0);
    this.#host.backlog.unsavedBytes += bytes - this.#unsavedBytes;
    [this.#unsaved, this.#unsavedBytes] = [spans, bytes];
  }

  /** Saves run one at a time, and those that wait are one. */
  #saveSoon(): Promise<boolean> {
    return (this.#saves = this.#nextSave ??= this.#saves.then(() => (this.#running = this.#save())));
  }

  async #save(): Promise<boolean> {
    this.#nextSave = undefined;
    await Promise.all([...this.#writers.values()].map((writer) => writer.settle(true)));
    this.#state = 'saving';
    let isSaved = false;
    try {
      while (!this.isEnded && (this.#withdrawals.size > 0 || this.#kept)) await this.#saveWithdrawals();
      isSaved = await this.#saveSpans();
    } catch (error) {
      this.#host.report(error);
    }
    this.#state = isSaved ? 'idle' : 'failed';
    this.#writing = new Set();
    this.#setUnsaved(this.#unsaved);
    if (!isSaved && this.#isOver(dropFactor)) this.#drop();
    return isSaved;
  }

  async #saveWithdrawals(): Promise<void> {
    const labels = await this.#files.list();
    const stored = new Set(labels.flatMap(({ kind, lists }) => (kind === 'checkpoint' ? lists : [])));
    for (const id of stored) if (this.#kept?.has(id) === false) this.#withdraw(id);
    this.#kept = undefined;
    for (const [id, token] of this.#withdrawals) {
      if (this.isEnded) return;
      if (this.#mayBeStored(id, labels)) await this.#files.withdrawal(id === allLists ? [] : [id]);
      for (const list of this.#born.keys()) if (id === allLists || id === list) this.#born.delete(list);
      if (this.#withdrawals.get(id) === token) this.#withdrawals.delete(id);
    }
  }

  #mayBeStored(id: string, labels: Label[]): boolean {
    const list = id === allLists ? undefined : id;
    if (list ? this.#born.has(list) : this.#born.size > 0) return true;
    const upTo = withdrawnUpTo(labels, list);
    // A segment does not name its lists, but a chain that began after a withdrawal began with a checkpoint.
    const mayHold = ({ kind, stamp, lists }: Label): boolean =>
      kind === 'segment'
        ? upTo === -Infinity
        : kind === 'checkpoint' && stamp > upTo && (!list || lists.includes(list));
    return labels.some(mayHold);
  }

  async #saveSpans(): Promise<boolean> {
    const all = [...this.#unsaved];
    if (all.length === 0) return !this.isEnded;
    this.#writing = new Set(all);
    this.#setUnsaved(this.#unsaved);
    const stamp = await this.#files.nextStamp(periodOf(all).toMs);
    const born = new Map(all.map(({ list }) => [list, new Map<string, number>()]));
    for (const { list, chain } of all) born.get(list)?.set(chain, this.#born.get(list)?.get(chain) ?? stamp);
    for (const [list, chains] of born) this.#born.set(list, chains);

    let isSaved = true;
    const write = async (spans: Span[], kind: 'checkpoint' | 'segment'): Promise<void> => {
      const kept = spans.filter((span) => this.#unsaved.includes(span));
      if (kept.length === 0) return;
      try {
        await this.#files[kind](
          kept.map((span) => ({ ...span, born: born.get(span.list)?.get(span.chain) ?? stamp })),
        );
        this.#setUnsaved(this.#unsaved.filter((span) => !spans.includes(span)));
      } catch (error) {
        // One list that does not fit must not keep the others out.
        if (!hasCode(error, 'TooLarge')) throw error;
        // A checkpoint must come before the segments that continue it, so the next save takes a new one.
        if (kind === 'checkpoint') this.#drop(kept);
        isSaved = false;
      }
    };
    for (const snapshots of bundle(all.filter(isSnapshot))) await write(snapshots, 'checkpoint');
    await write(
      all.filter((span) => !isSnapshot(span)),
      'segment',
    );
    return isSaved && !this.isEnded;
  }
}
