/**
 * Keeps each cluster's files in the directories of its two top-ranked replicas, the holders. Files move only by a holder's
 * fetching what it lacks: by itself when the holders change or it loses a file, and otherwise when it is offered them.
 *
 * A replica that is no holder deletes its files once both holders have taken up its offer. A holder leaves out only what
 * its retention would delete. Nothing is remembered of a cluster that is in order, except who its holders are.
 */
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { KeyedMutex } from '../../../../shared/base/keyed-mutex.ts';
import type { Backoff } from '../../../../shared/base/retry.ts';
import { abortable, outcomeLogger, Scope } from '../../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../../shared/base/work-queue.ts';
import type { ClusterEntry } from '../../clusters/index.ts';
import type { Replica } from '../../peers/index.ts';
import type { StoredFile } from '../../store/index.ts';
import type { FilesContext } from './context.ts';
import { asLastState, isLastState, type RankedFile, rankFiles } from './ranks.ts';
import type { Retention } from './retention.ts';
import { callReplica, listRemote, readRemote, requireDirectory, serveFiles } from './transfer.ts';

const copies = 2;
/** The first retry is early, since an offer is refused until the other replica has seen the same Leases. */
const backoff: Backoff = { initialMs: 250, maxMs: 30_000 };
/** A read waits this long for files, which is well within a query's timeout. */
export const fetchWaitMs = 2000;
/** This is well beyond the time in which a killed replica's Lease expires, so that only a lasting fault is reported. */
export const lagMs = 30_000;
/** An offer with more names than this would not fit in a call, so the holder lists the files instead. */
const maxNamed = 32;
const workers = 4;

/** How much of a cluster's files to fetch. */
type Depth = 'lastState' | 'all';

interface Offer {
  id: string;
  /** The instance ID of the replica that has the files. */
  from: string;
  files: Depth | StoredFile[];
}

interface Taken {
  type: 'taken';
  isComplete: boolean;
}

/** What is left to do for a cluster. */
interface Backlog {
  since: number;
  /** Instance IDs. A new need replaces the set, so that work that began earlier does not pass for it. */
  fetchFrom: Set<string>;
  /** It is set while all the files are to be offered, and is replaced likewise. */
  offer?: symbol;
  /** Files that were just written, which can be offered without a listing on either side. */
  written: StoredFile[];
  error?: FedError;
}

export class Mirror {
  readonly #context: FilesContext;
  readonly #retention: Retention;
  readonly #backlogs = new Map<string, Backlog>();
  /** The instance IDs of each cluster's holders when its work was last planned. */
  #planned = new WeakMap<ClusterEntry, string>();
  readonly #fetching = new KeyedMutex();
  /** The names of the files that are being fetched, which are no news to offer. */
  readonly #incoming = new Set<string>();
  /** Each kind of work has its own workers, so that a new file or a reader never waits for a whole share to move. */
  readonly #queues: Record<'written' | 'awaited' | Depth, WorkQueue>;
  readonly #lagChecks: WorkQueue<void>;
  #isLagging = false;

  constructor(context: FilesContext, retention: Retention) {
    const { peers, registry, store, log, signal } = context;
    this.#context = context;
    this.#retention = retention;
    const logOutcome = outcomeLogger(log, 'mirroring the store');
    const onError = (error: FedError, id: string): unknown =>
      Object.assign(this.#backlogs.get(id) ?? {}, { error });
    const options = { ...context, workers, backoff, onError };
    this.#queues = {
      written: new WorkQueue((id) => this.#offerWritten(id), options),
      awaited: new WorkQueue((id) => this.#fetchDue(id, 'all').catch(() => {}), options),
      lastState: new WorkQueue((id) => this.#reconcile(id, 'lastState'), options),
      all: new WorkQueue((id) => this.#reconcile(id, 'all'), { ...options, workers: workers / 2 }),
    };
    this.#lagChecks = new WorkQueue<void>(async () => logOutcome(this.#checkLag()), {
      ...options,
      onError: logOutcome,
    });

    serveFiles(context);
    peers.provide('files-offer', ({ input }) => this.#takeOffer(input as Offer));
    peers.changes.listen(() => this.#planAll(), signal);
    registry.onAdded((entry) => this.#plan(entry) && this.#queues.lastState.add(entry.id));
    store.added.listen((file) => this.#incoming.has(file.name) || this.#onWritten(file), signal);
    store.lost.listen(({ cluster }) => this.#replan(cluster), signal);
  }

  /** Whether the holders have every file that is here. */
  get isSettled(): boolean {
    for (const { offer, written } of this.#backlogs.values()) if (offer || written.length > 0) return false;
    return true;
  }

  /** Compares every cluster's files with the other replicas', as if all the holders had changed. */
  compareAll(): void {
    this.#planned = new WeakMap();
    this.#planAll();
  }

  /**
   * Resolves soon, with whether this replica has all that the others have of the cluster. Without `asksAgain` that leaves
   * out a file that another has only just written.
   */
  async fetch(entry: ClusterEntry, signal: AbortSignal, asksAgain = false): Promise<boolean> {
    const { store, clock } = this.#context;
    if (store.isShared) return true;
    if (asksAgain) this.#planned.delete(entry);
    // A new owner asks before this has heard of the change.
    if (this.#plan(entry)) this.#queues.lastState.add(entry.id);
    const isLevel = (): boolean => !this.#backlogs.get(entry.id)?.fetchFrom.size;
    if (!isLevel()) {
      using scope = new Scope(signal).setDeadline(clock, fetchWaitMs);
      await abortable(this.#queues.awaited.addAndWait(entry.id), scope.signal).catch(() => {});
    }
    return isLevel() && this.#holds(entry);
  }

  #holdersOf({ name }: ClusterEntry): Replica[] {
    return this.#context.membership.ranking(name).slice(0, copies);
  }

  #holds(entry: ClusterEntry): boolean {
    return this.#holdersOf(entry).some((holder) => this.#context.membership.isSelf(holder));
  }

  #otherHoldersOf(entry: ClusterEntry): Replica[] {
    return this.#holdersOf(entry).filter((holder) => !this.#context.membership.isSelf(holder));
  }

  /** This also retries what has failed, since the cause may have been a replica that is now back, or gone. */
  #planAll(): void {
    const due = [...this.#context.entries.values()].filter(
      (entry) => this.#plan(entry) || this.#backlogs.has(entry.id),
    );
    for (const { id, health } of due) if (health.outage) this.#queues.lastState.add(id);
    for (const { id } of due) this.#queues.lastState.add(id);
  }

  /** Returns whether the holders have changed in a way that makes work. */
  #plan(entry: ClusterEntry): boolean {
    const { membership, store } = this.#context;
    // Until it has joined, a replica would take itself for the holder of nothing.
    if (!membership.hasJoined || store.isShared) return false;
    const holders = this.#holdersOf(entry)
      .map(({ instanceId }) => instanceId)
      .join();
    if (this.#planned.get(entry) === holders) return false;
    this.#planned.set(entry, holders);
    if (membership.others.length === 0 && !this.#backlogs.has(entry.id)) return false;
    const sources = this.#holds(entry) ? membership.others : [];
    this.#offerAll(entry).fetchFrom = new Set(sources.map(({ instanceId }) => instanceId));
    return true;
  }

  #replan(id: string): void {
    const entry = this.#context.entries.get(id);
    if (!entry) return;
    this.#planned.delete(entry);
    if (this.#plan(entry)) this.#queues.lastState.add(id);
  }

  #backlogOf(id: string): Backlog {
    const since = this.#context.clock.now();
    let backlog = this.#backlogs.get(id);
    if (!backlog) {
      backlog = { since, fetchFrom: new Set(), written: [] };
      this.#backlogs.set(id, backlog);
      this.#lagChecks.addAfter(undefined, lagMs);
    }
    return backlog;
  }

  #offerAll(entry: ClusterEntry): Backlog {
    const backlog = this.#backlogOf(entry.id);
    backlog.offer = Symbol();
    return backlog;
  }

  #onWritten(file: StoredFile): void {
    const { entries, store } = this.#context;
    const entry = entries.get(file.cluster);
    if (!entry || store.isShared || this.#otherHoldersOf(entry).length === 0) return;
    const { written } = this.#backlogOf(entry.id);
    if (this.#holds(entry) && written.length < maxNamed) {
      written.push(file);
      this.#queues.written.add(entry.id);
    } else this.#offerLater(entry);
  }

  #offerLater(entry: ClusterEntry): void {
    this.#offerAll(entry);
    this.#queues.lastState.add(entry.id);
  }

  async #offerWritten(id: string): Promise<void> {
    const entry = this.#context.entries.get(id);
    const backlog = this.#backlogs.get(id);
    const files = [...(backlog?.written ?? [])];
    if (entry && files.length > 0) {
      const offers = this.#otherHoldersOf(entry).map((holder) => this.#offer(holder, id, files));
      await Promise.all(offers).catch(() => this.#offerLater(entry));
    }
    backlog?.written.splice(0, files.length);
    this.#settle(id);
  }

  async #reconcile(id: string, depth: Depth): Promise<void> {
    // One replica that fails must not keep the files from another.
    await allFinished([this.#fetchDue(id, depth), this.#offerDue(id, depth)]);
    if (depth === 'lastState' && this.#backlogs.has(id)) this.#queues.all.add(id);
  }

  async #fetchDue(id: string, depth: Depth): Promise<void> {
    const sources = this.#backlogOfLive(id)?.fetchFrom ?? new Set();
    const fetches = [...sources].map(async (instanceId) => {
      const source = this.#context.peers.linkTo({ instanceId })?.replica;
      if (!source || (await this.#fetchFrom(source, id, depth))) sources.delete(instanceId);
    });
    await allFinished(fetches).finally(() => this.#settle(id));
  }

  async #offerDue(id: string, depth: Depth): Promise<void> {
    const { entries, membership, store } = this.#context;
    const [entry, backlog] = [entries.get(id), this.#backlogOfLive(id)];
    const offer = backlog?.offer;
    if (!entry || !offer) return;
    const handedOver = this.#holds(entry) ? undefined : await store.list(id);
    const holders = handedOver?.length === 0 ? [] : this.#otherHoldersOf(entry);
    const answers = await allFinished(holders.map((holder) => this.#offer(holder, id, depth)));
    if (answers.includes(false)) return;
    // A replica that is stopping keeps its files, as it may start again on the same directory.
    if (handedOver?.length && !membership.self.draining) {
      // Had this replica become a holder meanwhile, another might be deleting its own files in reliance on these.
      await this.#fetching.run(id, () =>
        this.#retention.prune(id, () => (backlog.offer === offer ? handedOver : [])),
      );
    }
    if (backlog.offer === offer) backlog.offer = undefined;
    this.#settle(id);
  }

  /** Resolves with whether the holder now has all that it wants. */
  async #offer(holder: Replica, id: string, files: Offer['files']): Promise<boolean> {
    const offer: Offer = { id, from: this.#context.membership.self.instanceId, files };
    const [answer] = await callReplica<Taken>(this.#context, holder, 'files-offer', offer);
    return answer?.isComplete === true;
  }

  async *#takeOffer({ id, from, files }: Offer): AsyncGenerator<Taken> {
    const source = this.#context.peers.linkTo({ instanceId: from })?.replica;
    if (!source) throw this.#notHolder();
    yield { type: 'taken', isComplete: await this.#fetchFrom(source, id, files) };
  }

  /** Resolves with false if it has left history for later. */
  #fetchFrom(source: Replica, id: string, files: Offer['files']): Promise<boolean> {
    const { entries, store } = this.#context;
    const requireHeld = (): ClusterEntry => {
      requireDirectory(store);
      const entry = entries.get(id);
      if (entry && this.#holds(entry)) return entry;
      throw this.#notHolder();
    };
    return this.#fetching.run(id, async () => {
      requireHeld();
      const { all, lacking } = await this.#compare(source, id, files);
      using _ = this.#retention.expect(id, all);
      const due = files === 'lastState' ? lacking.filter(isLastState) : lacking;
      for (const file of due) await this.#fetchFile(source, file);
      const entry = requireHeld();
      // The source may be lost before the other holder has asked it.
      const isHolder = this.#holdersOf(entry).some(({ instanceId }) => instanceId === source.instanceId);
      if (due.length > 0 && !isHolder) this.#offerLater(entry);
      return due.length === lacking.length;
    });
  }

  /** Ranks the files of both replicas together, and picks those to fetch, the newest first. */
  async #compare(
    source: Replica,
    id: string,
    files: Offer['files'],
  ): Promise<Record<'all' | 'lacking', RankedFile[]>> {
    if (Array.isArray(files)) return { all: [], lacking: files.map(asLastState) };
    const theirs = await listRemote(this.#context, source, id);
    const ours = theirs.length > 0 ? await this.#context.store.list(id) : [];
    const held = new Set(ours.map(({ name }) => name));
    const all = rankFiles([...ours, ...theirs.filter(({ name }) => !held.has(name))]);
    return {
      all,
      lacking: all.filter((file) => !held.has(file.name) && this.#retention.wants(file)).reverse(),
    };
  }

  async #fetchFile(source: Replica, file: RankedFile): Promise<void> {
    if (!this.#retention.wants(file)) return;
    this.#incoming.add(file.name);
    try {
      await this.#retention.admit(file, async () => {
        const sealed = await readRemote(this.#context, source, file);
        if (sealed) await this.#context.store.import(file.name, sealed);
      });
    } catch (error) {
      if (isLastState(file) || !hasCode(error, 'TooLarge')) throw error;
    } finally {
      this.#incoming.delete(file.name);
    }
  }

  #notHolder(): FedError {
    const { name } = this.#context.membership.self;
    return new FedError('Unavailable', `hub replica ${name} does not yet know that it holds them`);
  }

  /** Forgets the backlog of a cluster that has left, and all of them once the files are in a bucket. */
  #backlogOfLive(id: string): Backlog | undefined {
    const { entries, store } = this.#context;
    if (store.isShared || !entries.has(id)) this.#backlogs.delete(id);
    this.#settle(id);
    return this.#backlogs.get(id);
  }

  #settle(id: string): void {
    const backlog = this.#backlogs.get(id);
    if (backlog && (backlog.offer || backlog.fetchFrom.size + backlog.written.length > 0)) return;
    this.#backlogs.delete(id);
    if (this.#backlogs.size === 0 && this.#isLagging) this.#lagChecks.add();
  }

  /** Reports the clusters that have waited too long, and returns that as an error. */
  #checkLag(): FedError | undefined {
    const { store, clock } = this.#context;
    const late = [...this.#backlogs.values()].filter(({ since }) => clock.now() - since >= lagMs);
    if (this.#backlogs.size > 0) this.#lagChecks.addAfter(undefined, lagMs / 6);
    const cause = late.find(({ error }) => error)?.error?.message ?? 'they are still being copied';
    const message = `the files of ${late.length === 1 ? '1 cluster' : `${late.length} clusters`} may be on one replica only: ${cause}`;
    this.#isLagging = late.length > 0;
    store.report('mirror', this.#isLagging ? { reason: 'NotMirrored', message } : undefined);
    return this.#isLagging ? new FedError('Unavailable', message) : undefined;
  }
}

/** Like `Promise.all`, but a failure is thrown only once all have finished. */
async function allFinished<T>(work: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
