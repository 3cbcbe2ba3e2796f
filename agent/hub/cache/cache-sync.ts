import type { Remembered } from '../../../shared/api/settings.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { outcomeLogger, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import { instantNow, sleep } from '../../../shared/base/time.ts';
import type { RateLimiter } from '../../../shared/base/work-queue.ts';
import type { ApiResource } from '../../../shared/member/catalogue.ts';
import { followList } from '../../../shared/member/follow-list.ts';
import type { ListRequest, Member } from '../../../shared/member/member.ts';
import { type Change, unpackPage } from '../../../shared/member/page.ts';
import { versionLookup } from '../../../shared/member/reader.ts';
import { qualifiedName, resolveResource } from '../../../shared/member/resolve-resource.ts';
import { isOlder } from '../../../shared/member/resource-version.ts';
import type { ClusterHealth } from '../health/cluster-health.ts';
import { CachedList } from './cached-list.ts';
import type { ListCache } from './list-cache.ts';

/** Nobody waits for these lists, so a busy member is given time. */
const timeoutMs = 60_000;
/** Well above what an agent puts in a page. A member must not make the hub unpack more. */
export const maxPageBytes = 32 << 20;
/** Before asking again for what was refused, is not served, or did not fit. */
const giveUpMs = 5 * 60_000;
const maxPauseMs = 60_000;

const notYet = new FedError('NotRemembered', 'the hub has not listed them yet');
const noRoom = new FedError('NotRemembered', "they did not fit in the hub's --cache-size");

export interface Surroundings {
  cluster: ClusterHealth;
  member: Member;
  shelf: ListCache;
  pacer: RateLimiter;
  /** Its list's place on the shelf. The list outlives the keeper, to be handed to the next. */
  key: string;
}

/** Follows one resource on one member, and keeps its list on the shelf. */
export class CacheSync implements Disposable {
  readonly wanted: Remembered;
  /** Why the list is absent or behind. Undefined while it is followed. */
  fault: FedError | undefined = notYet;
  /** It has dropped its list, and wants no other replica's. */
  hasGivenUp = false;
  readonly #around: Surroundings;
  readonly #runtime: Runtime;
  readonly #life: Scope;

  constructor(wanted: Remembered, around: Surroundings, runtime: Runtime) {
    this.wanted = wanted;
    this.#around = around;
    this.#life = new Scope(runtime.signal);
    this.#runtime = { ...runtime, signal: this.#life.signal };
    // It rejects only when it is disposed of.
    this.#keepForever().catch(() => {});
  }

  get resource(): ApiResource | undefined {
    const catalogue = this.#around.member.knownCatalogue;
    const resource = catalogue && resolveResource(catalogue, this.wanted.resource);
    return resource && qualifiedName(resource) !== 'secrets' ? resource : undefined;
  }

  get list(): CachedList | undefined {
    return this.#around.shelf.get(this.#around.key);
  }

  [Symbol.dispose](): void {
    this.#life.abort();
  }

  async #keepForever(): Promise<void> {
    const { cluster, member, shelf } = this.#around;
    const { clock, log, signal } = this.#runtime;
    const logOutcome = outcomeLogger(log, `remembering the ${this.wanted.resource} of ${cluster.name}`);
    for (let failures = 0; ; failures++) {
      // A turn that is taken with no tunnel would be over when the list begins, and so pace nothing.
      await cluster.changes.until(
        () => !cluster.outage && cluster.links.hasTunnel && member.knownCatalogue !== undefined,
        signal,
      );
      try {
        await this.#keep(failures > 0, logOutcome);
      } catch (error) {
        signal.throwIfAborted();
        shelf.delete(this.#around.key);
        this.hasGivenUp = true;
        logOutcome((this.fault = FedError.from(error)));
      }
      // A version of a CRD that has gone is replaced by the next at once.
      const isMendable = hasCode(this.fault, 'Expired', 'NotFound') && failures % 2 === 0;
      await sleep(clock, isMendable ? 1000 : giveUpMs, signal);
    }
  }

  /** Throws once what it holds must be dropped. */
  async #keep(rediscover: boolean, logOutcome: (error?: FedError) => void): Promise<void> {
    const { cluster, member, shelf } = this.#around;
    const { clock } = this.#runtime;
    using scope = new Scope(this.#runtime.signal).setDeadline(clock, timeoutMs, () => 'no answer');
    if (rediscover) await member.catalogue(timeoutMs, scope.signal);
    scope.clearDeadline();
    const { resource } = this;
    if (!resource) throw new FedError('NotRemembered', 'it does not serve them');
    const { fieldSelector } = this.wanted;
    const { signal } = scope;
    const shelve = (list: CachedList): void => {
      const isIrreplaceable = (): boolean => cluster.outage !== undefined;
      signal.throwIfAborted();
      if (!shelf.put(this.#around.key, { list, isIrreplaceable, onEvicted: () => scope.abort(noRoom) }))
        throw noRoom;
    };
    const stage = ({ rows: { bytes } }: CachedList): void => {
      signal.throwIfAborted();
      shelf.stage(scope, this.#around.key, { bytes, onEvicted: () => scope.abort(noRoom) });
      signal.throwIfAborted();
    };
    const pause = async (failures: number): Promise<void> => {
      if (!cluster.outage) return sleep(clock, Math.min(250 * 2 ** failures, maxPauseMs), signal);
      await cluster.changes.until(() => !cluster.outage, signal);
    };
    const renewMs = Math.round(cluster.timers.watchRoundMs);
    const request = { resource, fieldSelector, table: true, detail: 'object' as const, timeoutMs, renewMs };

    let list: CachedList | undefined;
    let next = new CachedList(resource, fieldSelector, instantNow(clock));
    const chunks: Uint8Array[] = [];
    let chunkBytes = 0;
    let pages = 0;
    const startOver = (): void => {
      pages = 0;
      next = new CachedList(resource, fieldSelector, instantNow(clock));
      chunks.length = chunkBytes = 0;
      shelf.unstage(scope);
    };
    signal.addEventListener('abort', () => shelf.unstage(scope));
    const lag = new LagCheck(member, request, { ...this.#runtime, signal });
    const endTurn = await this.#around.pacer.acquire(clock, signal);
    for await (const event of followList({ member, request, clock, signal, pause })) {
      if (event.type === 'listed' || event.type === 'lost') endTurn();
      switch (event.type) {
        case 'listing':
        case 'restart':
          if (list) this.fault ??= new FedError('APIError', 'the hub is listing them again');
          lag.reset();
          startOver();
          break;
        case 'chunk':
          if ((chunkBytes += event.bytes.length) > maxPageBytes)
            throw new FedError('TooLarge', `one page is over the limit of ${maxPageBytes >> 20} MiB`);
          // A list of one page is never staged, and makes room for itself when it is shelved.
          if (chunks.push(event.bytes) > 1 || pages === 0) break;
          stage(next);
          // The shelf may have dropped the old list for room, and it must then leave memory too.
          if (!this.list) list = undefined;
          break;
        case 'page':
          next.apply(unpackPage(Buffer.concat(chunks), maxPageBytes), Date.now());
          chunks.length = chunkBytes = 0;
          pages++;
          if (next.rows.bytes > shelf.maxBytes) throw noRoom;
          break;
        case 'listed':
          if (chunks.length > 0)
            throw new FedError('ProtocolError', 'its list ended in the middle of a page');
          shelf.unstage(scope);
          shelve((list = next));
          this.hasGivenUp = false;
          logOutcome((this.fault = undefined));
          break;
        case 'changes':
          if (!list) break;
          list.apply(unpackPage<Change>(event.bytes, maxPageBytes), Date.now());
          if (lag.isCurrent(event.resourceVersion)) list.asOf = instantNow(clock);
          shelve(list);
          break;
        case 'synced':
          lag.reset(event.resourceVersion);
          if (list) {
            list.asOf = instantNow(clock);
            // A copy may have taken its place during an outage.
            shelve(list);
          }
          logOutcome((this.fault = undefined));
          break;
        case 'lost':
          if (hasCode(event.error, 'Forbidden', 'NotFound', 'BadRequest')) throw event.error;
          this.fault = event.error;
          lag.reset();
          // Half a list is not on the shelf, and would lie outside --cache-size for the whole outage.
          startOver();
          // The cluster's own state tells of an outage, once for all its resources.
          if (!cluster.outage) logOutcome(event.error);
      }
      if (list && event.type !== 'page' && 'resourceVersion' in event)
        list.resourceVersion = event.resourceVersion;
    }
  }
}

/**
 * Tells whether a change is news, or comes out of a backlog: after a list or an outage, or on a link that is too
 * slow for them. While changes flow it asks the member for its version once a round, which bounds an unseen lag.
 */
export class LagCheck {
  readonly #member: Member;
  readonly #lookup: ListRequest;
  readonly #everyMs: number;
  readonly #runtime: Runtime;
  #askedAt: number;
  #isAsking = false;
  /** The version that the watch must have reached. Undefined while that is not known. */
  #due: string | undefined;

  constructor(member: Member, request: ListRequest & { renewMs: number }, runtime: Runtime) {
    const { resource, timeoutMs, renewMs } = request;
    this.#lookup = { resource, timeoutMs, detail: 'identity', ...versionLookup() };
    this.#member = member;
    this.#everyMs = renewMs;
    this.#runtime = runtime;
    this.#askedAt = runtime.clock.now();
  }

  /** The watch has shown that it is up to date at this version, or with none, that it may not be. */
  reset(resourceVersion?: string): void {
    this.#due = resourceVersion;
  }

  isCurrent(resourceVersion: string): boolean {
    if (!this.#isAsking && this.#runtime.clock.now() - this.#askedAt >= this.#everyMs) void this.#ask();
    return this.#due !== undefined && !isOlder(resourceVersion, this.#due);
  }

  async #ask(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    using scope = new Scope(signal).setDeadline(clock, this.#everyMs, () => 'no answer');
    this.#isAsking = true;
    this.#askedAt = clock.now();
    try {
      for await (const event of this.#member.list(this.#lookup, scope.signal)) {
        if (event.type === 'page') this.#due = event.resourceVersion;
      }
    } catch (error) {
      this.#due = undefined;
      log.debug(`cannot tell how far a watch of ${this.#member.name} lags: ${FedError.from(error).message}`);
    } finally {
      this.#isAsking = false;
    }
  }
}
