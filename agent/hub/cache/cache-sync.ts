import assert from 'node:assert';
import type { Remembered } from '../../../shared/api/settings.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { instantNow } from '../../../shared/base/instant.ts';
import type { RateLimiter } from '../../../shared/base/limiters.ts';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { outcomeLogger, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { ApiResource, ListRequest, Member } from '../../../shared/member/member.ts';
import { type Change, unpackPage } from '../../../shared/member/page.ts';
import { versionLookup } from '../../../shared/member/reader.ts';
import { Reflector, type ReflectorRequest } from '../../../shared/member/reflector.ts';
import { qualifiedName, resolveResource } from '../../../shared/member/resolve-resource.ts';
import { isOlder } from '../../../shared/member/resource-version.ts';
import type { Failure, PendingList, Store } from '../../../shared/member/store.ts';
import type { ClusterHealth } from '../health/index.ts';
import { CachedList } from './cached-list.ts';
import type { ListCache } from './list-cache.ts';

/** Nobody waits for these lists, so a busy member is given time. */
const timeoutMs = 60_000;
/** This is well above what an agent puts in a page. A member must not make the hub unpack more. */
export const maxPageBytes = 32 << 20;
const backoff: Backoff = { initialMs: 250, maxMs: 60_000 };
/** The wait before asking again for a list that was refused, is not served, or did not fit. */
const giveUpMs = 5 * 60_000;
/** The wait before listing a CRD whose version or columns have changed. */
const rediscoverMs = 1000;

const notListed = new FedError('NotRemembered', 'the hub has not listed them yet');
const noRoom = new FedError('NotRemembered', "they did not fit in the hub's --cache-size");

interface CacheSyncOptions {
  cluster: ClusterHealth;
  member: Member;
  lists: ListCache;
  limiter: RateLimiter;
  /** The key of the list in `lists`. The list outlives the sync, so that it can be handed to the next owner. */
  key: string;
}

/**
 * Keeps one cached list up to date, as the store of a reflector. The list stays through an outage. It is dropped if the
 * member refuses it or no longer serves it, or if the hub cannot read or hold it.
 */
export class CacheSync implements Store, Disposable {
  /** Why the list is absent or behind. It is undefined while the list is in sync. */
  fault: FedError | undefined = notListed;
  /** Whether the list was dropped. Another replica's copy must not bring it back. */
  hasGivenUp = false;
  readonly #remembered: Remembered;
  readonly #options: CacheSyncOptions;
  readonly #runtime: Runtime;
  readonly #life: Scope;
  readonly #reflector: Reflector;
  readonly #logOutcome: (error?: FedError) => void;
  #request: ReflectorRequest | undefined;
  /** The list that the watch continues. During an outage, another replica's copy may take its place in the cache. */
  #watched: { list: CachedList; lag: LagCheck } | undefined;
  #restarts = 0;
  /** The failures in a row. Unlike the reflector's count, it starts again at a restart, which has its own wait. */
  #failures = 0;

  constructor(remembered: Remembered, options: CacheSyncOptions, runtime: Runtime) {
    const { cluster, member, lists } = options;
    this.#remembered = remembered;
    this.#options = options;
    this.#life = new Scope(runtime.signal);
    const { signal } = this.#life;
    this.#runtime = { ...runtime, signal };
    const activity = `remembering the ${remembered.resource} of ${cluster.name}`;
    this.#logOutcome = outcomeLogger(runtime.log, activity);
    this.#reflector = new Reflector({
      member,
      request: (untilRestart) => this.#prepare(untilRestart),
      admitList: (untilRestart) => this.#takeSlot(untilRestart),
      restartsOn: (error) => hasCode(error, 'Forbidden', 'NotFound', 'BadRequest'),
      delay: (failure, _, untilRestart) => this.#delay(failure, untilRestart),
      clock: runtime.clock,
      signal,
    });
    // The run rejects only when the signal aborts.
    this.#reflector.run(this).catch(() => {});
    signal.addEventListener('abort', () => {
      lists.unstage(this);
      // The cache's entry refers to this object, and must not keep a list alive that a copy has replaced.
      this.#watched = undefined;
    });
  }

  get resource(): ApiResource | undefined {
    const catalogue = this.#options.member.knownCatalogue;
    const resource = catalogue && resolveResource(catalogue, this.#remembered.resource);
    return resource && qualifiedName(resource) !== 'secrets' ? resource : undefined;
  }

  get list(): CachedList | undefined {
    return this.#options.lists.get(this.#options.key);
  }

  get #isReachable(): boolean {
    const { outage, links } = this.#options.cluster;
    return !outage && links.hasTunnel;
  }

  [Symbol.dispose](): void {
    this.#life.abort();
  }

  replace(): PendingList {
    const { member, lists, key } = this.#options;
    const request = this.#request;
    assert(request, 'a list follows a request');
    const list = new CachedList(request.resource, request.fieldSelector, instantNow(this.#runtime.clock));
    const lag = new LagCheck(member, request, this.#runtime);
    let [pages, pageBytes] = [0, 0];
    return {
      reserve: (bytes) => {
        // A list is staged when a further page begins. One with a single page makes room for itself when it is stored.
        if (pages > 0 && pageBytes === 0) {
          lists.stage(this, key, { bytes: list.rows.bytes, onEvicted: this.#onEvicted });
          // The cache may have dropped the old list for room, and it must then leave memory too.
          if (!this.list) this.#watched = undefined;
        }
        if ((pageBytes += bytes) > maxPageBytes)
          throw new FedError('TooLarge', `one page is over the limit of ${maxPageBytes >> 20} MiB`);
      },
      add(page) {
        list.apply(unpackPage(page, maxPageBytes), Date.now());
        [pages, pageBytes] = [pages + 1, 0];
        if (list.rows.bytes > lists.maxBytes) throw noRoom;
      },
      commit: (resourceVersion) => {
        lists.unstage(this);
        this.#watched = { list, lag };
        this.#put(list, resourceVersion);
        this.hasGivenUp = false;
        this.#logOutcome((this.fault = undefined));
      },
      discard: () => lists.unstage(this),
    };
  }

  apply(changes: Uint8Array, resourceVersion: string): void {
    if (!this.#watched) return;
    const { list, lag } = this.#watched;
    list.apply(unpackPage<Change>(changes, maxPageBytes), Date.now());
    if (lag.isCurrent(resourceVersion)) list.asOf = instantNow(this.#runtime.clock);
    this.#put(list, resourceVersion);
  }

  synced(resourceVersion: string): void {
    if (!this.#watched) return;
    const { list, lag } = this.#watched;
    this.#failures = 0;
    lag.due = resourceVersion;
    list.asOf = instantNow(this.#runtime.clock);
    this.#put(list, resourceVersion);
    this.#logOutcome((this.fault = undefined));
  }

  lost({ error, isRestart }: Failure): void {
    const { lists, key } = this.#options;
    if (this.#watched) this.#watched.lag.due = undefined;
    this.fault = error;
    this.#failures = isRestart ? 0 : this.#failures + 1;
    // The cluster's own state reports an outage, once for all its resources.
    if (isRestart || this.#isReachable) this.#logOutcome(error);
    if (!isRestart) return;
    lists.delete(key);
    this.#watched = undefined;
    this.hasGivenUp = true;
    this.#restarts++;
  }

  /** Waits until the member can be listed, and finds what the remembered name means there. */
  async #prepare(signal: AbortSignal): Promise<ReflectorRequest> {
    const { cluster, member } = this.#options;
    const { clock } = this.#runtime;
    await cluster.changes.until(() => this.#isReachable && member.knownCatalogue !== undefined, signal);
    if (this.#restarts > 0) {
      using scope = new Scope(signal).setDeadline(clock, timeoutMs, () => 'no answer');
      await member.catalogue(timeoutMs, scope.signal);
    }
    const { resource } = this;
    if (!resource) throw new FedError('NotRemembered', 'it does not serve them');
    const { fieldSelector } = this.#remembered;
    const renewMs = Math.round(cluster.timers.watchRoundMs);
    return (this.#request = { resource, fieldSelector, table: true, detail: 'object', timeoutMs, renewMs });
  }

  #delay({ error, isRestart }: Failure, signal: AbortSignal): number | Promise<void> {
    const { cluster } = this.#options;
    // Discovery may find the CRD's next version at once. If that fails too, the long wait follows.
    if (isRestart)
      return hasCode(error, 'Expired', 'NotFound') && this.#restarts % 2 === 1 ? rediscoverMs : giveUpMs;
    return this.#isReachable
      ? backoffMs(backoff, this.#failures)
      : cluster.changes.until(() => this.#isReachable, signal);
  }

  /** A later list waits as the first does, since one stall can end the watches of a whole fleet. */
  async #takeSlot(signal: AbortSignal): Promise<Disposable> {
    const { cluster, limiter } = this.#options;
    if (this.#watched) this.fault ??= new FedError('APIError', 'the hub is listing them again');
    // The tunnel comes first, or the slot would expire before the list starts.
    await cluster.changes.until(() => this.#isReachable, signal);
    return limiter.acquire(this.#runtime.clock, signal);
  }

  #put(list: CachedList, resourceVersion: string): void {
    const { cluster, lists, key } = this.#options;
    list.resourceVersion = resourceVersion;
    const isIrreplaceable = (): boolean => cluster.outage !== undefined;
    if (!lists.put(key, { list, isIrreplaceable, onEvicted: this.#onEvicted })) throw noRoom;
  }

  readonly #onEvicted = (): void => this.#reflector.restart(noRoom);
}

/**
 * Tells whether a change is current or comes out of a backlog, as after an outage or on a slow link. While changes flow
 * it asks the member for its version once a round, which bounds an unseen lag.
 */
class LagCheck {
  /** The version that the watch must have reached. While it is undefined, the watch may be behind. */
  due: string | undefined;
  readonly #member: Member;
  readonly #request: ReflectorRequest;
  readonly #runtime: Runtime;
  #polledAt: number;
  #isPolling = false;

  constructor(member: Member, request: ReflectorRequest, runtime: Runtime) {
    this.#member = member;
    this.#request = request;
    this.#runtime = runtime;
    this.#polledAt = runtime.clock.now();
  }

  isCurrent(resourceVersion: string): boolean {
    const isDue = this.#runtime.clock.now() - this.#polledAt >= this.#request.renewMs;
    if (isDue && !this.#isPolling) void this.#poll();
    return this.due !== undefined && !isOlder(resourceVersion, this.due);
  }

  async #poll(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const { resource, timeoutMs, renewMs } = this.#request;
    const lookup: ListRequest = { resource, timeoutMs, detail: 'identity', ...versionLookup() };
    using scope = new Scope(signal).setDeadline(clock, renewMs, () => 'no answer');
    this.#isPolling = true;
    this.#polledAt = clock.now();
    try {
      for await (const event of this.#member.list(lookup, scope.signal)) {
        if (event.type === 'page') this.due = event.resourceVersion;
      }
    } catch (error) {
      this.due = undefined;
      log.debug(`cannot tell how far a watch of ${this.#member.name} lags: ${FedError.from(error).message}`);
    } finally {
      this.#isPolling = false;
    }
  }
}
