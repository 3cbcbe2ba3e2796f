import { processBudget, maxQueueMs, sourceAccount } from '../../../shared/base/budget.ts';
import { ageOf } from '../../../shared/base/instant.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { ClusterHealth } from '../health/index.ts';
import { type Load, startLoad } from './budgeted-load.ts';
import type { CachedList } from './cached-list.ts';
import type { ClusterLog, LatestList } from './history/index.ts';
import type { ListCache } from './list-cache.ts';

/** A replica that stands in for a silent owner keeps what it has loaded for this long. */
const standInMs = 60_000;

interface Parts {
  id: string;
  cluster: ClusterHealth;
  log: ClusterLog;
  lists: ListCache;
  /** Waits briefly for the files that other replicas have. */
  awaitFiles(): Promise<unknown>;
  /** The latest moment on the monotonic clock at which the stored rows of a list can have been confirmed. */
  confirmedBy(name: string): number;
}

/** What the store said of each list that came from it, for as long as no watch has continued it. */
const origins = new WeakMap<CachedList, { latest: LatestList; generation: number }>();

/**
 * One cluster's lists in memory, by name, and the way to load their last state from the store. A loaded list takes only
 * room that is free in the cache. Without any, it is given to those who asked, and not kept.
 */
export class StoredLists {
  readonly #parts: Parts;
  readonly #runtime: Runtime;
  /** A load that is no longer here has been overtaken, and its list is not kept. */
  #loads: Map<string, Load<LatestList | undefined>> | undefined;
  /** It advances when files arrive, which may hold a later state than what was loaded. */
  #generation = 0;
  #withdrawals = 0;

  constructor(parts: Parts, runtime: Runtime) {
    this.#parts = parts;
    this.#runtime = runtime;
  }

  keyOf(name: string): string {
    return `${this.#parts.id} ${name}`;
  }

  get(name: string): CachedList | undefined {
    return this.#parts.lists.get(this.keyOf(name));
  }

  originOf(list: CachedList): LatestList | undefined {
    return origins.get(list)?.latest;
  }

  isOutdated(list: CachedList): boolean {
    return (origins.get(list)?.generation ?? Infinity) < this.#generation;
  }

  noteNewFiles(): void {
    this.#generation++;
  }

  /** A watch keeps this list up to date from now on. */
  noteFollowed(name: string, list: CachedList): void {
    origins.delete(list);
    this.#loads?.delete(name);
  }

  drop(name: string): void {
    this.#parts.lists.delete(this.keyOf(name));
    this.#loads?.delete(name);
  }

  /** Like `drop`, and a load that is under way yields nothing. */
  withdraw(name: string): void {
    this.#withdrawals++;
    this.drop(name);
  }

  /** Callers share a load, which goes on if they give up. */
  load(name: string): Load<LatestList | undefined> {
    const loads = (this.#loads ??= new Map<string, Load<LatestList | undefined>>());
    const running = loads.get(name);
    if (running) return running;
    const { log } = this.#parts;
    const { signal } = this.#runtime;
    const hold = processBudget.hold(sourceAccount(), signal);
    const load = startLoad(hold, maxQueueMs, async (reserve) => {
      await this.#parts.awaitFiles();
      for (;;) {
        const [generation, withdrawals] = [this.#generation, this.#withdrawals];
        const latest = await log.latest(name, { signal, reserve });
        if (withdrawals !== this.#withdrawals) continue;
        if (latest) this.#date(name, latest.list);
        if (loads.get(name) === load) this.#keep(name, latest, generation);
        return latest;
      }
    });
    loads.set(name, load);
    const finish = (): void => {
      hold[Symbol.dispose]();
      if (loads.get(name) === load) loads.delete(name);
    };
    load.result.then(finish, finish);
    return load;
  }

  /** A stored time is on some replica's wall clock. The rows get the greatest age that any clock supports. */
  #date(name: string, list: CachedList): void {
    const { wallMs } = list.asOf;
    const held = this.get(name)?.asOf;
    const monotonicMs = Math.min(
      this.#runtime.clock.now() - ageOf({ asOf: wallMs }),
      this.#parts.confirmedBy(name),
      held?.wallMs === wallMs ? held.monotonicMs : Infinity,
    );
    list.asOf = { wallMs, monotonicMs };
  }

  #keep(name: string, latest: LatestList | undefined, generation: number): void {
    const { cluster, lists } = this.#parts;
    const { clock, signal } = this.#runtime;
    const [key, held] = [this.keyOf(name), this.get(name)];
    if (signal.aborted || (held && !origins.has(held))) return;
    lists.delete(key);
    if (!latest || lists.bytes + latest.list.rows.bytes > lists.maxBytes) return;
    origins.set(latest.list, { latest, generation });
    lists.put(key, {
      list: latest.list,
      isIrreplaceable: () => cluster.outage !== undefined,
      onEvicted() {},
    });
    if (cluster.isOwned) return;
    const cancel = clock.after(standInMs, () => {
      signal.removeEventListener('abort', cancel);
      if (!cluster.isOwned) lists.delete(key);
    });
    signal.addEventListener('abort', cancel);
  }
}
