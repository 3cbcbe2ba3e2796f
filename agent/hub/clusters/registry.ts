import { LRUCache } from 'lru-cache';
import { stampedUidOf } from '../../../shared/api/cluster-id.ts';
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { revokeFinalizer } from '../../../shared/api/names.ts';
import { leaveAnnotation, leaveLimitMs } from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { abortable, Notifier, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { type Informer, startInformer } from '../../../shared/kube/informer.ts';
import { returnSpreadMs } from '../../../shared/tunnel/timers.ts';
import { GracePeriod, type PublishedHealth } from '../health/index.ts';
import type { LinkedClusters, LinkHost } from '../links/index.ts';
import type { Gossip, Peers, Topic } from '../peers/index.ts';
import { prefetchCatalogue, shareCatalogues } from './catalogues.ts';
import { ClusterEntry, type EntryContext } from './entry.ts';
import type { EventRecorder } from './events.ts';

/** An agent's test of new connections costs a TLS handshake, so tests are spaced out. */
const testSpacingMs = 50;
const retakeMs = 500;
/** This leaves time to replace a silent watch, and is well within a query's timeout. */
const catchUpMs = 5000;
/** This keeps a turn of the event loop to some tens of milliseconds. */
const revisitedPerTurn = 250;
const onlyKey = 'fleet';

type ClusterHook = (entry: ClusterEntry, signal: AbortSignal) => void;

interface Parts {
  peers: Peers;
  gossip: Gossip;
  host: LinkHost;
  recordEvent: EventRecorder;
}

export class ClusterRegistry implements LinkedClusters {
  /** Notified with its name when a MemberCluster comes, goes or changes its spec or labels. */
  readonly changes = new Notifier<string>();
  /** The last object of each cluster whose tunnel is closed for good, by UID. */
  readonly departed = new LRUCache<string, MemberCluster>({ max: 1000 });
  readonly #all = new Map<string, ClusterEntry>();
  readonly #staying = new Map<string, ClusterEntry>();
  /** A scope for each cluster that this replica owns, which ends when it no longer does. */
  readonly #ownerships = new WeakMap<ClusterEntry, Scope>();
  readonly #addedHooks: ClusterHook[] = [];
  readonly #ownedHooks: ClusterHook[] = [];
  readonly #objectHooks: ((object: MemberCluster, isReleased: boolean) => void)[] = [];
  /** The entries by the key of their `LinkTable`. */
  readonly #byKey = new Map<string, ClusterEntry>();
  /** The entries that have yet to learn of a change among the replicas. */
  readonly #unvisited = new Set<ClusterEntry>();
  readonly #context: EntryContext;
  /** Each replica publishes the version of the fleet's last change, so that one whose watch is silent finds out. */
  readonly #versions: Topic<string>;
  #version: string | undefined;
  #informer: Informer<MemberCluster> | undefined;
  #caughtUp: Promise<unknown> = Promise.resolve();

  constructor({ peers, gossip, host, recordEvent }: Parts, runtime: Runtime) {
    const { membership } = peers;
    const published = gossip.topic<PublishedHealth>('health', {
      keys: () => this.#byKey.keys(),
      read: (key) => this.#byKey.get(key)?.health.published,
      changed: (key) => this.#byKey.get(key)?.health.evaluate(),
    });
    this.#versions = gossip.topic<string>('version', {
      keys: () => [onlyKey],
      read: () => this.#version,
      changed: (_key, _from, version) => {
        const reached = version ? this.#informer?.reach(version) : undefined;
        this.#caughtUp = this.#caughtUp.then(() => reached);
      },
    });
    const catalogues = shareCatalogues(this.#byKey, peers, gossip, runtime);
    this.#context = {
      ...runtime,
      peers,
      host,
      membership,
      recordEvent,
      // A released agent spreads its return over this time, and a newer one over less.
      grace: new GracePeriod(peers, gossip, () => returnSpreadMs(this.testEveryMs), runtime),
      fromOwner({ name, links }) {
        // A replica that is about to join needs a state to start from, even while the cluster is between two owners.
        if (!membership.hasJoined)
          return peers.links.map((link) => published.get(links.key, link)).find(Boolean);
        const owner = peers.linkTo(membership.ranking(name)[0]);
        const health = owner?.isCurrent ? published.get(links.key, owner) : undefined;
        return health?.isOwned ? health : undefined;
      },
      publish: ({ links }) => published.publish(links.key),
      publishCatalogue: (entry) => catalogues.publish(entry),
    };
    this.onAdded((entry) => catalogues.catchUp(entry));
    this.onOwned((entry, signal) => prefetchCatalogue(entry, { ...runtime, signal }));
    peers.changes.listen(() => {
      for (const entry of this.#all.values())
        if (entry.health.isOwned !== membership.owns(entry.name)) this.#syncOwnership(entry);
      void this.#revisitAll();
    }, runtime.signal);
  }

  /** The fleet as users see it. */
  get entries(): ReadonlyMap<string, ClusterEntry> {
    return this.#staying;
  }

  /** The entries, and also the deleted clusters that keep their tunnels until their placed objects are removed. */
  get withLeaving(): ReadonlyMap<string, ClusterEntry> {
    return this.#all;
  }

  /** The number of clusters for each replica that is staying. */
  get share(): number {
    const staying = this.#context.membership.replicas.filter(({ draining }) => !draining);
    return this.#all.size / Math.max(staying.length, 1);
  }

  /** The shortest time between an agent's tests of new connections. */
  get testEveryMs(): number {
    return Math.round(testSpacingMs * this.share);
  }

  /** Runs the hook for each cluster that enters the registry. Add all hooks before `load`. */
  onAdded(hook: ClusterHook): void {
    this.#addedHooks.push(hook);
  }

  /** Runs the hook each time that this replica becomes a cluster's owner. */
  onOwned(hook: ClusterHook): void {
    this.#ownedHooks.push(hook);
  }

  /**
   * Runs the hook when a MemberCluster changes, or this replica becomes its owner. Once it is deleted, the hook runs only
   * after the registry has released the cluster, and then with `isReleased`.
   */
  onObject(hook: (object: MemberCluster, isReleased: boolean) => void): void {
    this.#objectHooks.push(hook);
  }

  /** Resolves once every member is known. An answer before that would leave some out. */
  async load(api: ApiClient): Promise<void> {
    const handlers = {
      changed: (object: MemberCluster) => this.#update(object),
      deleted: (object: MemberCluster) => this.#remove(object),
      // Whatever silenced the watch has probably struck the idle connections too.
      failed: ({ code }: FedError) => code === 'Timeout' && api.dropConnections(),
    };
    this.#informer = await startInformer(api.resource(memberClusterType), handlers, this.#context);
  }

  /** Resolves once this replica has every change of the fleet that another has reported. */
  async catchUp(signal: AbortSignal): Promise<void> {
    using scope = new Scope(signal).setDeadline(this.#context.clock, catchUpMs);
    await abortable(this.#caughtUp, scope.signal).catch(() => {
      signal.throwIfAborted();
      throw new FedError('Unavailable', 'this hub replica cannot read the newest list of clusters');
    });
  }

  /** Lets a deleted cluster go, which closes its tunnels and has its key revoked. */
  release(name: string): void {
    const object = this.#all.get(name)?.object;
    if (object?.metadata.deletionTimestamp) this.#release(object);
  }

  #update(object: MemberCluster): void {
    const { name, uid = '', deletionTimestamp } = object.metadata;
    const earlier = this.#all.get(name);
    const firstUid = stampedUidOf(object) ?? earlier?.firstUid;
    if (earlier && (earlier.object.metadata.uid !== uid || earlier.firstUid !== firstUid))
      this.#remove(earlier.object);
    if (deletionTimestamp && (leaveWithinMs(object) <= 0 || this.departed.has(uid)))
      return this.#release(object);
    const known = this.#all.get(name);
    if (known) this.#announce(object);
    const isSame = known !== undefined && declared(known.object) === declared(object);
    known?.health.update(object);
    const entry = known ?? this.#add(object);
    if (!deletionTimestamp) this.#staying.set(name, entry);
    else if (this.#staying.delete(name) || !known) void this.#releaseWhenOverdue(entry);
    if (!isSame) this.#onChange(object);
  }

  #onChange({ metadata }: MemberCluster): void {
    this.#version = metadata.resourceVersion;
    this.#versions.publish(onlyKey);
    this.changes.notify(metadata.name);
  }

  #add(object: MemberCluster): ClusterEntry {
    const entry = new ClusterEntry(object, this.#context);
    this.#all.set(entry.name, entry);
    this.#byKey.set(entry.links.key, entry);
    // A restored control plane may bring a departed cluster back.
    this.departed.delete(object.metadata.uid ?? '');
    for (const hook of this.#addedHooks) hook(entry, entry.life.signal);
    this.#syncOwnership(entry);
    return entry;
  }

  /** Takes or gives up the cluster, as the membership says. A failure affects no other cluster, and is retried. */
  #syncOwnership(entry: ClusterEntry): void {
    const { clock, log, membership } = this.#context;
    const { name, health, life } = entry;
    const wasOwned = health.isOwned;
    health.isOwned = membership.owns(name);
    if (health.isOwned !== wasOwned) {
      this.#ownerships.get(entry)?.abort();
      this.#context.publish(health);
    }
    try {
      health.evaluate();
      if (wasOwned || !health.isOwned) return;
      const owned = new Scope(life.signal);
      this.#ownerships.set(entry, owned);
      for (const hook of this.#ownedHooks) hook(entry, owned.signal);
      this.#announce(entry.object);
    } catch (error) {
      this.#ownerships.get(entry)?.abort();
      health.isOwned = false;
      log.error({ cluster: name }, `cannot take it: ${FedError.from(error).message}`);
      void sleep(clock, retakeMs, life.signal).then(() => life.signal.aborted || this.#syncOwnership(entry));
    }
  }

  /**
   * Tells every cluster that a replica has changed, as reads may be waiting on one that has fallen silent. Doing it all at
   * once would make this replica fall silent too, and the others would do the same in turn, for ever.
   */
  async #revisitAll(): Promise<void> {
    const { clock, signal } = this.#context;
    const isRunning = this.#unvisited.size > 0;
    for (const entry of this.#all.values()) this.#unvisited.add(entry);
    if (isRunning) return;
    let count = 0;
    for (const entry of this.#unvisited) {
      if (++count % revisitedPerTurn === 0) await sleep(clock, 0, signal);
      this.#unvisited.delete(entry);
      if (entry.life.signal.aborted) continue;
      this.#syncOwnership(entry);
      entry.health.changes.notify();
    }
  }

  /** A deleted cluster keeps its tunnels for a limited time, while its placed objects are removed. */
  async #releaseWhenOverdue({ name, object, life }: ClusterEntry): Promise<void> {
    await sleep(this.#context.clock, leaveWithinMs(object), life.signal);
    if (!life.signal.aborted) this.release(name);
  }

  #announce(object: MemberCluster): void {
    if (!object.metadata.deletionTimestamp) for (const hook of this.#objectHooks) hook(object, false);
  }

  #release(object: MemberCluster): void {
    for (const hook of this.#objectHooks) hook(object, true);
    this.#remove(object);
  }

  #remove(object: MemberCluster): void {
    const { name, uid = '' } = object.metadata;
    this.departed.set(uid, object);
    const entry = this.#all.get(name);
    if (!entry) return;
    this.#all.delete(name);
    this.#staying.delete(name);
    this.#byKey.delete(entry.links.key);
    entry.health.remove();
    entry.life.abort();
    this.#context.publish(entry.health);
    this.#context.publishCatalogue(entry);
    this.#context.log.info({ cluster: name }, 'the cluster has left the fleet');
    this.#onChange(object);
  }
}

/** The part of the object that its author declares, without what the hub writes. */
function declared({ spec, metadata }: MemberCluster): string {
  return JSON.stringify([spec, metadata.labels, metadata.deletionTimestamp]);
}

/** How much longer a deleted cluster may wait for its placed objects to be removed. */
function leaveWithinMs({
  metadata: { deletionTimestamp = '', finalizers, annotations },
}: MemberCluster): number {
  const mayWait = finalizers?.includes(revokeFinalizer) && annotations?.[leaveAnnotation] === undefined;
  return mayWait ? Date.parse(deletionTimestamp) + leaveLimitMs - Date.now() : 0;
}
