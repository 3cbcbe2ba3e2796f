import { LRUCache } from 'lru-cache';
import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import { memberClustersPath, revokeFinalizer } from '../../../shared/api/names.ts';
import { leaveAnnotation, leaveLimitMs } from '../../../shared/api/placement.ts';
import { sleep } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier } from '../../../shared/base/notifier.ts';
import { RateLimiter } from '../../../shared/base/rate-limiter.ts';
import { retryForever, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { follow } from '../../../shared/kube/informer.ts';
import { returnSpreadMs } from '../../../shared/tunnel/timers.ts';
import type { LastKnownCache } from '../cache/index.ts';
import type { ClusterHealth } from '../health/cluster-health.ts';
import { HealthMonitor } from '../health/index.ts';
import type { Peers } from '../peers/peers.ts';
import { type ClusterEntry, createEntry, ownCluster } from './entry.ts';
import type { ClusterRecords } from './events.ts';

/** Only silence needs the timer, as news is judged when it arrives. */
const judgeEveryMs = 500;
/** Each test of new connections costs a TLS handshake, and a second one if it is passed to another replica. */
const testSpacingMs = 50;
/** A refused agent tries again with every heartbeat. An Event lasts an hour, so one is always there to find. */
const repeatRefusalMs = 30 * 60_000;
const refusalReasons = new Set(['TokenRejected', 'NameTaken', 'AlreadyJoined', 'VersionMismatch']);

interface Held extends ClusterEntry {
  life: Scope;
  /** Lasts while this replica owns it. */
  owning?: Scope;
  refusedAt: Map<string, number>;
}

/** The clusters that have a MemberCluster. Every replica knows them all, and judges its share. */
export class ClusterRegistry {
  /** Notified when a MemberCluster comes, goes or changes its spec or labels. */
  readonly changes = new Notifier();
  /** The last object of each cluster whose tunnel is closed for good, by UID. */
  readonly departed = new LRUCache<string, MemberCluster>({ max: 1000 });
  readonly #entries = new Map<string, Held>();
  readonly #staying = new Map<string, Held>();
  readonly #pacer = new RateLimiter();
  readonly #patience = new HealthMonitor();
  readonly #records: ClusterRecords;
  readonly #memory: LastKnownCache;
  readonly #peers: Peers;
  readonly #runtime: Runtime;

  constructor(records: ClusterRecords, memory: LastKnownCache, peers: Peers, runtime: Runtime) {
    this.#memory = memory;
    this.#records = records;
    this.#peers = peers;
    this.#runtime = runtime;
    peers.changes.listen(() => {
      this.#patience.expectReturns();
      for (const entry of this.#entries.values()) {
        this.#settle(entry);
        entry.cluster.expectRerouting(this.returnMs);
      }
    }, runtime.signal);
  }

  /** The fleet as users see it. */
  get entries(): ReadonlyMap<string, ClusterEntry> {
    return this.#staying;
  }

  /** Also the deleted clusters that keep their tunnel until their copies are removed. */
  get withLeaving(): ReadonlyMap<string, ClusterEntry> {
    return this.#entries;
  }

  /** Closes a leaving cluster's tunnel, and revokes its key. */
  release(name: string): void {
    const object = this.#entries.get(name)?.cluster.object;
    if (!object?.metadata.deletionTimestamp) return;
    this.#settleFinalizer(object);
    this.#remove(object);
  }

  /** The least time between an agent's tests of new connections that keeps a large fleet's within bounds. */
  get testEveryMs(): number {
    const staying = this.#peers.roster.replicas.filter(({ draining }) => !draining);
    return Math.round((testSpacingMs * this.#entries.size) / Math.max(staying.length, 1));
  }

  /** The time that this replica needs to take in all its agents. */
  get returnMs(): number {
    return returnSpreadMs(this.testEveryMs);
  }

  /** Resolves once every member is known: an answer before that would leave some out. */
  async load(api: ApiClient): Promise<void> {
    const handlers = {
      changed: (object: MemberCluster) => this.#update(object),
      deleted: (object: MemberCluster) => this.#remove(object),
    };
    await follow(api, memberClustersPath, handlers, this.#runtime);
  }

  /** Call it once agents can reach the hub. Ends with the runtime's signal. */
  async judgeForever(): Promise<void> {
    const { clock, signal } = this.#runtime;
    const { roster } = this.#peers;
    for (let lastAt = -Infinity; !signal.aborted; await sleep(clock, judgeEveryMs, signal)) {
      const awayMs = clock.now() - lastAt;
      lastAt = clock.now();
      const owned: ClusterHealth[] = [];
      for (const entry of this.#entries.values()) {
        const { cluster } = entry;
        if (mustGo(cluster.object)) this.release(cluster.name);
        else {
          this.#settle(entry);
          if (cluster.isOwned) owned.push(cluster);
        }
      }
      this.#patience.prepare(owned, {
        awayMs,
        returnMs: this.returnMs,
        isReplicaLost: this.#peers.unheard !== undefined,
        // A roster that stands still would show it for as long as the control plane is away.
        isReplicaStopping: roster.isConfirmed && roster.replicas.some(({ draining }) => draining),
      });
      for (const cluster of owned) cluster.judgeSilence();
    }
  }

  /** Shows why an agent that proved its token or key was turned away. */
  refuse(cluster: ClusterHealth, error: FedError): void {
    // Kept while other agents are heard, it would pass for the cause of the next outage.
    if (isUnheard(cluster)) cluster.refuse(error);
    const now = this.#runtime.clock.now();
    const refusedAt = this.#entries.get(cluster.name)?.refusedAt;
    if (!refusedAt || now - (refusedAt.get(error.message) ?? -Infinity) < repeatRefusalMs) return;
    refusedAt.set(error.message, now);
    this.#runtime.log.warn({ cluster: cluster.name, reason: error.code }, error.message);
    const event = {
      type: 'Warning',
      reason: error.code,
      message: error.message,
      at: new Date().toISOString(),
    } as const;
    this.#inBackground(this.#records.writeEvent(cluster.object, event));
  }

  /** Anybody can cause this one, so it only explains a silence that has no better explanation. */
  refuseUnproven(cluster: ClusterHealth, error: FedError): void {
    if (isUnheard(cluster) && !refusalReasons.has(cluster.status.reason)) this.refuse(cluster, error);
  }

  #update(object: MemberCluster): void {
    const { name, uid = '', deletionTimestamp } = object.metadata;
    const earlier = this.#entries.get(name)?.cluster.object;
    if (earlier && earlier.metadata.uid !== uid) this.#remove(earlier);
    if (deletionTimestamp && (mustGo(object) || this.departed.has(uid))) {
      this.#settleFinalizer(object);
      return this.#remove(object);
    }
    if (!deletionTimestamp && this.#entries.has(name)) this.#settleFinalizer(object);
    const known = this.#entries.get(name)?.cluster;
    const isSame = known !== undefined && declared(known.object) === declared(object);
    if (known) known.update(object);
    else this.#add(object);
    const entry = this.#entries.get(name);
    if (entry && !deletionTimestamp) this.#staying.set(name, entry);
    else this.#staying.delete(name);
    if (!isSame) this.changes.notify();
  }

  #add(object: MemberCluster): void {
    const life = new Scope(this.#runtime.signal);
    const entry = createEntry(object, this.#memory, this.#peers, { ...this.#runtime, signal: life.signal });
    const held = { ...entry, life, refusedAt: new Map() };
    this.#entries.set(object.metadata.name, held);
    // A restored control plane may bring one back.
    this.departed.delete(object.metadata.uid ?? '');
    this.#settle(held);
  }

  /** Takes the cluster or lets it go, as the roster says. A failure is this cluster's alone, and is tried again. */
  #settle(entry: Held): void {
    const { roster } = this.#peers;
    const { cluster } = entry;
    if (roster.owns(cluster.name) === cluster.isOwned) return;
    entry.owning?.abort();
    if (!roster.owns(cluster.name)) return;
    entry.owning = new Scope(entry.life.signal);
    try {
      ownCluster(
        entry,
        { records: this.#records, roster, pacer: this.#pacer },
        { ...this.#runtime, signal: entry.owning.signal },
      );
      cluster.resumeListening(this.returnMs);
      if (!cluster.object.metadata.deletionTimestamp) this.#settleFinalizer(cluster.object);
    } catch (error) {
      entry.owning.abort();
      this.#runtime.log.error({ cluster: cluster.name }, `cannot take it: ${FedError.from(error).message}`);
    }
  }

  #settleFinalizer(object: MemberCluster): void {
    const { name, deletionTimestamp, finalizers = [] } = object.metadata;
    const leaving = deletionTimestamp !== undefined;
    // One that is released has no owner any more, so every replica sees to it.
    if (finalizers.includes(revokeFinalizer) !== leaving || !(leaving || this.#peers.roster.owns(name)))
      return;
    this.#inBackground(
      retryForever(this.#runtime, `the finalizer of ${name}`, () => this.#records.settleFinalizer(object)),
    );
  }

  #remove(object: MemberCluster): void {
    const { name, uid = '' } = object.metadata;
    this.departed.set(uid, object);
    const entry = this.#entries.get(name);
    if (!entry) return;
    this.#entries.delete(name);
    this.#staying.delete(name);
    entry.cluster.remove();
    entry.life.abort();
    this.#runtime.log.info({ cluster: name }, 'the cluster has left the fleet');
    this.changes.notify();
  }

  #inBackground(work: Promise<void>, signal = this.#runtime.signal): void {
    work.catch((error: unknown) => {
      if (!signal.aborted) this.#runtime.log.error(FedError.from(error).message);
    });
  }
}

function declared({ spec, metadata }: MemberCluster): string {
  return JSON.stringify([spec, metadata.labels, metadata.deletionTimestamp]);
}

/** Whether it is deleted and may not wait for its copies to be removed. */
function mustGo({ metadata: { deletionTimestamp, finalizers, annotations } }: MemberCluster): boolean {
  if (deletionTimestamp === undefined) return false;
  const isOverdue = Date.now() - Date.parse(deletionTimestamp) >= leaveLimitMs;
  return isOverdue || !finalizers?.includes(revokeFinalizer) || annotations?.[leaveAnnotation] !== undefined;
}

function isUnheard({ status: { state } }: ClusterHealth): boolean {
  return state === 'Pending' || state === 'Offline';
}
