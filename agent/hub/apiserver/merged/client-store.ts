/**
 * A `ClientStore` is a store whose objects are in a Kubernetes client. It turns one cluster's lists, changes and
 * outages into the events that the client lacks. When the cluster goes down, its last-known objects are sent again as
 * stale, and when it is back they are replaced by a new list.
 *
 * The hub knows the client's objects only by a version and a checksum. If they cannot be continued, the store fails
 * with `Expired`, but only once a new list would help: when the cluster answers, or has other last-known objects.
 */
import { type Hold, processBudget, throttled } from '../../../../shared/base/budget.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { abortable } from '../../../../shared/base/runtime.ts';
import type { RunningFeed } from '../../../../shared/fleet/watch-encoder.ts';
import { type Change, type Column, type Row, unpackedBytes } from '../../../../shared/member/page.ts';
import { markVersion, splitVersion } from '../../../../shared/member/resource-version.ts';
import type { Failure, PendingList, Store } from '../../../../shared/member/store.ts';
import { listTooLarge } from '../../../../shared/member/wrappers.ts';
import { checksumOf, identityOf, type Progress } from './cursors.ts';
import { costOfOpening, openPage, readLastKnown } from './pages.ts';
import { lastKnownRetryMs } from './request.ts';

/** Changes up to this size may wait for the reader unpacked, and are not charged to the memory budget. */
const smallChangesBytes = 16 << 10;

const nothing: Progress = { at: undefined, checksum: 0 };

export type StoreUpdate =
  | Batch
  /** The batches open their pages as they are read, so that a watch has one open page at a time. */
  | { type: 'packed'; batches: AsyncIterable<Batch> }
  /** This is sent for each attempt that fails. */
  | { type: 'lost'; error: FedError; isRefusal: boolean };

export interface Batch {
  type: 'batch';
  columns: Column[];
  /** Each row comes with the client's progress after it. */
  rows: (Change & { progress: Progress })[];
  /** The progress after all rows. */
  progress: Progress;
  /** Set if the rows are last-known ones. */
  asOf?: string;
}

interface ClientStoreOptions {
  /** Undefined if the client has nothing of this cluster. */
  start: Progress | undefined;
  usesLastKnown: boolean;
  account: string;
  /** Waits while the reader is behind. */
  send(update: StoreUpdate): Promise<void>;
  /** Does not wait, so use it only for a batch without rows. */
  push(batch: Batch): void;
}

export class ClientStore implements Store<Promise<void>> {
  readonly #feed: RunningFeed;
  readonly #options: ClientStoreOptions;
  /** The memory for the packed pages of the list that is arriving or being sent, and for `#stalePages`. */
  readonly #holds: Record<'list' | 'stale', Hold>;
  #progress: Progress | undefined;
  /** The stale objects that the client holds, where they are known. */
  #stalePages: Buffer[] | undefined;
  #lastKnownDueAt = -Infinity;

  constructor(feed: RunningFeed, options: ClientStoreOptions) {
    const hold = (): Hold => processBudget.hold(options.account, feed.signal);
    this.#feed = feed;
    this.#options = options;
    this.#holds = { list: hold(), stale: hold() };
    this.#progress = options.start;
  }

  replace(): PendingList<Promise<void>> {
    this.#forgetVersion();
    // The differences from a new list are known only for a client that has no objects, or the stale ones.
    if (this.#progress && !this.#progress.isStale)
      return { commit: () => Promise.reject(this.#cannotResume()) };
    const { list: hold, stale } = this.#holds;
    const pages: Buffer[] = [];
    return {
      reserve(bytes) {
        if (hold.bytes + bytes > hold.maxBytes) throw listTooLarge(hold.maxBytes);
        // It must not queue for memory, since the watch's other clusters keep theirs meanwhile.
        if (!hold.tryGrow(hold.bytes + bytes)) throw throttled();
      },
      add: (page) => void pages.push(page),
      commit: async (resourceVersion) => {
        await this.#sendDifferences(pages, resourceVersion).finally(() => hold.shrink(0));
        stale.shrink(0);
      },
      discard: () => hold.shrink(0),
    };
  }

  async apply(changes: Uint8Array, resourceVersion: string): Promise<void> {
    const batches = this.#openChanges(changes, resourceVersion);
    if (unpackedBytes(changes) > smallChangesBytes) await this.#sendPacked([changes], batches);
    else for await (const batch of batches) await this.#options.send(batch);
  }

  synced(resourceVersion: string): Promise<void> {
    this.#lastKnownDueAt = -Infinity;
    return this.#options.send(this.#advance({ ...this.#progress, at: resourceVersion }));
  }

  /** A restart follows an error of this store. Whatever this method throws ends the whole watch. */
  async lost(failure: Failure): Promise<void> {
    const { error, isRestart } = failure;
    const { name } = this.#feed.watched.member;
    // One agent's unreadable page must not end the watch of the others.
    if (isRestart && !['ProtocolError', 'TooLarge'].includes(error.code)) throw error;
    // Its objects went with their CRD, perhaps unseen, and no event will ever say so.
    if (this.#progress && error.code === 'NotFound')
      throw new FedError('Expired', `cluster ${name} no longer serves this resource; list again`);
    await this.#options.send({ type: 'lost', error, isRefusal: isRefusal(failure) });
    // Nothing is remembered of such a cluster, so its objects would stay with the client unmarked.
    const holdsObjects = this.#progress !== undefined && this.#progress.checksum !== 0;
    if (holdsObjects && hasCode(error, 'ClonedCluster', 'Forbidden'))
      throw new FedError('Expired', `cluster ${name} is missing (${error.code}); list again`);
    if (isRestart) this.#forgetVersion();
    else if (!isRefusal(failure))
      await this.#markStale().catch((cause: unknown) => this.#feed.reflector.restart(FedError.from(cause)));
  }

  async *#openChanges(bytes: Uint8Array, resourceVersion: string): AsyncGenerator<Batch> {
    const { columns = [], rows } = await openPage<Change>(bytes);
    const { mark } = splitVersion(resourceVersion);
    const versions = rows.map(({ object }) => object.metadata.resourceVersion);
    // Changes of one etcd transaction share a version, which then resumes only after the last of them.
    const positioned = rows.map((row, index) => {
      const version = versions[index];
      return this.#count(row, {
        at: version && version !== versions[index + 1] ? markVersion(version, mark) : undefined,
      });
    });
    yield { ...this.#advance({ ...this.#progress, at: resourceVersion }), columns, rows: positioned };
  }

  /** Sends the last-known objects, unless the client has them or there are none. */
  async #markStale(): Promise<void> {
    const { watched, request, reflector, signal } = this.#feed;
    const { member, clock } = watched;
    if (!this.#options.usesLastKnown || this.#stalePages || clock.now() < this.#lastKnownDueAt) return;
    this.#lastKnownDueAt = clock.now() + lastKnownRetryMs;
    const { stale: hold } = this.#holds;
    const { pages = [], asOf } = (await readLastKnown(member, request, { clock, signal }, hold)) ?? {};
    hold.shrink(pages.reduce((total, { length }) => total + length, 0));
    if (!asOf) return;
    const held = this.#progress ?? nothing;
    const { checksum } = await tally(pages);
    if (held.isStale && checksum === held.checksum) this.#stalePages = pages;
    if (held.isStale || (checksum === 0 && held.checksum === 0)) {
      if (!this.#stalePages) hold.shrink(0);
      return;
    }
    await this.#sendDifferences(pages, undefined, asOf);
    // Only a new list can replace stale objects.
    reflector.restart();
  }

  async #sendDifferences(pages: Buffer[], at: Progress['at'], asOf?: string): Promise<void> {
    const held = this.#progress ?? nothing;
    const oldPages = this.#stalePages ?? [];
    const old = new Set<string>();
    for (const bytes of oldPages) for (const row of (await openPage(bytes)).rows) old.add(identityOf(row));
    const gone = new Set(old);
    // A bad page must fail the list before its first event, so every page is opened once now.
    const { count, checksum } = await tally(pages, (row) => gone.size > 0 && gone.delete(identityOf(row)));
    const isSameSet = checksum === held.checksum;
    if (!isSameSet && held.checksum !== 0 && !this.#stalePages) throw this.#cannotResume();

    const end: Progress = { at, isStale: asOf !== undefined };
    let left = gone.size + count;
    this.#progress = held;
    const toBatch = async (
      page: Buffer,
      changeOf: (row: Row) => Change['change'] | false,
    ): Promise<Batch> => {
      const { columns = [], rows: all } = await openPage(page);
      const rows = all.flatMap((row) => {
        const change = changeOf(row);
        return change ? this.#count({ ...row, change }, --left > 0 ? { at: undefined } : end) : [];
      });
      return { type: 'batch', columns, rows, progress: this.#progress ?? held, asOf };
    };
    const isHeld = (row: Row): boolean => isSameSet || (old.size > 0 && old.has(identityOf(row)));
    async function* batches(): AsyncGenerator<Batch> {
      for (const page of gone.size > 0 ? oldPages : [])
        yield toBatch(page, (row) => gone.has(identityOf(row)) && 'DELETED');
      for (const page of pages) yield toBatch(page, (row) => (isHeld(row) ? 'MODIFIED' : 'ADDED'));
    }
    await this.#sendPacked([...oldPages, ...pages], batches());
    this.#stalePages = end.isStale ? pages : undefined;
    await this.#options.send(this.#advance({ ...end, checksum }));
  }

  /** Hands the reader the batches that open these pages, and returns when it has taken them all. */
  async #sendPacked(pages: Uint8Array[], batches: AsyncIterable<Batch>): Promise<void> {
    const { signal } = this.#feed;
    using hold = processBudget.hold(this.#options.account, signal);
    const cost = pages.reduce((most, page) => Math.max(most, costOfOpening(unpackedBytes(page))), 0);
    const taken = new Promise<void>((resolve, reject) => {
      async function* charged(): AsyncGenerator<Batch> {
        try {
          if (!hold.tryGrow(cost)) throw throttled();
          yield* batches;
          resolve();
        } catch (error) {
          reject(FedError.from(error));
        }
        hold.shrink(0);
      }
      this.#options.send({ type: 'packed', batches: charged() }).catch(reject);
    });
    await abortable(taken, signal);
  }

  #count(row: Change, position: Omit<Progress, 'checksum'>): Batch['rows'][number] {
    let checksum = this.#progress?.checksum;
    if (checksum !== undefined && row.change !== 'MODIFIED')
      checksum += (row.change === 'ADDED' ? 1 : -1) * checksumOf([row]);
    this.#progress = { ...position, checksum };
    return { ...row, progress: this.#progress };
  }

  /** Keeps later cursors from resuming this cluster. */
  #forgetVersion(): void {
    if (this.#progress) this.#options.push(this.#advance({ ...this.#progress, at: undefined }));
  }

  #advance(progress: Progress): Batch {
    this.#progress = progress;
    return { type: 'batch', columns: [], rows: [], progress };
  }

  #cannotResume(): FedError {
    return new FedError('Expired', `cluster ${this.#feed.watched.member.name} cannot resume; list again`);
  }
}

/** Whether the member has refused the watch, so that trying again is unlikely to help. */
export function isRefusal({ error, isRestart }: Failure): boolean {
  return !isRestart && hasCode(error, 'Forbidden', 'BadRequest', 'NotFound', 'TooLarge');
}

async function tally(
  pages: Buffer[],
  visit?: (row: Row) => unknown,
): Promise<{ count: number; checksum: number }> {
  const total = { count: 0, checksum: 0 };
  for (const bytes of pages) {
    const { rows } = await openPage(bytes);
    total.count += rows.length;
    total.checksum += checksumOf(rows);
    for (const row of rows) visit?.(row);
  }
  return total;
}
