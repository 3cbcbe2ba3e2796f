import { type MemberCluster, servesData } from '../../../shared/api/member-cluster.ts';
import { memberClustersPath, revokeFinalizer } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/fed-error.ts';
import type { ApiClient } from '../../../shared/kube/api-client.ts';
import type { Member } from '../../../shared/member/member.ts';
import { persist, type Runtime } from '../../../shared/runtime.ts';
import { Changes } from '../../../shared/time/changes.ts';
import { sleep } from '../../../shared/time/clock.ts';
import { Scope } from '../../../shared/time/scope.ts';
import { Cluster } from '../health/cluster.ts';
import { ClusterMemory } from '../memory/cluster-memory.ts';
import type { Memory } from '../memory/memory.ts';
import { TunnelMember } from '../tunnel-member.ts';
import type { ClusterRecords } from './cluster-records.ts';
import { follow } from './follow.ts';
import { publishStatus } from './publish-status.ts';

/** Only silence needs the timer, as every signal is judged when it arrives. */
const judgeEveryMs = 500;
/** A tick this late means that the hub itself was stopped or starved. */
const stallMs = 2000;
const catalogueTimeoutMs = 30_000;
/** A refused agent tries again with every heartbeat. An Event lasts an hour, so one is always there to find. */
const repeatRefusalMs = 30 * 60_000;
const refusalReasons = new Set(['TokenRejected', 'NameTaken', 'AlreadyJoined']);

export interface FleetEntry {
  cluster: Cluster;
  member: Member;
}

/** The clusters that have a MemberCluster, each judged by this hub. */
export class Fleet {
  /** Notified when a MemberCluster comes, goes or changes its spec or labels. */
  readonly changes = new Changes();
  readonly #entries = new Map<string, FleetEntry & { life: Scope; refusedAt: Map<string, number> }>();
  readonly #records: ClusterRecords;
  readonly #memory: Memory;
  readonly #runtime: Runtime;

  constructor(records: ClusterRecords, memory: Memory, runtime: Runtime) {
    this.#memory = memory;
    this.#records = records;
    this.#runtime = runtime;
  }

  get entries(): ReadonlyMap<string, FleetEntry> {
    return this.#entries;
  }

  /** Resolves once every member is known: an answer before that would leave some out. */
  async load(api: ApiClient): Promise<void> {
    const handlers = {
      changed: (object: MemberCluster) => this.#update(object),
      deleted: (object: MemberCluster) => this.#remove(object.metadata.name),
    };
    await follow(api, memberClustersPath, handlers, this.#runtime);
  }

  /** Call it once agents can reach the hub. Ends with the runtime's signal. */
  async judgeForever(): Promise<void> {
    const { clock, signal } = this.#runtime;
    for (let lastAt = -Infinity; !signal.aborted; await sleep(clock, judgeEveryMs, signal)) {
      const awayMs = clock.now() - lastAt;
      lastAt = clock.now();
      for (const { cluster } of this.#entries.values()) {
        if (awayMs > stallMs) cluster.resumeListening();
        // A shorter stall hides nothing that the hub would have seen.
        if (Number.isFinite(awayMs) && awayMs > cluster.timers.detectionMs)
          cluster.recordGap(Date.now() - awayMs);
        cluster.judge();
      }
    }
    for (const { cluster } of this.#entries.values())
      cluster.disconnect(new FedError('HubDown', 'the hub is stopping'));
  }

  /** Shows why an agent that proved its token or key was turned away. */
  refuse(cluster: Cluster, error: FedError): void {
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
  refuseUnproven(cluster: Cluster, error: FedError): void {
    if (isUnheard(cluster) && !refusalReasons.has(cluster.status.reason)) this.refuse(cluster, error);
  }

  #update(object: MemberCluster): void {
    const { name, uid, deletionTimestamp, finalizers = [] } = object.metadata;
    const leaving = deletionTimestamp !== undefined;
    if (finalizers.includes(revokeFinalizer) === leaving) {
      this.#inBackground(
        persist(this.#runtime, `the finalizer of ${name}`, () => this.#records.settleFinalizer(object)),
      );
    }
    if (leaving || this.#entries.get(name)?.cluster.object.metadata.uid !== uid) this.#remove(name);
    if (leaving) return;
    const known = this.#entries.get(name)?.cluster;
    const isSame = known !== undefined && declared(known.object) === declared(object);
    if (known) known.object = object;
    else this.#add(object);
    if (!isSame) this.changes.notify();
  }

  #add(object: MemberCluster): void {
    const life = new Scope(this.#runtime.signal);
    const runtime = { ...this.#runtime, signal: life.signal };
    const cluster = new Cluster(object, runtime.clock);
    const member = new TunnelMember(cluster);
    member.memory = new ClusterMemory(cluster, member, this.#memory, runtime);
    this.#entries.set(cluster.name, { cluster, member, life, refusedAt: new Map() });
    this.#inBackground(publishStatus(cluster, this.#records, runtime), life.signal);
    // Read ahead, so that the first query is quick and names still resolve if the cluster goes down before it.
    const readCatalogue = async (): Promise<void> => {
      await cluster.changes.until(
        () => servesData(cluster.status.state) && cluster.links.some(({ tunnel }) => tunnel),
        life.signal,
      );
      using scope = new Scope(life.signal).setDeadline(runtime.clock, catalogueTimeoutMs, () => 'no answer');
      await member.catalogue(catalogueTimeoutMs, scope.signal);
    };
    this.#inBackground(
      persist(runtime, `reading the catalogue of ${cluster.name}`, readCatalogue),
      life.signal,
    );
  }

  #remove(name: string): void {
    const entry = this.#entries.get(name);
    if (!entry) return;
    this.#entries.delete(name);
    entry.life.abort();
    entry.cluster.remove();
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
  return JSON.stringify([spec, metadata.labels]);
}

function isUnheard({ status: { state } }: Cluster): boolean {
  return state === 'Pending' || state === 'Offline';
}
