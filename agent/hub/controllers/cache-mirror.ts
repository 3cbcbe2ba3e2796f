import pLimit from 'p-limit';
import { type Instant, sleep } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { decodeRecords, encodeRecord } from '../../../shared/base/records.ts';
import { outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import { type CachedList, dumpList, restoreList } from '../cache/cached-list.ts';
import type { LastKnownCache } from '../cache/index.ts';
import type { ClusterEntry } from '../clusters/entry.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import { firstRecord, type Peers } from '../peers/peers.ts';
import type { Replica } from '../peers/replica.ts';

/** Until it is copied, the data of a cluster that has gone down is on one replica only. */
const lookEveryMs = 500;
/** A copy that we were sent is kept this long whatever we think, as the sender may have had the news first. */
const holdMs = 30_000;
/** For one list. Rounds take turns, so a copy that hangs delays the next round by this much. */
const copyTimeoutMs = 30_000;
/** A replica's whole share may move at once, while it still answers queries. */
const concurrentCopies = 8;

/** Puts each cluster's last-known data where it belongs: with its owner, and while it is down with the next too. */
export class CacheMirror {
  readonly #peers: Peers;
  readonly #fleet: ClusterRegistry;
  readonly #cache: LastKnownCache;
  readonly #runtime: Runtime;
  readonly #logOutcome: (error?: FedError) => void;
  /** For each list, the `asOf` that each run of a replica has of it. */
  readonly #sent = new WeakMap<CachedList, Map<string, Instant>>();
  readonly #heldSince = new WeakMap<ClusterEntry, number>();
  readonly #inTurn = pLimit(1);

  constructor(peers: Peers, fleet: ClusterRegistry, cache: LastKnownCache, runtime: Runtime) {
    this.#cache = cache;
    this.#peers = peers;
    this.#fleet = fleet;
    this.#runtime = runtime;
    this.#logOutcome = outcomeLogger(runtime.log, 'copying last-known data to another replica');
    peers.provide('copy', ({ cluster = '', input }, _, upload) =>
      this.#receive(cluster, input as string, upload),
    );
    peers.changes.listen(() => void this.flush(), runtime.signal);
  }

  async run(): Promise<void> {
    const { clock, signal } = this.#runtime;
    for (; !signal.aborted; await sleep(clock, lookEveryMs, signal)) await this.flush();
  }

  /** Makes every copy that is due, and resolves with whether all were made. One that fails holds up no other. */
  flush(): Promise<boolean> {
    return this.#inTurn(async () => {
      if (this.#peers.links.length === 0) return true;
      const astray = [...this.#fleet.entries.values()].filter(
        (entry) => (entry.health.outage || !entry.health.isOwned) && this.#cache.of(entry).lists.size > 0,
      );
      const placed = await pLimit(concurrentCopies).map(astray, (entry) =>
        this.#place(entry).catch((error: unknown) => {
          if (!this.#runtime.signal.aborted) this.#logOutcome(FedError.from(error));
          return false;
        }),
      );
      return placed.every(Boolean);
    });
  }

  async #place(entry: ClusterEntry): Promise<boolean> {
    const { membership } = this.#peers;
    const holdersOf = (): readonly Replica[] =>
      membership.ranking(entry.name).slice(0, entry.health.outage ? 2 : 1);
    const holders = holdersOf();
    const others = holders.filter((holder) => !membership.isSelf(holder));
    const reachable = others.filter((holder) => this.#peers.linkTo(holder)?.unreachableSince === undefined);
    // A replica that stops being a holder drops its copy, and needs it again if it becomes one once more.
    for (const list of this.#cache.of(entry).lists.values()) {
      const sent = this.#sent.get(list);
      for (const run of sent?.keys() ?? [])
        if (!holders.some((holder) => holder.instanceId === run)) sent?.delete(run);
    }
    for (const holder of reachable) {
      const due = [...this.#cache.of(entry).lists].filter(
        ([, list]) => this.#sent.get(list)?.get(holder.instanceId) !== list.asOf,
      );
      for (const [key, list] of due) await this.#send(entry, key, list, holder);
      if (due.length > 0 && entry.health.outage) {
        this.#runtime.log.info(
          { cluster: entry.name, replica: holder.name },
          'its last-known data is copied',
        );
      }
    }
    // While the control plane is away, the owner cannot store that the cluster is down.
    if (!membership.holdsLease) this.#heldSince.set(entry, this.#runtime.clock.now());
    const isHeld = this.#runtime.clock.now() - (this.#heldSince.get(entry) ?? -Infinity) < holdMs;
    const isPlaced = holders.length > 0 && reachable.length === holders.length;
    if (isPlaced && !isHeld && holdersOf().every((holder) => holders.includes(holder)))
      this.#cache.of(entry).forget();
    return reachable.length === others.length;
  }

  async #send(entry: ClusterEntry, key: string, list: CachedList, holder: Replica): Promise<void> {
    const sent = this.#sent.get(list) ?? new Map<string, Instant>();
    const { asOf } = list;
    const { clock, signal } = this.#runtime;
    using scope = new Scope(signal).setDeadline(
      clock,
      copyTimeoutMs,
      () => `${holder.name} is slow to take a copy`,
    );
    const records = dumpList(list, clock);
    async function* upload(): AsyncGenerator<Buffer> {
      for (const record of records) yield encodeRecord(record);
    }
    const call = { service: 'copy', cluster: entry.name, input: key };
    await firstRecord(this.#peers.call(holder, call, scope.signal, upload()));
    this.#sent.set(list, sent.set(holder.instanceId, asOf));
    this.#logOutcome();
  }

  async *#receive(
    cluster: string,
    key: string,
    upload: AsyncIterable<Buffer> | undefined,
  ): AsyncGenerator<{ type: 'taken' }> {
    const list = upload && (await restoreList(decodeRecords(upload), this.#runtime.clock));
    const entry = this.#fleet.entries.get(cluster);
    if (!entry || !list) throw new FedError('UnknownCluster', `the replica does not know ${cluster} yet`);
    this.#heldSince.set(entry, this.#runtime.clock.now());
    this.#cache.of(entry).takeCopy(key, list);
    yield { type: 'taken' };
  }
}
