import { type Hold, processBudget, throttled } from '../../../../shared/base/budget.ts';
import { sleep } from '../../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { Notifier } from '../../../../shared/base/notifier.ts';
import { type Following, followList } from '../../../../shared/member/follow-list.ts';
import { type Change, type Column, type Row, unpackedBytes } from '../../../../shared/member/page.ts';
import { markVersion, splitVersion } from '../../../../shared/member/resource-version.ts';
import { limitList, listTooLarge } from '../../../../shared/member/wrappers.ts';
import { costOfOpening, openPage, readLastKnown } from './pages.ts';
import { lastKnownPauseMs, refusedPauseMs } from './timers.ts';
import { checksumOf, identityOf, noVersion, type Progress } from './version-vector.ts';

/** Changes up to this size may wait for the reader unpacked, and are not charged to the memory budget. */
const smallChangesBytes = 16 << 10;

export interface Batch {
  type: 'moved';
  columns: Column[];
  /** Each row comes with the client's progress after it. */
  rows: (Change & { progress: Progress })[];
  /** The progress after all rows. */
  progress: Progress;
  /** Set if the rows are last-known ones. */
  asOf?: string;
}

/** `lost` is repeated for each attempt that fails. After a refusal, trying again is unlikely to help. */
export type Update =
  | Batch
  | { type: 'lost'; error: FedError; isRefusal: boolean }
  /** Pages that are opened as they are read, so that a watch has one open at a time. The follower waits for that. */
  | { type: 'packed'; moves: AsyncIterable<Batch> };

const nothing: Progress = { at: noVersion, checksum: 0 };

/**
 * Sends a client what it lacks of one cluster, through any outage. When the cluster goes down, its last-known
 * objects are sent again as stale, and when it is back they are replaced by a new list.
 *
 * If the client holds objects that cannot be continued, it fails with `Expired`, but only once a new list would
 * help: when the cluster answers, or has last-known objects other than the client's.
 */
export class ClientStore {
  readonly #following: Following;
  readonly #usesLastKnown: boolean;
  readonly #account: string;
  /** For the packed pages of the list that is arriving or being sent, and for `#stalePages`. */
  readonly #holds: Record<'list' | 'stale', Hold>;
  /** Undefined while the client has nothing. */
  #progress: Progress | undefined;
  /** The stale objects that the client holds, where they are known. */
  #stalePages: Buffer[] | undefined;
  #lastKnownDueAt = -Infinity;

  constructor(following: Following, start: Progress | undefined, usesLastKnown: boolean, account: string) {
    const hold = (): Hold => processBudget.hold(account, following.signal);
    this.#account = account;
    this.#holds = { list: hold(), stale: hold() };
    this.#following = { ...following, member: limitList(following.member) };
    this.#progress = start;
    this.#usesLastKnown = usesLastKnown;
  }

  async *updates(): AsyncGenerator<Update> {
    const { clock, signal } = this.#following;
    for (;;) {
      try {
        yield* this.#follow();
      } catch (error) {
        this.#holds.list.shrink(0);
        // One agent's unreadable page must not end the watch of the others.
        if (!hasCode(error, 'ProtocolError', 'TooLarge')) throw error;
        yield { type: 'lost', error, isRefusal: false };
        if (this.#progress) yield this.#moveTo({ ...this.#progress, at: noVersion });
        await sleep(clock, refusedPauseMs, signal);
      }
    }
  }

  /** Returns once the client has stale objects, which only a new list can replace. */
  async *#follow(): AsyncGenerator<Update> {
    const { member, request, clock, signal } = this.#following;
    const at = this.#progress?.at;
    const resumed = { ...request, resourceVersion: at === noVersion ? undefined : at };
    const takesList = (): boolean => !this.#progress || this.#progress.isStale === true;
    let pages: Buffer[] = [];
    let chunks: Uint8Array[] = [];
    const { list: hold } = this.#holds;
    const dropList = (): void => {
      [pages, chunks] = [[], []];
      hold.shrink(0);
    };
    for await (const event of followList({ ...this.#following, request: resumed })) {
      switch (event.type) {
        case 'listing':
        case 'restart':
          dropList();
          if (this.#progress) yield this.#moveTo({ ...this.#progress, at: noVersion });
          break;
        case 'chunk':
          if (!takesList()) break;
          if (hold.bytes + event.bytes.length > hold.maxBytes) throw listTooLarge(hold.maxBytes);
          // The watch's other clusters keep their lists meanwhile, so it cannot queue.
          if (!hold.tryGrow(hold.bytes + event.bytes.length)) throw throttled();
          chunks.push(event.bytes);
          break;
        case 'page':
          pages.push(Buffer.concat(chunks.splice(0)));
          break;
        case 'listed':
          if (!takesList()) throw this.#cannotResume();
          yield* this.#replace(pages.splice(0), event.resourceVersion);
          dropList();
          this.#holds.stale.shrink(0);
          break;
        case 'changes':
          if (unpackedBytes(event.bytes) <= smallChangesBytes)
            yield* this.#changed(event.bytes, event.resourceVersion);
          else yield* this.#whenRead([event.bytes], this.#changed(event.bytes, event.resourceVersion));
          break;
        case 'synced':
          this.#lastKnownDueAt = -Infinity;
          yield this.#moveTo({ ...this.#progress, at: event.resourceVersion });
          break;
        case 'lost': {
          const { error } = event;
          dropList();
          // Its objects went with their CRD, perhaps unseen, and no event will ever say so.
          if (this.#progress && error.code === 'NotFound')
            throw new FedError(
              'Expired',
              `cluster ${member.name} no longer serves this resource; list again`,
            );
          const isRefusal: boolean = hasCode(error, 'Forbidden', 'BadRequest', 'NotFound', 'TooLarge');
          yield { type: 'lost', error, isRefusal };
          // Nothing is remembered of such a cluster, so its objects would stay with the client unmarked.
          const holdsObjects = this.#progress !== undefined && this.#progress.checksum !== 0;
          if (holdsObjects && hasCode(error, 'ClonedCluster', 'Forbidden'))
            throw new FedError('Expired', `cluster ${member.name} is missing (${error.code}); list again`);
          if (isRefusal) await sleep(clock, refusedPauseMs, signal);
          else if (yield* this.#markStale()) return;
        }
      }
    }
  }

  async *#changed(bytes: Uint8Array, resourceVersion: string): AsyncGenerator<Batch> {
    const { columns = [], rows } = await openPage<Change>(bytes);
    const { mark } = splitVersion(resourceVersion);
    const versions = rows.map(({ object }) => object.metadata.resourceVersion);
    // Changes of one etcd transaction share a version, which then resumes only after the last of them.
    const positioned = rows.map((row, index) => {
      const version = versions[index];
      return this.#count(row, {
        at: version && version !== versions[index + 1] ? markVersion(version, mark) : noVersion,
      });
    });
    yield { ...this.#moveTo({ ...this.#progress, at: resourceVersion }), columns, rows: positioned };
  }

  /** Sends the last-known objects, unless the client has them or there are none. Returns whether it did. */
  async *#markStale(): AsyncGenerator<Update, boolean> {
    const { member, request, clock } = this.#following;
    if (!this.#usesLastKnown || this.#stalePages || clock.now() < this.#lastKnownDueAt) return false;
    this.#lastKnownDueAt = clock.now() + lastKnownPauseMs;
    const { stale: hold } = this.#holds;
    const { pages = [], asOf } = (await readLastKnown(member, request, this.#following, hold)) ?? {};
    hold.shrink(pages.reduce((total, { length }) => total + length, 0));
    if (!asOf) return false;
    const held = this.#progress ?? nothing;
    const { checksum } = await tally(pages);
    if (held.isStale && checksum === held.checksum) this.#stalePages = pages;
    if (held.isStale || (checksum === 0 && held.checksum === 0)) {
      if (!this.#stalePages) hold.shrink(0);
      return false;
    }
    yield* this.#replace(pages, noVersion, asOf);
    return true;
  }

  /** Turns the client's objects into those of `pages`. */
  async *#replace(pages: Buffer[], at: Progress['at'], asOf?: string): AsyncGenerator<Update> {
    const held = this.#progress ?? nothing;
    const oldPages = this.#stalePages ?? [];
    const old = new Set<string>();
    for (const bytes of oldPages) for (const row of (await openPage(bytes)).rows) old.add(identityOf(row));
    const gone = new Set(old);
    // Half a list never counts, so every page is opened once before the first event.
    const { count, checksum } = await tally(pages, (row) => gone.size > 0 && gone.delete(identityOf(row)));
    const isSameSet = checksum === held.checksum;
    if (!isSameSet && held.checksum !== 0 && !this.#stalePages) throw this.#cannotResume();

    const end: Progress = { at, isStale: asOf !== undefined };
    let left = gone.size + count;
    this.#progress = held;
    const send = (columns: Column[] = [], changes: Change[]): Batch => {
      const rows = changes.map((row) => this.#count(row, --left > 0 ? { at: noVersion } : end));
      return { type: 'moved', columns, rows, progress: this.#progress ?? held, asOf };
    };
    async function* moves(): AsyncGenerator<Batch> {
      for (const bytes of gone.size > 0 ? oldPages : []) {
        const { columns, rows } = await openPage(bytes);
        const deleted = rows.filter((row) => gone.has(identityOf(row)));
        yield send(
          columns,
          deleted.map((row) => ({ ...row, change: 'DELETED' })),
        );
      }
      for (const bytes of pages) {
        const { columns, rows } = await openPage(bytes);
        const isHeld = (row: Row): boolean => isSameSet || (old.size > 0 && old.has(identityOf(row)));
        yield send(
          columns,
          rows.map((row) => ({ ...row, change: isHeld(row) ? 'MODIFIED' : 'ADDED' })),
        );
      }
    }
    yield* this.#whenRead([...oldPages, ...pages], moves());
    this.#stalePages = end.isStale ? pages : undefined;
    yield this.#moveTo({ ...end, checksum });
  }

  /** Hands the moves that open these pages to the reader, and returns when it has taken them all. */
  async *#whenRead(pages: Uint8Array[], moves: AsyncIterable<Batch>): AsyncGenerator<Update> {
    const { signal } = this.#following;
    using hold = processBudget.hold(this.#account, signal);
    const cost = pages.reduce((most, page) => Math.max(most, costOfOpening(unpackedBytes(page))), 0);
    const ended = new Notifier();
    let outcome: { error?: FedError } | undefined;
    async function* charged(): AsyncGenerator<Batch> {
      try {
        if (!hold.tryGrow(cost)) throw throttled();
        yield* moves;
        outcome = {};
      } catch (error) {
        outcome = { error: FedError.from(error) };
      }
      hold.shrink(0);
      ended.notify();
    }
    yield { type: 'packed', moves: charged() };
    await ended.until(() => outcome !== undefined, signal);
    if (outcome?.error) throw outcome.error;
  }

  #count(row: Change, position: Omit<Progress, 'checksum'>): Batch['rows'][number] {
    let checksum = this.#progress?.checksum;
    if (checksum !== undefined && row.change !== 'MODIFIED')
      checksum += (row.change === 'ADDED' ? 1 : -1) * checksumOf([row]);
    this.#progress = { ...position, checksum };
    return { ...row, progress: this.#progress };
  }

  #moveTo(progress: Progress): Batch {
    this.#progress = progress;
    return { type: 'moved', columns: [], rows: [], progress };
  }

  #cannotResume(): FedError {
    return new FedError('Expired', `cluster ${this.#following.member.name} cannot resume; list again`);
  }
}

async function tally(
  pages: Buffer[],
  visit: (row: Row) => unknown = () => {},
): Promise<{ count: number; checksum: number }> {
  const total = { count: 0, checksum: 0 };
  for (const bytes of pages) {
    const { rows } = await openPage(bytes);
    total.count += rows.length;
    total.checksum += checksumOf(rows);
    for (const row of rows) visit(row);
  }
  return total;
}
