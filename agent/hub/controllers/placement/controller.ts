/**
 * The placement controller. Every replica follows all Placements, and reconciles those that it owns whenever one of
 * them, the fleet or one of its copies changes. A Placement at rest costs no request.
 *
 * One reconcile (reconciler.ts) plans the binding (plan.ts), compares it with each member's cached copies
 * (member-sync.ts), stores the resulting status (status.ts), and only then starts the writes to members (writes.ts).
 * It never waits for a member: the writes run in the background, and their end queues the Placement again.
 */
import { servesData } from '../../../../shared/api/member-cluster.ts';
import { holdersOf, type Placement, placementType } from '../../../../shared/api/placement.ts';
import { FedError, ignoreNotFound } from '../../../../shared/base/errors.ts';
import { retryBackoff } from '../../../../shared/base/retry.ts';
import { abortable, outcomeLogger, Scope, sleep } from '../../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../../shared/base/work-queue.ts';
import { startInformer } from '../../../../shared/kube/informer.ts';
import type { ClusterEntry } from '../../clusters/index.ts';
import { AdmissionCheck } from './admission.ts';
import { MemberCaches } from './caches.ts';
import { FailoverTimer, readStates } from './failover.ts';
import { MemberClient } from './member-client.ts';
import { type Context, placementKey, Reconciler } from './reconciler.ts';
import { admissionCheckMs, tickMs, tickTimeoutMs } from './timing.ts';

/** Bounds the writes that the control plane sees when a thousand Placements change at once. */
const workers = 8;

export interface NamespacePlacements {
  client: MemberClient;
  placements: Placement[];
}

export class PlacementController {
  readonly #context: Context;
  /** By the Placement's UID, which is also the key in the queue. */
  readonly #reconcilers = new Map<string, Reconciler>();
  /** The registry's entries, those that are leaving too, by name. */
  readonly #entries = new Map<string, ClusterEntry>();
  /** A tick looks only at these clusters, so it costs nothing for a healthy one. */
  readonly #unreachable = new Set<ClusterEntry>();
  readonly #leaving = new Set<ClusterEntry>();
  readonly #queue: WorkQueue;
  readonly #logOutcome: (error?: FedError) => void;
  #isLoaded = false;

  constructor(context: Omit<Context, 'admission' | 'failover' | 'members'>) {
    const { api, clock, log } = context;
    const admission = new AdmissionCheck(api, clock);
    this.#context = { ...context, admission, failover: new FailoverTimer(clock), members: new Map() };
    this.#logOutcome = outcomeLogger(log, 'checking the control plane for Placements');
    this.#queue = new WorkQueue((uid) => this.#reconcile(uid), {
      ...context,
      workers,
      backoff: retryBackoff,
      onError: ({ code, message }, uid) => {
        const { namespace, name } = this.#reconcilers.get(uid)?.placement.metadata ?? {};
        if (name && code !== 'Conflict' && code !== 'NotFound')
          log.warn({ activity: 'placing' }, `Placement ${namespace}/${name}: ${message}`);
      },
    });
  }

  /** Call it once the registry has loaded. The controller stops with the runtime's signal. */
  start(): void {
    const { registry, membership, admission, failover, clock, signal } = this.#context;
    registry.changes.listen((name) => {
      this.#syncMember(name);
      for (const reconciler of this.#reconcilers.values()) reconciler.changedAt = clock.now();
      this.#enqueueAll();
    }, signal);
    admission.changes.listen(() => this.#enqueueAll(), signal);
    membership.changes.listen(() => {
      failover.restart();
      this.#enqueueAll();
    }, signal);
    for (const name of registry.withLeaving.keys()) this.#syncMember(name);
    // This is not awaited: without the CRD it never ends, and clusters must still be able to leave.
    this.#load().catch((error: unknown) => signal.aborted || this.#logOutcome(FedError.from(error)));
    void this.#tickForever();
  }

  /** Includes the Placements that other replicas own. */
  inNamespace(namespace: string, { object }: ClusterEntry): NamespacePlacements | undefined {
    const client = this.#context.members.get(object.metadata.uid ?? '')?.client;
    const all = [...this.#reconcilers.values()].map(({ placement }) => placement);
    return client && { client, placements: all.filter(({ metadata }) => metadata.namespace === namespace) };
  }

  async #load(): Promise<void> {
    const uids = new Map<string, string>();
    const deleted = ({ metadata }: Placement): void => {
      const key = placementKey(metadata);
      const uid = uids.get(key) ?? '';
      this.#reconcilers.get(uid)?.close();
      this.#reconcilers.delete(uid);
      uids.delete(key);
    };
    const changed = (placement: Placement): void => {
      const { uid = '' } = placement.metadata;
      const known = this.#reconcilers.get(uid);
      if (known) known.observe(placement);
      else {
        // A list shows a Placement that was deleted and made again as an update, with no deletion before it.
        deleted(placement);
        uids.set(placementKey(placement.metadata), uid);
        this.#reconcilers.set(uid, new Reconciler(placement, this.#context));
      }
      this.#queue.add(uid);
    };
    await startInformer(this.#context.api.resource(placementType), { changed, deleted }, this.#context);
    this.#isLoaded = true;
  }

  async #reconcile(uid: string): Promise<void> {
    const reconciler = this.#reconcilers.get(uid);
    try {
      await reconciler?.reconcile();
    } finally {
      // A Placement that was deleted meanwhile may have started its watches again.
      if (!this.#reconcilers.has(uid)) reconciler?.close();
    }
  }

  #enqueueAll(): void {
    for (const uid of this.#reconcilers.keys()) this.#queue.add(uid);
  }

  #syncMember(name: string): void {
    const { registry, members } = this.#context;
    const [known, entry] = [this.#entries.get(name), registry.withLeaving.get(name)];
    if (known && known !== entry) {
      const { uid = '' } = known.object.metadata;
      members.get(uid)?.client.life.abort();
      members.delete(uid);
      this.#entries.delete(name);
      this.#classify(known);
    }
    if (!entry) return;
    this.#classify(entry);
    if (known === entry) return;
    const { health, object } = entry;
    const client = new MemberClient(entry, this.#context);
    this.#entries.set(name, entry);
    members.set(object.metadata.uid ?? '', new MemberCaches(client, this.#queue));
    const statesOf = (): string => `${health.status.state} ${health.confirmedStatus.state}`;
    let states = statesOf();
    health.changes.listen(() => {
      if (states === statesOf()) return;
      states = statesOf();
      this.#classify(entry);
      this.#enqueueAll();
    }, client.life.signal);
  }

  #classify(entry: ClusterEntry): void {
    const { entries, withLeaving } = this.#context.registry;
    const isStaying = entries.get(entry.name) === entry;
    if (isStaying && !servesData(entry.health.confirmedStatus.state)) this.#unreachable.add(entry);
    else this.#unreachable.delete(entry);
    if (!isStaying && withLeaving.get(entry.name) === entry) this.#leaving.add(entry);
    else this.#leaving.delete(entry);
  }

  async #tickForever(): Promise<void> {
    const { clock, signal } = this.#context;
    for (; !signal.aborted; await sleep(clock, tickMs, signal)) await this.#tick();
  }

  /** Notices what no event reports: a failover that is due, and a change of the admission policy. */
  async #tick(): Promise<void> {
    const { registry, membership, failover, admission, clock, signal } = this.#context;
    using scope = new Scope(signal).setDeadline(clock, tickTimeoutMs, () => 'no answer');
    try {
      await this.#releaseLeavingClusters(scope.signal);
      if (this.#reconcilers.size === 0) return;
      await abortable(admission.readAfter(clock.now() - admissionCheckMs), scope.signal);
      const { pause } = failover;
      const reachable = registry.entries.size - this.#unreachable.size;
      failover.sample(readStates(this.#unreachable), membership.holdsLease, reachable);
      if (pause !== failover.pause) this.#enqueueAll();
      for (const [uid, reconciler] of this.#reconcilers)
        if (reconciler.isOwned && reconciler.isFailoverDue) this.#queue.add(uid);
      this.#logOutcome();
    } catch (error) {
      failover.restart();
      if (!signal.aborted) this.#logOutcome(FedError.from(error));
    }
  }

  /** A deleted cluster keeps its tunnel until no Placement's status names it. */
  async #releaseLeavingClusters(signal: AbortSignal): Promise<void> {
    const { api, registry } = this.#context;
    if (this.#leaving.size === 0) return;
    const leaving = [...this.#leaving];
    // Until the Placements are loaded, only a missing CRD proves that none has copies.
    if (!this.#isLoaded && (await ignoreNotFound(api.resource(placementType).list({ limit: 1, signal }))))
      return;
    const statuses = [...this.#reconcilers.values()].map(({ placement }) => placement.status);
    const used = new Set(statuses.flatMap(holdersOf).map(({ uid }) => uid));
    for (const { name, object } of leaving) if (!used.has(object.metadata.uid ?? '')) registry.release(name);
  }
}
