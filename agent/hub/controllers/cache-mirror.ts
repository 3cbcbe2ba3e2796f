/**
 * Puts each cluster's last-known data on the replicas that should hold it: its owner, and while the cluster is down,
 * the next owner too. A replica drops data that it should not hold only once every holder has it.
 */
import { decodeRecords, encodeRecord } from '../../../shared/base/byte-streams.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { Backoff } from '../../../shared/base/retry.ts';
import { outcomeLogger, Scope } from '../../../shared/base/runtime.ts';
import { type Instant, sleep } from '../../../shared/base/time.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import { type CachedList, dumpList, restoreList } from '../cache/cached-list.ts';
import type { ClusterEntry } from '../clusters/entry.ts';
import { firstRecord } from '../peers/peers.ts';
import type { Replica } from '../peers/replica.ts';
import type { ControllerContext } from './context.ts';

/** Until it is mirrored, the data of a cluster that has gone down is on one replica only. */
const resyncMs = 500;
const backoff: Backoff = { initialMs: resyncMs, maxMs: resyncMs };
/** Data that another replica sent is kept at least this long, as the sender may have learnt of a change first. */
const holdMs = 30_000;
/** Bounds the upload of one list. */
const uploadTimeoutMs = 30_000;
/** A replica's whole share may move at once, while it still answers queries. */
const workers = 8;

/** This failure is not logged, since the link to that replica has reported it. */
const holderUnreachable = new FedError('Unavailable', 'a replica that should hold the data is unreachable');

export class CacheMirror {
  readonly #context: ControllerContext;
  readonly #queue: WorkQueue;
  readonly #logOutcome: (error?: FedError) => void;
  /** The `asOf` of each list that each replica has been sent, by the replica's instance ID. */
  readonly #sent = new WeakMap<CachedList, Map<string, Instant>>();
  readonly #heldSince = new WeakMap<ClusterEntry, number>();

  constructor(context: ControllerContext) {
    const { peers, log, signal } = context;
    this.#context = context;
    this.#logOutcome = outcomeLogger(log, 'copying last-known data to another replica');
    this.#queue = new WorkQueue((name) => this.#reconcile(name), {
      ...context,
      workers,
      backoff,
      onError: (error) => error === holderUnreachable || this.#logOutcome(error),
    });
    peers.provide('copy', ({ cluster = '', input }, _, upload) =>
      this.#receive(cluster, input as string, upload),
    );
    peers.changes.listen(() => void this.flush(), signal);
  }

  /** No event reports that a hold has ended or a list has changed, so every due cluster is queued periodically. */
  async resyncForever(): Promise<void> {
    const { clock, signal } = this.#context;
    for (; !signal.aborted; await sleep(clock, resyncMs, signal)) void this.flush();
  }

  /** Queues every cluster whose data may belong elsewhere. Resolves with whether all holders now have their data. */
  async flush(): Promise<boolean> {
    const due = [...this.#context.registry.entries.values()].filter((entry) => this.#needsMirroring(entry));
    const results = await Promise.all(due.map(({ name }) => this.#queue.addAndWait(name)));
    return results.every(Boolean);
  }

  #needsMirroring(entry: ClusterEntry): boolean {
    const { peers, caches } = this.#context;
    const { health } = entry;
    return (
      (health.outage !== undefined || !health.isOwned) &&
      caches.of(entry).lists.size > 0 &&
      peers.links.length > 0
    );
  }

  async #reconcile(name: string): Promise<void> {
    const { registry, peers, membership, caches, clock, log } = this.#context;
    const entry = registry.entries.get(name);
    if (!entry || !this.#needsMirroring(entry)) return;
    const cache = caches.of(entry);
    const holdersNow = (): readonly Replica[] =>
      membership.ranking(name).slice(0, entry.health.outage ? 2 : 1);
    const holders = holdersNow();
    const others = holders.filter((holder) => !membership.isSelf(holder));
    const reachable = others.filter((holder) => peers.linkTo(holder)?.unreachableSince === undefined);
    // A replica that stops being a holder drops the data, and needs it again if it becomes one once more.
    for (const list of cache.lists.values()) {
      const sent = this.#sent.get(list);
      for (const id of sent?.keys() ?? [])
        if (!holders.some(({ instanceId }) => instanceId === id)) sent?.delete(id);
    }
    for (const holder of reachable) {
      const due = [...cache.lists].filter(
        ([, list]) => this.#sent.get(list)?.get(holder.instanceId) !== list.asOf,
      );
      for (const [key, list] of due) await this.#send(name, key, list, holder);
      if (due.length > 0 && entry.health.outage)
        log.info({ cluster: name, replica: holder.name }, 'its last-known data is copied');
    }
    // While the control plane is away, the owner cannot store that the cluster is down, so this replica may not know.
    if (!membership.holdsLease) this.#heldSince.set(entry, clock.now());
    if (reachable.length < others.length) throw holderUnreachable;
    const isHeld = clock.now() - (this.#heldSince.get(entry) ?? -Infinity) < holdMs;
    const belongsElsewhere = holders.length > 0 && others.length === holders.length;
    if (belongsElsewhere && !isHeld && holdersNow().every((holder) => holders.includes(holder)))
      cache.forget();
  }

  async #send(cluster: string, key: string, list: CachedList, holder: Replica): Promise<void> {
    const { peers, clock, signal } = this.#context;
    const sent = this.#sent.get(list) ?? new Map<string, Instant>();
    const { asOf } = list;
    using scope = new Scope(signal).setDeadline(
      clock,
      uploadTimeoutMs,
      () => `${holder.name} is slow to take a copy`,
    );
    const records = dumpList(list, clock);
    async function* upload(): AsyncGenerator<Buffer> {
      for (const record of records) yield encodeRecord(record);
    }
    await firstRecord(peers.call(holder, { service: 'copy', cluster, input: key }, scope.signal, upload()));
    this.#sent.set(list, sent.set(holder.instanceId, asOf));
    this.#logOutcome();
  }

  async *#receive(
    cluster: string,
    key: string,
    upload: AsyncIterable<Buffer> | undefined,
  ): AsyncGenerator<{ type: 'taken' }> {
    const { registry, caches, clock } = this.#context;
    const list = upload && (await restoreList(decodeRecords(upload), clock));
    const entry = registry.entries.get(cluster);
    if (!entry || !list) throw new FedError('UnknownCluster', `the replica does not know ${cluster} yet`);
    this.#heldSince.set(entry, clock.now());
    caches.of(entry).takeCopy(key, list);
    yield { type: 'taken' };
  }
}
