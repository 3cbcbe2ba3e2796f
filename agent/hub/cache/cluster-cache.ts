import { isCloned } from '../../../shared/api/member-cluster.ts';
import type { Remembered } from '../../../shared/api/settings.ts';
import { processBudget, queueWithProgress, sourceAccount } from '../../../shared/base/budget.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { Notifier, Runtime } from '../../../shared/base/runtime.ts';
import { type Clock, toAged } from '../../../shared/base/time.ts';
import type { RateLimiter } from '../../../shared/base/work-queue.ts';
import type { CachedListEvent, ListRequest, Member, MemberCache } from '../../../shared/member/member.ts';
import { packPage, pageEvents } from '../../../shared/member/page.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { faultOf } from '../../../shared/tunnel/messages.ts';
import type { ClusterHealth } from '../health/cluster-health.ts';
import { CacheSync } from './cache-sync.ts';
import type { CachedList } from './cached-list.ts';
import type { ListCache } from './list-cache.ts';

const notFollowed = new FedError('Unknown', 'no hub replica is following it');

/** The parts of the `LastKnownCache` that all clusters share. */
interface SharedCache {
  readonly shelf: ListCache;
  readonly changes: Notifier;
  readonly remembered: Remembered[];
}

/** What this replica holds of one member's last-known data: its own, or a copy. It is gone once the signal aborts. */
export class ClusterCache implements MemberCache {
  readonly #cluster: ClusterHealth;
  readonly #memory: SharedCache;
  readonly #clock: Clock;
  /** By the keys of their lists on the shelf. The UID keeps a later cluster of this name from getting a copy. */
  #wanted = new Map<string, Remembered>();
  readonly #keepers = new Map<string, CacheSync>();

  constructor(
    cluster: ClusterHealth,
    memory: SharedCache,
    { clock, signal }: Pick<Runtime, 'clock' | 'signal'>,
  ) {
    this.#clock = clock;
    this.#cluster = cluster;
    this.#memory = memory;
    const want = (remembered: Remembered[]): void => {
      const wanted = new Map(
        remembered.map((entry) => [JSON.stringify([cluster.object.metadata.uid, entry]), entry]),
      );
      for (const key of this.#wanted.keys()) if (!wanted.has(key)) memory.shelf.delete(key);
      this.#wanted = wanted;
    };
    want(memory.remembered);
    memory.changes.listen(() => want(memory.remembered), signal);
    // Any of its rows may have come from the copy.
    cluster.changes.listen(() => isCloned(cluster.status) && this.forget(), signal);
    signal.addEventListener('abort', () => want([]));
  }

  get lists(): Map<string, CachedList> {
    const lists = new Map<string, CachedList>();
    for (const key of this.#wanted.keys()) {
      const list = this.#memory.shelf.get(key);
      if (list) lists.set(key, list);
    }
    return lists;
  }

  /** Keeps the lists up to date until the runtime's signal aborts. They stay when it does. */
  follow(member: Member, pacer: RateLimiter, runtime: Runtime): void {
    const { shelf, changes } = this.#memory;
    const keep = (): void => {
      for (const [key, keeper] of this.#keepers) {
        // One that has no list starts anew, as there may now be room for it.
        if (this.#wanted.has(key) && keeper.list) continue;
        keeper[Symbol.dispose]();
        this.#keepers.delete(key);
      }
      for (const [key, wanted] of this.#wanted) {
        if (this.#keepers.has(key)) continue;
        this.#keepers.set(
          key,
          new CacheSync(wanted, { cluster: this.#cluster, member, shelf, pacer, key }, runtime),
        );
      }
    };
    keep();
    changes.listen(keep, runtime.signal);
    // A keeper that waits out an earlier outage would otherwise resume, and put its dropped list back.
    let wasCloned = isCloned(this.#cluster.status);
    this.#cluster.changes.listen(() => {
      const isNews = isCloned(this.#cluster.status) && !wasCloned;
      wasCloned = isCloned(this.#cluster.status);
      if (isNews) keep();
    }, runtime.signal);
    runtime.signal.addEventListener('abort', () => this.#keepers.clear());
  }

  /** Keeps another replica's list, unless ours is better or the member has taken it back. */
  takeCopy(key: string, list: CachedList): void {
    const { shelf } = this.#memory;
    const keeper = this.#keepers.get(key);
    if (!this.#wanted.has(key) || (keeper && (!keeper.fault || keeper.hasGivenUp))) return;
    if (isCloned(this.#cluster.status)) return;
    const held = shelf.get(key)?.asOf;
    // Our own list looks younger when it comes back, by the time that it was on its way.
    if (held && (held.wallMs === list.asOf.wallMs || held.monotonicMs >= list.asOf.monotonicMs)) return;
    shelf.put(key, { list, isIrreplaceable: () => this.#cluster.outage !== undefined, onEvicted: () => {} });
  }

  forget(): void {
    for (const key of this.#wanted.keys()) this.#memory.shelf.delete(key);
  }

  async *recall(request: ListRequest, signal: AbortSignal): AsyncGenerator<CachedListEvent> {
    const what = qualifiedName(request.resource);
    const { outage, status } = this.#cluster;
    if (outage?.code === 'ClonedCluster') throw outage;
    if (status.reason === 'Forbidden' || status.reason === 'Unauthorized') {
      throw new FedError('NotRemembered', 'it has withdrawn the right to read it');
    }
    // One resource may be remembered several times, under different field selectors.
    const lists = [...this.lists].filter(([, { resource }]) => qualifiedName(resource) === what);
    const [key = '', list] = lists.find(([, candidate]) => candidate.covers(request)) ?? lists[0] ?? [];
    if (!list) {
      if (!this.#cluster.isOwned)
        throw new FedError('NotRemembered', `the replica that answers has no copy of its ${what}`);
      const keeper = [...this.#keepers.values()].find(
        ({ resource }) => resource && qualifiedName(resource) === what,
      );
      throw new FedError(
        'NotRemembered',
        keeper ? `no ${what} are remembered: ${keeper.fault?.message}` : `the hub does not remember ${what}`,
      );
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
    const fault = outage ?? (this.#keepers.get(key) ?? { fault: notFollowed }).fault;
    yield { type: 'recalled', ...aged, fault: fault && faultOf(fault) };
    for (const page of pages) yield* pageEvents(await packPage(page), page.rows.length, resourceVersion);
  }
}
