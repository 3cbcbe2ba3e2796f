import { setImmediate } from 'node:timers/promises';
import { isCloned } from '../../../shared/api/member-cluster.ts';
import type { Remembered } from '../../../shared/api/settings.ts';
import { processBudget, queueWithProgress, sourceAccount } from '../../../shared/base/budget.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { toAged } from '../../../shared/base/instant.ts';
import type { RateLimiter } from '../../../shared/base/limiters.ts';
import type { Clock, Notifier, Runtime } from '../../../shared/base/runtime.ts';
import { filterPage } from '../../../shared/member/filter.ts';
import type { CachedListEvent, ListRequest, Member } from '../../../shared/member/member.ts';
import { packPage, pageEvents } from '../../../shared/member/page.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { faultOf } from '../../../shared/tunnel/messages.ts';
import type { ClusterHealth } from '../health/index.ts';
import { CacheSync } from './cache-sync.ts';
import type { CachedList } from './cached-list.ts';
import { notRemembered } from './field-selector.ts';
import type { ListCache } from './list-cache.ts';

const notSynced = new FedError('Unknown', 'no hub replica is following it');

interface SharedCache {
  readonly lists: ListCache;
  readonly changes: Notifier;
  readonly remembered: Remembered[];
}

/** What this replica holds of one member's last-known data: its own, or a copy. It is gone once the signal aborts. */
export class ClusterCache {
  readonly #cluster: ClusterHealth;
  readonly #shared: SharedCache;
  readonly #clock: Clock;
  /**
   * The remembered resources, by `ListCache` key. A key holds the UID, so a later cluster of this name gets no copy.
   */
  #wanted = new Map<string, Remembered>();
  readonly #syncs = new Map<string, CacheSync>();

  constructor(cluster: ClusterHealth, shared: SharedCache, { clock, signal }: Runtime) {
    this.#clock = clock;
    this.#cluster = cluster;
    this.#shared = shared;
    const want = (remembered: Remembered[]): void => {
      const wanted = new Map(
        remembered.map((entry) => [JSON.stringify([cluster.object.metadata.uid, entry]), entry]),
      );
      for (const key of this.#wanted.keys()) if (!wanted.has(key)) shared.lists.delete(key);
      this.#wanted = wanted;
    };
    want(shared.remembered);
    shared.changes.listen(() => want(shared.remembered), signal);
    // Any row of a cloned cluster may have come from the clone.
    cluster.changes.listen(() => isCloned(cluster.status) && this.forget(), signal);
    signal.addEventListener('abort', () => want([]));
  }

  get lists(): Map<string, CachedList> {
    const lists = new Map<string, CachedList>();
    for (const key of this.#wanted.keys()) {
      const list = this.#shared.lists.get(key);
      if (list) lists.set(key, list);
    }
    return lists;
  }

  /** Keeps the lists up to date until the runtime's signal aborts. */
  sync(member: Member, limiter: RateLimiter, runtime: Runtime): void {
    const { lists, changes } = this.#shared;
    const reconcile = (): void => {
      for (const [key, sync] of this.#syncs) {
        // A sync that has no list starts anew, as there may now be room for it.
        if (this.#wanted.has(key) && sync.list) continue;
        sync[Symbol.dispose]();
        this.#syncs.delete(key);
      }
      for (const [key, wanted] of this.#wanted) {
        const options = { cluster: this.#cluster, member, lists, limiter, key };
        if (!this.#syncs.has(key)) this.#syncs.set(key, new CacheSync(wanted, options, runtime));
      }
    };
    reconcile();
    changes.listen(reconcile, runtime.signal);
    // A sync that waits out an earlier outage would otherwise resume, and put its dropped list back.
    let wasCloned = isCloned(this.#cluster.status);
    this.#cluster.changes.listen(() => {
      const isNewlyCloned = isCloned(this.#cluster.status) && !wasCloned;
      wasCloned = isCloned(this.#cluster.status);
      if (isNewlyCloned) reconcile();
    }, runtime.signal);
    runtime.signal.addEventListener('abort', () => this.#syncs.clear());
  }

  /** Keeps another replica's list, unless ours is in sync, is newer, or was dropped on purpose. */
  takeCopy(key: string, list: CachedList): void {
    const { lists } = this.#shared;
    const sync = this.#syncs.get(key);
    if (!this.#wanted.has(key) || (sync && (!sync.fault || sync.hasGivenUp))) return;
    if (isCloned(this.#cluster.status)) return;
    const held = lists.get(key)?.asOf;
    // When our own list comes back it looks younger by its time in transit, so the wall clock identifies it.
    if (held && (held.wallMs === list.asOf.wallMs || held.monotonicMs >= list.asOf.monotonicMs)) return;
    lists.put(key, { list, isIrreplaceable: () => this.#cluster.outage !== undefined, onEvicted: () => {} });
  }

  forget(): void {
    for (const key of this.#wanted.keys()) this.#shared.lists.delete(key);
  }

  async *listCached(request: ListRequest, signal: AbortSignal): AsyncGenerator<CachedListEvent> {
    const what = qualifiedName(request.resource);
    const { outage, status } = this.#cluster;
    if (outage?.code === 'ClonedCluster') throw outage;
    if (status.reason === 'Forbidden' || status.reason === 'Unauthorized')
      throw notRemembered('it has withdrawn the right to read it');
    // One resource may be remembered several times, under different field selectors.
    const lists = [...this.lists].filter(([, { resource }]) => qualifiedName(resource) === what);
    const [key = '', list] = lists.find(([, candidate]) => candidate.covers(request)) ?? lists[0] ?? [];
    if (!list) {
      // The owner may well have the list, so the fault is the hub's.
      if (!this.#cluster.isOwned)
        throw new FedError('Unknown', `the hub replica that keeps its ${what} does not answer`);
      const sync = [...this.#syncs.values()].find(
        ({ resource }) => resource && qualifiedName(resource) === what,
      );
      if (!sync) throw notRemembered(`the hub does not remember ${what}`);
      throw notRemembered(`no ${what} are remembered: ${sync.fault?.message}`);
    }
    using hold = processBudget.hold(sourceAccount(request.account), signal);
    const cost = list.costOf(request);
    if (!hold.tryGrow(cost)) {
      yield* queueWithProgress(hold, cost, { clock: this.#clock, timeoutMs: request.timeoutMs, signal });
      hold.shrink(cost);
    }
    const { resourceVersion } = list;
    const aged = toAged(list.asOf, this.#clock);
    const pages = list.select(request, aged.asOf + aged.ageMs);
    const fault = outage ?? (this.#syncs.get(key) ?? { fault: notSynced }).fault;
    yield { type: 'recalled', ...aged, fault: fault && faultOf(fault) };
    for (const whole of pages) {
      // The rows are judged as of their own time, since a pod that was starting then has not been stuck ever since.
      const page = filterPage(whole, request.filter, aged.asOf);
      yield* pageEvents(await packPage(page), page.rows.length, resourceVersion);
      // Findings are too small to wait for anything, so a long list would otherwise hold up the whole hub.
      if (request.filter) await setImmediate();
    }
  }
}
