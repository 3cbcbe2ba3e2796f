import { LRUCache } from 'lru-cache';
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { revokeFinalizer } from '../../../shared/api/names.ts';
import { leaveAnnotation, leaveLimitMs } from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import { returnSpreadMs } from '../../../shared/tunnel/timers.ts';
import { type ClusterHealth, HealthMonitor, monitorPeriodMs } from '../health/index.ts';
import type { LinkedClusters } from '../links/index.ts';
import type { PeerRecord, Peers } from '../peers/index.ts';
import { ClusterEntry } from './entry.ts';
import type { EventRecorder } from './events.ts';

/** An agent's test of new connections costs one TLS handshake, or two if it is relayed, so tests are spaced out. */
const testSpacingMs = 50;

type ClusterHook = (entry: ClusterEntry, signal: AbortSignal) => void;

type OwnerService<Input> = (
  entry: ClusterEntry,
  input: Input,
  signal: AbortSignal,
  upload: AsyncIterable<Buffer> | undefined,
) => AsyncIterable<PeerRecord>;

export class ClusterRegistry implements LinkedClusters {
  /** Notified when a MemberCluster comes, goes or changes its spec or labels. */
  readonly changes = new Notifier();
  /** The last object of each cluster whose tunnel is closed for good, by UID. */
  readonly departed = new LRUCache<string, MemberCluster>({ max: 1000 });
  readonly #all = new Map<string, ClusterEntry>();
  readonly #staying = new Map<string, ClusterEntry>();
  /** A scope for each cluster that this replica owns, which ends when it no longer does. */
  readonly #ownerships = new WeakMap<ClusterEntry, Scope>();
  readonly #addedHooks: ClusterHook[] = [];
  readonly #ownedHooks: ClusterHook[] = [];
  readonly #objectHooks: ((object: MemberCluster, isReleased: boolean) => void)[] = [];
  readonly #monitor: HealthMonitor;
  readonly #peers: Peers;
  readonly #recordEvent: EventRecorder;
  readonly #runtime: Runtime;

  constructor(peers: Peers, recordEvent: EventRecorder, runtime: Runtime) {
    this.#peers = peers;
    this.#recordEvent = recordEvent;
    this.#runtime = runtime;
    this.#monitor = new HealthMonitor(peers, runtime.clock);
    peers.changes.listen(() => {
      for (const entry of this.#all.values()) this.#syncOwnership(entry);
      const clusters = [...this.#all.values()].map(({ health }) => health);
      this.#monitor.expectRerouting(clusters, this.returnMs);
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

  /** The shortest time between an agent's tests of new connections. It grows with each replica's share of the fleet. */
  get testEveryMs(): number {
    const staying = this.#peers.membership.replicas.filter(({ draining }) => !draining);
    return Math.round((testSpacingMs * this.#all.size) / Math.max(staying.length, 1));
  }

  /** The time that this replica needs to accept all its agents again. */
  get returnMs(): number {
    return returnSpreadMs(this.testEveryMs);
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

  /** Provides a peer service that only a cluster's owner answers. On any other replica it fails with `Unknown`. */
  provide<Input>(name: string, service: OwnerService<Input>): void {
    this.#peers.provide(name, ({ cluster = '', input }, signal, upload) => {
      const entry = this.#all.get(cluster);
      if (!entry?.health.isOwned) throw new FedError('Unknown', 'it is moving to another hub replica');
      return service(entry, input as Input, signal, upload);
    });
  }

  /** Resolves once every member is known. An answer before that would leave some out. */
  async load(api: ApiClient): Promise<void> {
    const handlers = {
      changed: (object: MemberCluster) => this.#update(object),
      deleted: (object: MemberCluster) => this.#remove(object),
    };
    await startInformer(api.resource(memberClusterType), handlers, this.#runtime);
  }

  /** Monitors the health of the owned clusters until the runtime's signal aborts. Call it once agents can connect. */
  async run(): Promise<void> {
    const { clock, signal } = this.#runtime;
    for (; !signal.aborted; await sleep(clock, monitorPeriodMs, signal)) {
      const owned: ClusterHealth[] = [];
      for (const entry of this.#all.values()) {
        if (mustLeaveNow(entry.object)) this.release(entry.name);
        else {
          this.#syncOwnership(entry);
          if (entry.health.isOwned) owned.push(entry.health);
        }
      }
      this.#monitor.runRound(owned, this.returnMs);
    }
  }

  /** Lets a deleted cluster go, which closes its tunnels and has its key revoked. */
  release(name: string): void {
    const object = this.#all.get(name)?.object;
    if (object?.metadata.deletionTimestamp) this.#release(object);
  }

  #update(object: MemberCluster): void {
    const { name, uid = '', deletionTimestamp } = object.metadata;
    const earlier = this.#all.get(name)?.object;
    if (earlier && earlier.metadata.uid !== uid) this.#remove(earlier);
    if (deletionTimestamp && (mustLeaveNow(object) || this.departed.has(uid))) return this.#release(object);
    const known = this.#all.get(name);
    if (known) this.#announce(object);
    const isSame = known !== undefined && declared(known.object) === declared(object);
    known?.health.update(object);
    const entry = known ?? this.#add(object);
    if (deletionTimestamp) this.#staying.delete(name);
    else this.#staying.set(name, entry);
    if (!isSame) this.changes.notify();
  }

  #add(object: MemberCluster): ClusterEntry {
    const entry = new ClusterEntry(object, this.#peers, this.#recordEvent, this.#runtime);
    this.#all.set(entry.name, entry);
    // A restored control plane may bring a departed cluster back.
    this.departed.delete(object.metadata.uid ?? '');
    for (const hook of this.#addedHooks) hook(entry, entry.life.signal);
    this.#syncOwnership(entry);
    return entry;
  }

  /** Takes or gives up the cluster, as the membership says. A failure affects no other cluster, and `run` retries it. */
  #syncOwnership(entry: ClusterEntry): void {
    const { membership } = this.#peers;
    const { name, health } = entry;
    if (membership.owns(name) === health.isOwned) return;
    this.#ownerships.get(entry)?.abort();
    if (!membership.owns(name)) return;
    const owned = new Scope(entry.life.signal);
    this.#ownerships.set(entry, owned);
    try {
      const gapSince = membership.unattendedSince(entry.object.status?.owner);
      health.take(membership.self.name);
      owned.signal.addEventListener('abort', () => health.release());
      if (gapSince !== undefined) health.recordGap(gapSince);
      for (const hook of this.#ownedHooks) hook(entry, owned.signal);
      health.extendGrace(this.returnMs);
      this.#announce(entry.object);
    } catch (error) {
      owned.abort();
      this.#runtime.log.error({ cluster: name }, `cannot take it: ${FedError.from(error).message}`);
    }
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
    entry.health.remove();
    entry.life.abort();
    this.#runtime.log.info({ cluster: name }, 'the cluster has left the fleet');
    this.changes.notify();
  }
}

/** The part of the object that its author declares, without what the hub writes. */
function declared({ spec, metadata }: MemberCluster): string {
  return JSON.stringify([spec, metadata.labels, metadata.deletionTimestamp]);
}

/** Whether the cluster is deleted, and may no longer wait for its placed objects to be removed. */
function mustLeaveNow({ metadata: { deletionTimestamp, finalizers, annotations } }: MemberCluster): boolean {
  if (deletionTimestamp === undefined) return false;
  const isOverdue = Date.now() - Date.parse(deletionTimestamp) >= leaveLimitMs;
  return isOverdue || !finalizers?.includes(revokeFinalizer) || annotations?.[leaveAnnotation] !== undefined;
}
