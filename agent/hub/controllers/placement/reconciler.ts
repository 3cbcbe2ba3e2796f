import { isDeepStrictEqual } from 'node:util';
import { memberClusterType } from '../../../../shared/api/member-cluster.ts';
import {
  cleanUpFinalizer,
  holdersOf,
  isPaused,
  type Placement,
  type PlacementStatus,
  placementType,
} from '../../../../shared/api/placement.ts';
import { parseDuration } from '../../../../shared/base/duration.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { Runtime } from '../../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import type { ResourceClient } from '../../../../shared/kube/resource-client.ts';
import { type Candidate, candidateOf } from '../../../../shared/placement/schedule.ts';
import type { ClusterEvent, ClusterRegistry, EventRecorder } from '../../clusters/index.ts';
import type { Membership } from '../../peers/index.ts';
import type { AdmissionCheck } from './admission.ts';
import type { MemberCaches } from './caches.ts';
import type { Repair } from './compare.ts';
import type { FailoverTimer } from './failover.ts';
import { MemberSync } from './member-sync.ts';
import { findSpecError, planBinding } from './plan.ts';
import { computeStatus, type StatusResult } from './status.ts';

export interface Context extends Runtime {
  api: ApiClient;
  registry: ClusterRegistry;
  membership: Membership;
  recordEvent: EventRecorder;
  admission: AdmissionCheck;
  failover: FailoverTimer;
  /** By the cluster's UID. Leaving clusters are included. */
  members: Map<string, MemberCaches>;
}

export class Reconciler {
  placement: Placement;
  /** When the Placement's intent or the fleet last changed. Only an admission check that began later counts. */
  changedAt: number;
  readonly #context: Context;
  readonly #client: ResourceClient<Placement>;
  /** By the cluster's UID. */
  readonly #syncs = new Map<string, MemberSync>();
  /** The resource versions of our own writes that the informer has yet to deliver. */
  readonly #written = new Set<string | undefined>();
  /** It was deleted with `--cascade=orphan`, whose finalizer may be gone before the next reconcile. */
  #isOrphaned = false;
  #failoverMs = Infinity;
  #overdue = '';

  constructor(placement: Placement, context: Context) {
    this.placement = placement;
    this.#context = context;
    this.#client = context.api.resource(placementType, placement.metadata.namespace);
    this.#update(placement);
    this.changedAt = context.clock.now();
  }

  get isOwned(): boolean {
    return this.#context.membership.owns(placementKey(this.placement.metadata));
  }

  /** Whether the set of overdue clusters has changed since the last reconcile. */
  get isFailoverDue(): boolean {
    return this.#overdue !== this.#context.failover.overdue(this.#failoverMs).join();
  }

  /** Takes what the informer delivers, except for our own writes, since a later one may have overtaken them. */
  observe(placement: Placement): void {
    if (!this.#written.delete(placement.metadata.resourceVersion)) this.#update(placement);
  }

  #update(placement: Placement): void {
    const intent = ({ metadata }: Placement): unknown => [
      metadata.generation,
      metadata.annotations,
      metadata.deletionTimestamp,
    ];
    if (!isDeepStrictEqual(intent(placement), intent(this.placement)))
      this.changedAt = this.#context.clock.now();
    this.placement = placement;
    const { deletionTimestamp, finalizers = [] } = placement.metadata;
    this.#isOrphaned ||= deletionTimestamp !== undefined && finalizers.includes('orphan');
  }

  /** Makes no request of a member, and none of the control plane while nothing changes. */
  async reconcile(): Promise<void> {
    const { membership, admission, registry, failover } = this.#context;
    if (!this.isOwned) return this.close();
    if (!membership.holdsLease) return;
    await this.#checkFleetIsCurrent();
    const { changedAt } = this;
    const admissionState = await admission.readAfter(changedAt);
    // Whatever changed meanwhile has queued another reconcile.
    if (changedAt !== this.changedAt) return;

    const { placement } = this;
    const { deletionTimestamp, finalizers = [] } = placement.metadata;
    const hasFinalizer = finalizers.includes(cleanUpFinalizer);
    if (deletionTimestamp && !hasFinalizer) return this.close();
    if (deletionTimestamp && (admissionState.isUninstalling || this.#isOrphaned))
      return await this.#setFinalizer(false);
    if (!hasFinalizer) return await this.#setFinalizer(true);

    const { failoverAfter } = placement.spec;
    const failsOver = failoverAfter !== undefined && !findSpecError(placement);
    this.#failoverMs = failsOver ? parseDuration(failoverAfter, 'failoverAfter') : Infinity;
    const overdue = failover.overdue(this.#failoverMs);
    this.#overdue = overdue.join();
    const candidates = [...registry.entries.values()].map(({ object, health }): Candidate => {
      const candidate = candidateOf({ ...object, status: health.confirmedStatus });
      return { ...candidate, isOverdue: overdue.includes(candidate.uid) };
    });
    const newest = Math.max(0, ...[...this.#syncs.values()].map(({ newestStamp }) => newestStamp));
    const plan = planBinding(placement, candidates, admissionState, newest);
    // The status says Paused only once no write is in flight. The end of that write queues another reconcile.
    if (plan.reason === 'Paused' && [...this.#syncs.values()].some(({ isBusy }) => isBusy)) return;
    const found = computeStatus(placement, plan, {
      syncOf: (cluster) => this.#syncOf(cluster),
      departed: (cluster) => registry.departed.get(cluster),
      failoverPause: failover.pause,
    });
    await this.#commit(placement, found);
    if (plan.mode === 'frozen') this.close();
    if (plan.mode === 'deleting' && holdersOf(this.placement.status).length === 0)
      await this.#setFinalizer(false);
  }

  /** Stops the work in every member whose UID is not in `except`. A later reconcile starts it again. */
  close(except?: Set<string>): void {
    for (const [cluster, sync] of this.#syncs) {
      if (except?.has(cluster)) continue;
      sync.close();
      this.#syncs.delete(cluster);
    }
  }

  #syncOf(clusterUid: string): MemberSync | undefined {
    const member = this.#context.members.get(clusterUid);
    if (member && !this.#syncs.has(clusterUid)) {
      const { uid = '', namespace = '' } = this.placement.metadata;
      const onRepair = (repair: Repair): void => this.#reportRepair(member.client.entry.name, repair);
      this.#syncs.set(clusterUid, new MemberSync(member, uid, namespace, onRepair));
    }
    return member && this.#syncs.get(clusterUid);
  }

  /** Stores the status, and only then starts the writes that rest on it. */
  async #commit(placement: Placement, { status, work, abandoned, isSettling }: StatusResult): Promise<void> {
    const { membership, recordEvent, log } = this.#context;
    const { name, namespace, generation, resourceVersion } = placement.metadata;
    // A status that is about to be outdated is not worth a write, unless a decision or a warning rests on it.
    const relevant = isSettling ? decisionsOf : (whole?: PlacementStatus): unknown => whole;
    // The stored status has no undefined fields.
    const asStored = JSON.parse(JSON.stringify(status)) as PlacementStatus;
    if (!isDeepStrictEqual(relevant(asStored), relevant(placement.status))) {
      const operations = [
        { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
        { op: 'add', path: '/status', value: status },
      ];
      this.#recordWrite(placement, await this.#client.jsonPatch(name, operations, { subresource: 'status' }));
    }
    // The stored status counts too, or a cluster whose removal is not yet stored would be listed all over again.
    this.close(new Set([status, this.placement.status].flatMap(holdersOf).map(({ uid }) => uid)));
    for (const { sync, observed } of work) {
      const isCurrent = (): boolean =>
        membership.holdsLease &&
        this.isOwned &&
        !isPaused(this.placement) &&
        [...this.#syncs.values()].includes(sync) &&
        this.placement.metadata.generation === generation &&
        this.placement.status?.revision === status.revision;
      sync.act(observed, isCurrent);
    }
    for (const { reason, message: why, ...metadata } of abandoned) {
      const message = `the copies of Placement ${namespace}/${name} stay in ${metadata.name}: ${why}`;
      log.warn({ cluster: metadata.name, reason }, message);
      await recordEvent({ metadata }, warning('CopiesLeftBehind', message));
    }
  }

  #reportRepair(cluster: string, { key, managers, wasDeleted }: Repair): void {
    const { recordEvent, log } = this.#context;
    const by =
      managers.length > 0 ? `changed by ${managers.join(', ')}` : 'changed by an unknown field manager';
    const message = `${key} in ${cluster} was ${wasDeleted ? 'deleted' : by}, and has been repaired`;
    const { namespace, name } = this.placement.metadata;
    log.info({ cluster }, `Placement ${namespace}/${name}: ${message}`);
    recordEvent(this.placement, warning('DriftRepaired', message)).catch((error: unknown) =>
      log.warn({ activity: 'placing' }, `no Event was written: ${FedError.from(error).message}`),
    );
  }

  /** The last owner may have bound a cluster that our own watch has yet to show. That is not an unjoin. */
  async #checkFleetIsCurrent(): Promise<void> {
    const { api, members, registry } = this.#context;
    for (const { name, uid } of holdersOf(this.placement.status)) {
      if (members.has(uid) || registry.departed.has(uid)) continue;
      const found = await api.resource(memberClusterType).find(name);
      if (found?.metadata.uid === uid && !found.metadata.deletionTimestamp && !members.has(uid))
        throw new FedError('Conflict', `this replica has not seen ${name} yet`);
    }
  }

  async #setFinalizer(isPresent: boolean): Promise<void> {
    const { placement } = this;
    const { name, resourceVersion, finalizers: all = [] } = placement.metadata;
    const others = all.filter((finalizer) => finalizer !== cleanUpFinalizer);
    const metadata = { resourceVersion, finalizers: isPresent ? [...others, cleanUpFinalizer] : others };
    this.#recordWrite(placement, await this.#client.patch(name, { metadata }));
  }

  /** Takes the answer to a write over `base`, unless the informer has delivered something newer meanwhile. */
  #recordWrite(base: Placement, written: Placement): void {
    if (this.placement !== base) return;
    this.#written.add(written.metadata.resourceVersion);
    this.#update(written);
  }
}

export function placementKey({ namespace, name }: Pick<Placement['metadata'], 'namespace' | 'name'>): string {
  return `placement/${namespace}/${name}`;
}

function warning(reason: string, message: string): ClusterEvent {
  return { type: 'Warning', reason, message, at: new Date().toISOString() };
}

/** The parts of a status that must be stored at once. */
function decisionsOf(status: PlacementStatus = {}): unknown {
  const { clusters, oldCopies: _, conditions, ...memory } = status;
  const stale = clusters?.map((cluster) => cluster.stale);
  const newer = holdersOf(status).flatMap(({ newerRevision }) => newerRevision ?? []);
  return [memory, stale, newer, conditions?.[0]];
}
