import assert from 'node:assert';
import type { Remembered } from '../../../shared/api/settings.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { instantNow } from '../../../shared/base/instant.ts';
import type { RateLimiter } from '../../../shared/base/limiters.ts';
import type { LoopDelay } from '../../../shared/base/loop-delay.ts';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { abortable, outcomeLogger, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { ApiResource, ListRequest, Member } from '../../../shared/member/member.ts';
import { type Change, unpackPage } from '../../../shared/member/page.ts';
import { versionLookup } from '../../../shared/member/reader.ts';
import { Reflector, type ReflectorRequest, relistCodes } from '../../../shared/member/reflector.ts';
import { qualifiedName, resolveResource } from '../../../shared/member/resolve-resource.ts';
import { isOlder } from '../../../shared/member/resource-version.ts';
import type { Failure, PendingList, Store } from '../../../shared/member/store.ts';
import { overrideMember } from '../../../shared/member/wrappers.ts';
import { faultOf } from '../../../shared/tunnel/messages.ts';
import type { ClusterEntry } from '../clusters/index.ts';
import type { ClusterHealth } from '../health/index.ts';
import { CachedList } from './cached-list.ts';
import type { ListWriter, Recorder } from './history/index.ts';
import type { ListCache } from './list-cache.ts';
import { RecentManagers } from './recent-managers.ts';
import type { StoredLists } from './stored-lists.ts';

/** Nobody waits for these lists, so a busy member is given time. */
const timeoutMs = 60_000;
/** This is well above what an agent puts in a page. A member must not make the hub unpack more. */
export const maxPageBytes = 32 << 20;
const backoff: Backoff = { initialMs: 250, maxMs: 60_000 };
/** The wait before asking again for a list that was refused, is not served, or did not fit. */
const giveUpMs = 5 * 60_000;
/** An API server that is starting refuses everybody until it has read its roles. A refusal is final after this long. */
const refusalMs = 30_000;
/** The wait before listing a CRD whose version or columns have changed. */
const rediscoverMs = 1000;
/** What is read after a pause of the hub may have waited all that time. A busy hub loses less than this. */
const longPauseMs = 10_000;
/** The longest wait of a page of changes for a save, so that a store that hangs only slows the watch. */
const giveWayMs = 250;

export const notListed = new FedError('NotRemembered', 'the hub has not listed them yet');
const noTunnel = new FedError('TunnelDown', 'its tunnel had closed');
const paused = new FedError('Unobserved', 'the hub was paused');
const noRoom = new FedError('NotRemembered', "they did not fit in the hub's --cache-size");
const refused = new FedError('APIError', 'its API server refused the hub, as one does while it starts');
const handedOver = new FedError('Unobserved', 'it was moving to another hub replica');

interface CacheSyncOptions {
  entry: Pick<ClusterEntry, 'health' | 'member' | 'catalogue'>;
  /** The list's name in `stored` and `recorder`. */
  name: string;
  lists: ListCache;
  stored: StoredLists;
  recorder: Recorder;
  limiter: RateLimiter;
  loop: Pick<LoopDelay, 'recentMs'>;
  /** Resolves once the stored list is in the cache, or is not worth waiting for. */
  loaded: Promise<unknown>;
  /** Called when there is something that should not wait for the next routine save. */
  onNews(news: 'listed' | 'withdrawn'): void;
}

/**
 * Keeps one cached list up to date, as the store of a reflector, and records all that it sees. The list stays through an
 * outage. It leaves memory if the member no longer serves it, or the hub cannot read or hold it. If the member keeps
 * refusing it, its history goes too.
 */
export class CacheSync implements Store, Disposable {
  /** Why the list is absent or behind. It is undefined while the list is in sync. */
  fault: FedError | undefined = notListed;
  /** The member's refusal, until it answers again. Nothing of the list may be served meanwhile. */
  refusal: FedError | undefined;
  /** When the rows were last confirmed, on the monotonic clock. It outlasts the list's stay in memory. */
  confirmedAt: number | undefined;
  readonly #remembered: Remembered;
  readonly #options: CacheSyncOptions;
  readonly #cluster: ClusterHealth;
  readonly #key: string;
  readonly #runtime: Runtime;
  readonly #life: Scope;
  readonly #reflector: Reflector;
  readonly #logOutcome: (error?: FedError) => void;
  #request: ReflectorRequest | undefined;
  /** The list that the watch continues. */
  #watched: { list: CachedList; lag: LagCheck } | undefined;
  #restarts = 0;
  /** The failures in a row. Unlike the reflector's count, it starts again at a restart, which has its own wait. */
  #failures = 0;
  /** When the present run of refusals began, on the monotonic clock. */
  #refusedAt = Infinity;
  /** The cause of a break in a watch that has not failed. */
  #break: FedError | undefined;

  constructor(remembered: Remembered, options: CacheSyncOptions, runtime: Runtime) {
    const { entry, name, lists, stored } = options;
    const { health: cluster, member } = entry;
    this.#remembered = remembered;
    this.#options = options;
    this.#cluster = cluster;
    this.#key = stored.keyOf(name);
    this.#life = new Scope(runtime.signal);
    const { signal } = this.#life;
    this.#runtime = { ...runtime, signal };
    const activity = `remembering the ${remembered.resource} of ${cluster.name}`;
    this.#logOutcome = outcomeLogger(runtime.log, activity);
    this.#reflector = new Reflector({
      // Managed fields tell who made a change. They double the bytes, so only a list with an earlier one has them.
      member: overrideMember(member, {
        list: (request, untilEnd) =>
          member.list(this.list ? { ...request, detail: 'full' } : request, untilEnd),
        watch: (request, untilEnd) => member.watch({ ...request, detail: 'full' }, untilEnd),
      }),
      request: (untilRestart) => this.#prepare(untilRestart),
      resumeFrom: (request) => this.#resume(request),
      admitList: (untilRestart) => this.#takeSlot(untilRestart),
      restartsOn: (error) => hasCode(error, 'NotFound', 'BadRequest') || this.#isFinalRefusal(error),
      delay: (failure, _, untilRestart) => this.#delay(failure, untilRestart),
      clock: runtime.clock,
      signal,
    });
    // The run rejects only when the signal aborts.
    this.#reflector.run(this).catch(() => {});
    signal.addEventListener('abort', () => {
      lists.unstage(this);
      // The cache's entry refers to this object, and must not keep a list alive that it has replaced.
      this.#watched = undefined;
    });
  }

  get isFollowing(): boolean {
    return this.#watched !== undefined;
  }

  get #writer(): ListWriter {
    return this.#options.recorder.writer(this.#options.name);
  }

  get resource(): ApiResource | undefined {
    const catalogue = this.#options.entry.member.knownCatalogue;
    const resource = catalogue && resolveResource(catalogue, this.#remembered.resource);
    return resource && qualifiedName(resource) !== 'secrets' ? resource : undefined;
  }

  get list(): CachedList | undefined {
    return this.#options.lists.get(this.#key);
  }

  get #isReachable(): boolean {
    const { outage, links } = this.#cluster;
    return !outage && links.hasTunnel;
  }

  [Symbol.dispose](): void {
    this.#life.abort();
  }

  replace(): PendingList {
    const { entry, name, lists, stored } = this.#options;
    const request = this.#request;
    assert(request, 'a list follows a request');
    const list = new CachedList(request.resource, request.fieldSelector, instantNow(this.#runtime.clock));
    const lag = new LagCheck(entry.member, request, this.#runtime);
    const managers = this.list && new RecentManagers(this.list.asOf.wallMs);
    let [pages, pageBytes] = [0, 0];
    return {
      reserve: (bytes) => {
        // The request may have waited or been retried, and rows must not pass for those of an earlier time.
        if (pages === 0 && pageBytes === 0) list.asOf = instantNow(this.#runtime.clock);
        // A list is staged when a further page begins. One with a single page makes room for itself when it is stored.
        if (pages > 0 && pageBytes === 0) {
          lists.stage(this, this.#key, { bytes: list.rows.bytes, onEvicted: this.#onEvicted });
          // The cache may have dropped the old list for room, and it must then leave memory too.
          if (!this.list && this.#watched) this.#release(this.fault ?? noRoom);
        }
        if ((pageBytes += bytes) > maxPageBytes)
          throw new FedError('TooLarge', `one page is over the limit of ${maxPageBytes >> 20} MiB`);
      },
      add(page) {
        const applied = list.apply(unpackPage(page, maxPageBytes), Date.now());
        managers?.add(applied);
        [pages, pageBytes] = [pages + 1, 0];
        if (list.rows.bytes > lists.maxBytes) throw noRoom;
      },
      commit: (resourceVersion) => {
        lists.unstage(this);
        this.#watched = { list, lag };
        this.#put(list, resourceVersion);
        stored.noteFollowed(name, list);
        this.#writer.listed(list, Date.now(), managers);
        this.#options.onNews('listed');
        this.#noteInSync();
      },
      discard: () => lists.unstage(this),
    };
  }

  apply(changes: Uint8Array, resourceVersion: string): Promise<void> | undefined {
    if (!this.#watched) return undefined;
    const { list, lag } = this.#watched;
    const now = instantNow(this.#runtime.clock);
    const applied = list.apply(unpackPage<Change>(changes, maxPageBytes), now.wallMs);
    this.checkPause();
    const isCurrent = lag.isCurrent(resourceVersion);
    if (isCurrent) list.asOf = now;
    list.resourceVersion = resourceVersion;
    this.#writer.changed(applied, { nowMs: now.wallMs, resourceVersion, isCurrent });
    this.#put(list, resourceVersion);
    const { overdueSave } = this.#options.recorder;
    return overdueSave && this.#giveWay(overdueSave);
  }

  synced(resourceVersion: string): void {
    if (!this.#watched || this.checkPause()) return;
    const { list, lag } = this.#watched;
    this.#failures = 0;
    lag.due = resourceVersion;
    list.asOf = instantNow(this.#runtime.clock);
    this.#writer.confirmed(list.asOf.wallMs, resourceVersion);
    this.#put(list, resourceVersion);
    this.#noteInSync();
  }

  lost({ error, isRestart }: Failure): void {
    const isRefusal = error.code === 'Forbidden';
    if (isRefusal) this.refusal = error;
    this.#refusedAt = isRefusal ? Math.min(this.#refusedAt, this.#runtime.clock.now()) : Infinity;
    this.#loseSight(error, isRefusal ? refused : error);
    this.#failures = isRestart ? 0 : this.#failures + 1;
    // The cluster's own state reports an outage, once for all its resources.
    if (isRestart || this.#isReachable) this.#logOutcome(error);
    if (!isRestart) return;
    this.#restarts++;
    this.#release(error);
    if (!this.#isFinalRefusal(error)) return this.#options.stored.drop(this.#options.name);
    this.#withdraw();
    this.#options.onNews('withdrawn');
  }

  /** Records the outage as the cause of the gap, also when the watch has already failed with a vaguer one. */
  noteOutage(outage: FedError): void {
    if (this.#watched) this.#loseSight(outage);
    else if (this.#restarts === 0) this.#writer.lost(faultOf(outage));
  }

  /**
   * Records a break in a watch that has not failed, as it outlives its tunnel. Nothing is seen while it waits for the
   * next one, and what it delivers then is a backlog.
   */
  noteNoTunnel(): void {
    this.#noteBreak(noTunnel);
  }

  /** Records a break, and returns true, if this process has just come out of a long pause. */
  checkPause(): boolean {
    const wasPaused = this.#options.loop.recentMs >= longPauseMs;
    if (wasPaused) this.#noteBreak(paused);
    return wasPaused;
  }

  /** Records that this replica no longer follows the list. */
  noteEnd(): void {
    // The next owner would not know of the refusal.
    if (this.refusal) this.#withdraw();
    else if (!this.fault) this.#writer.lost(faultOf(handedOver));
  }

  #isFinalRefusal({ code }: FedError): boolean {
    return code === 'Forbidden' && this.#runtime.clock.now() - this.#refusedAt >= refusalMs;
  }

  #withdraw(): void {
    const { name, stored, recorder } = this.#options;
    stored.withdraw(name);
    recorder.withdraw(name);
  }

  #noteInSync(): void {
    this.#refusedAt = Infinity;
    this.#logOutcome((this.fault = this.refusal = this.#break = undefined));
  }

  /** A flood of changes would leave a save so few turns of the event loop that the recorder had to drop some. */
  async #giveWay(save: Promise<unknown>): Promise<void> {
    using scope = new Scope(this.#runtime.signal).setDeadline(this.#runtime.clock, giveWayMs);
    await abortable(save, scope.signal).catch(() => {});
  }

  #noteBreak(cause: FedError): void {
    if (!this.#watched || this.fault) return;
    this.#watched.lag.due = undefined;
    this.#break = cause;
    this.#writer.lost(faultOf(cause));
  }

  #loseSight(error: FedError, recorded = error): void {
    if (this.#watched) this.#watched.lag.due = undefined;
    this.fault = error;
    this.#writer.lost(faultOf(recorded));
  }

  #release(error: FedError): void {
    this.#watched = undefined;
    this.#writer.released(faultOf(error));
  }

  /** Continues the stored list. If the agent cannot vouch for its version, the watch expires and a list follows. */
  #resume(request: ReflectorRequest): string | undefined {
    const { entry, name, stored } = this.#options;
    const latest = this.list && stored.originOf(this.list);
    if (!latest || this.#restarts > 0 || relistCodes.some((code) => code === latest.fault?.code))
      return undefined;
    const { list } = latest;
    const { resourceVersion } = list;
    if (!resourceVersion || qualifiedName(list.resource) !== qualifiedName(request.resource))
      return undefined;
    if (list.resource.version !== request.resource.version) return undefined;
    stored.noteFollowed(name, list);
    this.#watched = { list, lag: new LagCheck(entry.member, request, this.#runtime) };
    this.#writer.resumed(latest);
    this.#put(list, resourceVersion);
    return resourceVersion;
  }

  /** Waits until the member can be listed, and finds what the remembered name means there. */
  async #prepare(signal: AbortSignal): Promise<ReflectorRequest> {
    const { health: cluster, member, catalogue } = this.#options.entry;
    const { clock } = this.#runtime;
    await abortable(this.#options.loaded, signal);
    await cluster.changes.until(() => this.#isReachable && catalogue.isRead, signal);
    if (this.#restarts > 0) {
      using scope = new Scope(signal).setDeadline(clock, timeoutMs, () => 'no answer');
      await member.catalogue(timeoutMs, scope.signal);
    }
    const latest = this.list && this.#options.stored.originOf(this.list);
    if (latest?.list.resourceVersion) await abortable(latest.flatten(), signal);
    const { resource } = this;
    if (!resource) throw new FedError('NotRemembered', 'it does not serve them');
    const { fieldSelector } = this.#remembered;
    const renewMs = Math.round(cluster.timers.watchRoundMs);
    return (this.#request = { resource, fieldSelector, table: true, detail: 'object', timeoutMs, renewMs });
  }

  #delay({ error, isRestart }: Failure, signal: AbortSignal): number | Promise<void> {
    // Discovery may find the CRD's next version at once. If that fails too, the long wait follows.
    if (isRestart)
      return hasCode(error, 'Expired', 'NotFound') && this.#restarts % 2 === 1 ? rediscoverMs : giveUpMs;
    return this.#isReachable
      ? backoffMs(backoff, this.#failures)
      : this.#cluster.changes.until(() => this.#isReachable, signal);
  }

  /** A later list waits as the first does, since one stall can end the watches of a whole fleet. */
  async #takeSlot(signal: AbortSignal): Promise<Disposable> {
    const { limiter } = this.#options;
    if (this.#watched && !this.fault)
      this.#loseSight(new FedError('APIError', 'the hub is listing them again'), this.#break);
    // The tunnel comes first, or the slot would expire before the list starts.
    await this.#cluster.changes.until(() => this.#isReachable, signal);
    return limiter.acquire(this.#runtime.clock, signal);
  }

  #put(list: CachedList, resourceVersion: string): void {
    list.resourceVersion = resourceVersion;
    this.confirmedAt = list.asOf.monotonicMs;
    const isIrreplaceable = (): boolean => this.#cluster.outage !== undefined;
    if (!this.#options.lists.put(this.#key, { list, isIrreplaceable, onEvicted: this.#onEvicted }))
      throw noRoom;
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
