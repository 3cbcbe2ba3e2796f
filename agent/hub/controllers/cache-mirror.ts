/**
 * Puts each cluster's last-known data on the replicas that should hold it: its owner, and while the cluster is down,
 * the next owner too. A replica drops data that it should not hold only once every holder has it.
 */
import { decodeRecords, encodeRecord } from '../../../shared/base/byte-streams.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { Instant } from '../../../shared/base/instant.ts';
import type { Backoff } from '../../../shared/base/retry.ts';
import { outcomeLogger, Scope } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import { type CachedList, dumpList, restoreList } from '../cache/index.ts';
import type { ClusterEntry } from '../clusters/index.ts';
import { firstRecord, type Replica } from '../peers/index.ts';
import type { ControllerContext } from './context.ts';

/** Until it is mirrored, the data of a cluster that has gone down is on one replica only. */
const retryMs = 500;
const backoff: Backoff = { initialMs: retryMs, maxMs: retryMs };
/** Data that another replica sent is kept at least this long, as the sender may have learnt of a change first. */
const holdMs = 30_000;
const uploadTimeoutMs = 30_000;
/** A replica's whole share may move at once, while it still answers queries. */
const workers = 8;

/** This failure is not logged, since the link to that replica has reported it. */
const holderUnreachable = new FedError('Unavailable', 'a replica that should hold the data is unreachable');

export interface CacheMirror {
  /** Resolves with whether every holder now has its data. */
  flush(): Promise<boolean>;
}

export function createCacheMirror(context: ControllerContext): CacheMirror {
  const { registry, peers, membership, caches, clock, log, signal } = context;
  const logOutcome = outcomeLogger(log, 'copying last-known data to another replica');
  /** The `asOf` of each list that each replica has been sent, by the replica's instance ID. */
  const sentLists = new WeakMap<CachedList, Map<string, Instant>>();
  const heldSince = new WeakMap<ClusterEntry, number>();
  const onError = (error: FedError): unknown => error === holderUnreachable || logOutcome(error);
  const queue = new WorkQueue(reconcile, { ...context, workers, backoff, onError });

  peers.provide('copy', async function* receive({ cluster = '', input }, _, upload) {
    const list = upload && (await restoreList(decodeRecords(upload), clock));
    const entry = registry.entries.get(cluster);
    if (!entry || !list) throw new FedError('UnknownCluster', `the replica does not know ${cluster} yet`);
    heldSince.set(entry, clock.now());
    caches.of(entry).takeCopy(input as string, list);
    queue.add(cluster);
    yield { type: 'taken' };
  });
  // The registry also reports a change of the replicas as a change of every cluster.
  registry.onAdded((entry, whileJoined) => {
    entry.health.changes.listen(() => needsMirroring(entry) && queue.add(entry.name), whileJoined);
  });
  return { flush };

  async function flush(): Promise<boolean> {
    const due = [...registry.entries.values()].filter(needsMirroring);
    const results = await Promise.all(due.map(({ name }) => queue.addAndWait(name)));
    return results.every(Boolean);
  }

  function needsMirroring(entry: ClusterEntry): boolean {
    const mayBelongElsewhere = entry.health.outage !== undefined || !entry.health.isOwned;
    return mayBelongElsewhere && caches.of(entry).lists.size > 0 && peers.links.length > 0;
  }

  async function reconcile(name: string): Promise<void> {
    const entry = registry.entries.get(name);
    if (!entry || !needsMirroring(entry)) return;
    const cache = caches.of(entry);
    const holdersNow = (): readonly Replica[] =>
      membership.ranking(name).slice(0, entry.health.outage ? 2 : 1);
    const holders = holdersNow();
    const others = holders.filter((holder) => !membership.isSelf(holder));
    const reachable = others.filter((holder) => peers.linkTo(holder)?.unreachableSince === undefined);
    // A replica that stops being a holder drops the data, and needs it again if it becomes one once more.
    for (const list of cache.lists.values()) {
      const sent = sentLists.get(list);
      for (const id of sent?.keys() ?? [])
        if (!holders.some(({ instanceId }) => instanceId === id)) sent?.delete(id);
    }
    for (const holder of reachable) {
      const due = [...cache.lists].filter(
        ([, list]) => sentLists.get(list)?.get(holder.instanceId) !== list.asOf,
      );
      for (const [key, list] of due) await send(name, key, list, holder);
      // The last changes of a list may have arrived while it was sent.
      if (due.length > 0) queue.addAfter(name, retryMs);
      if (due.length > 0 && entry.health.outage)
        log.info({ cluster: name, replica: holder.name }, 'its last-known data is copied');
    }
    // While the control plane is away, the owner cannot store that the cluster is down, so this replica may not know.
    if (!membership.holdsLease) heldSince.set(entry, clock.now());
    if (reachable.length < others.length) throw holderUnreachable;
    const belongsElsewhere = holders.length > 0 && others.length === holders.length;
    if (!belongsElsewhere) return;
    const heldForMs = (heldSince.get(entry) ?? -Infinity) + holdMs - clock.now();
    if (heldForMs > 0) queue.addAfter(name, membership.holdsLease ? heldForMs : retryMs);
    else if (holdersNow().every((holder) => holders.includes(holder))) cache.forget();
  }

  async function send(cluster: string, key: string, list: CachedList, holder: Replica): Promise<void> {
    const sent = sentLists.get(list) ?? new Map<string, Instant>();
    const { asOf } = list;
    using scope = new Scope(signal);
    scope.setDeadline(clock, uploadTimeoutMs, () => `${holder.name} is slow to take a copy`);
    const records = dumpList(list, clock);
    async function* upload(): AsyncGenerator<Buffer> {
      for (const record of records) yield encodeRecord(record);
    }
    await firstRecord(peers.call(holder, { service: 'copy', cluster, input: key }, scope.signal, upload()));
    sentLists.set(list, sent.set(holder.instanceId, asOf));
    logOutcome();
  }
}
