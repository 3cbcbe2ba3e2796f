import { isDeepStrictEqual } from 'node:util';
import type { MemberCluster } from '../../../../shared/api/member-cluster.ts';
import { memberClustersPath } from '../../../../shared/api/names.ts';
import {
  cleanUpFinalizer,
  isPaused,
  type Placement,
  placementPath,
  type PlacementStatus,
} from '../../../../shared/api/placement.ts';
import { parseDuration } from '../../../../shared/base/duration.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { Runtime } from '../../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import { type Candidate, candidateOf } from '../../../../shared/placement/schedule.ts';
import type { ClusterEvent, ClusterRecords } from '../../clusters/events.ts';
import type { ClusterRegistry } from '../../clusters/registry.ts';
import type { Membership } from '../../peers/membership.ts';
import type { AdmissionCheck } from './admission.ts';
import type { Repair } from './compare.ts';
import type { FailoverTimer } from './failover.ts';
import type { MemberClient } from './member-client.ts';
import { MemberSync } from './member-sync.ts';
import { findSpecError, planBinding } from './plan.ts';
import { computeStatus, type StatusResult } from './status.ts';

export interface Context extends Runtime {
  api: ApiClient;
  fleet: ClusterRegistry;
  membership: Membership;
  records: ClusterRecords;
  safeguards: AdmissionCheck;
  failover: FailoverTimer;
  /** By the cluster's UID, leaving ones included. */
  sites: Map<string, MemberClient>;
}

/** Brings one Placement's status and copies in line with its spec, on the replica that owns it. */
export class Reconciler {
  placement: Placement;
  /** When something last changed that the safeguards must be read after. */
  changedAt: number;
  readonly #context: Context;
  readonly #outposts = new Map<string, MemberSync>();
  readonly #written = new Set<string | undefined>();
  /** It was deleted with `--cascade=orphan`, whose finalizer may be gone before the next pass. */
  #isOrphaned = false;
  #failoverMs = Infinity;
  #overdue = '';

  constructor(placement: Placement, context: Context) {
    this.placement = placement;
    this.#context = context;
    this.#update(placement);
    this.changedAt = context.clock.now();
  }

  get isOwned(): boolean {
    return this.#context.membership.owns(placementKey(this.placement.metadata));
  }

  /** Whether a cluster's time has run out since the last pass. */
  get isFailoverDue(): boolean {
    return this.#overdue !== this.#overdueClusters().join();
  }

  /** Takes what the watch shows, except for the echo of a write of ours that a later one has overtaken. */
  notice(placement: Placement): void {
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
  async pass(): Promise<void> {
    const { membership, safeguards, fleet, failover, sites } = this.#context;
    if (!this.isOwned) return this.close();
    if (!membership.holdsLease) return;
    await this.#checkFleetIsCurrent();
    const { changedAt } = this;
    const guarded = await safeguards.readAfter(changedAt);
    // Whatever changed has asked for another pass.
    if (changedAt !== this.changedAt) return;

    const { placement } = this;
    const { uid = '', namespace = '', deletionTimestamp, finalizers = [] } = placement.metadata;
    const isHeld = finalizers.includes(cleanUpFinalizer);
    if (deletionTimestamp && !isHeld) return this.close();
    if (deletionTimestamp && (guarded.isUninstalling || this.#isOrphaned)) return await this.#hold(false);
    if (!isHeld) return await this.#hold(true);

    const { failoverAfter } = placement.spec;
    this.#failoverMs =
      failoverAfter === undefined || findSpecError(placement)
        ? Infinity
        : parseDuration(failoverAfter, 'failoverAfter');
    const overdue = this.#overdueClusters();
    this.#overdue = overdue.join();
    const candidates = [...fleet.entries.values()].map(({ object, health: { status } }): Candidate => {
      const candidate = candidateOf({ ...object, status });
      return { ...candidate, isOverdue: overdue.includes(candidate.uid) };
    });
    const newest = Math.max(0, ...[...this.#outposts.values()].map(({ newestStamp }) => newestStamp));
    const plan = planBinding(placement, candidates, guarded, newest);
    // The status says Paused only once no write is on its way. The end of that write asks for another pass.
    if (plan.reason === 'Paused' && [...this.#outposts.values()].some(({ isBusy }) => isBusy)) return;
    const found = computeStatus(placement, plan, {
      outpost: (cluster) => {
        const site = sites.get(cluster);
        if (site && !this.#outposts.has(cluster))
          this.#outposts.set(
            cluster,
            new MemberSync(site, uid, namespace, (repair) => this.#tell(site, repair)),
          );
        return site && this.#outposts.get(cluster);
      },
      departed: (cluster) => fleet.departed.get(cluster),
      failoverPause: failover.pause,
    });
    await this.#carryOut(placement, found);
    if (plan.mode === 'frozen') this.close();
    if (plan.mode === 'deleting' && clustersOf(this.placement.status).length === 0) await this.#hold(false);
  }

  /** Stops all work in members. A later pass starts it again. */
  close(): void {
    for (const outpost of this.#outposts.values()) outpost.close();
    this.#outposts.clear();
  }

  async #carryOut(
    placement: Placement,
    { status, work, abandoned, isSettling }: StatusResult,
  ): Promise<void> {
    const { membership, records, log } = this.#context;
    const { name, namespace, generation } = placement.metadata;
    // A report that is about to be outdated is not worth a write, unless a decision or a warning rests on it.
    const essence = isSettling ? decisionsOf : (whole?: PlacementStatus): unknown => whole;
    if (!isDeepStrictEqual(essence(asStored(status)), essence(placement.status))) {
      const { resourceVersion } = placement.metadata;
      await this.#patch(placement, '/status', 'json-patch+json', [
        { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
        { op: 'add', path: '/status', value: status },
      ]);
    }
    // By the stored status too, or a cluster whose end is not yet written would be read all over again.
    const used = new Set([status, this.placement.status].flatMap(clustersOf).map(({ uid }) => uid));
    for (const [cluster, outpost] of this.#outposts) {
      if (used.has(cluster)) continue;
      outpost.close();
      this.#outposts.delete(cluster);
    }
    for (const { outpost, sight } of work) {
      const isCurrent = (): boolean =>
        membership.holdsLease &&
        this.isOwned &&
        !isPaused(this.placement) &&
        [...this.#outposts.values()].includes(outpost) &&
        this.placement.metadata.generation === generation &&
        this.placement.status?.revision === status.revision;
      outpost.act(sight, isCurrent);
    }
    for (const { reason, message: why, ...metadata } of abandoned) {
      const message = `the copies of Placement ${namespace}/${name} stay in ${metadata.name}: ${why}`;
      log.warn({ cluster: metadata.name, reason }, message);
      await records.writeEvent({ metadata }, warning('CopiesLeftBehind', message));
    }
  }

  #tell({ entry: cluster }: MemberClient, { key, managers, wasDeleted }: Repair): void {
    const { records, log } = this.#context;
    const by =
      managers.length > 0 ? `changed by ${managers.join(', ')}` : 'changed by an unknown field manager';
    const message = `${key} in ${cluster.name} was ${wasDeleted ? 'deleted' : by}, and has been repaired`;
    const { namespace, name } = this.placement.metadata;
    log.info({ cluster: cluster.name }, `Placement ${namespace}/${name}: ${message}`);
    records
      .writeEvent(this.placement, warning('DriftRepaired', message))
      .catch((error: unknown) =>
        log.warn({ activity: 'placing' }, `no Event was written: ${FedError.from(error).message}`),
      );
  }

  /** The last owner may have bound a cluster that our own watch has yet to show. That is not an unjoin. */
  async #checkFleetIsCurrent(): Promise<void> {
    const { api, sites, fleet } = this.#context;
    for (const { name, uid } of clustersOf(this.placement.status)) {
      if (sites.has(uid) || fleet.departed.has(uid)) continue;
      const found = await api.find<MemberCluster>(`${memberClustersPath}/${name}`);
      if (found?.metadata.uid === uid && !found.metadata.deletionTimestamp && !sites.has(uid))
        throw new FedError('Conflict', `this replica has not seen ${name} yet`);
    }
  }

  #overdueClusters(): string[] {
    return this.#failoverMs === Infinity ? [] : this.#context.failover.overdue(this.#failoverMs);
  }

  async #hold(isHeld: boolean): Promise<void> {
    const { resourceVersion, finalizers: all = [] } = this.placement.metadata;
    const others = all.filter((finalizer) => finalizer !== cleanUpFinalizer);
    const finalizers = isHeld ? [...others, cleanUpFinalizer] : others;
    await this.#patch(this.placement, '', 'merge-patch+json', { metadata: { resourceVersion, finalizers } });
  }

  async #patch(over: Placement, subresource: string, type: string, body: unknown): Promise<void> {
    const { namespace = '', name } = over.metadata;
    const written = await this.#context.api.json<Placement>({
      method: 'PATCH',
      path: placementPath(namespace, name) + subresource,
      headers: { 'content-type': `application/${type}` },
      body,
    });
    if (this.placement !== over) return;
    this.#written.add(written.metadata.resourceVersion);
    this.#update(written);
  }
}

/** The key by which the membership gives a Placement its owner. */
export function placementKey({ namespace, name }: Pick<Placement['metadata'], 'namespace' | 'name'>): string {
  return `placement/${namespace}/${name}`;
}

/** Every cluster that may hold copies which the hub answers for. */
export function clustersOf(status: PlacementStatus | undefined): { name: string; uid: string }[] {
  return [...(status?.clusters ?? []), ...(status?.oldCopies ?? [])];
}

function warning(reason: string, message: string): ClusterEvent {
  return { type: 'Warning', reason, message, at: new Date().toISOString() };
}

/** As it would be stored: without the fields that are undefined. */
function asStored(status: PlacementStatus): PlacementStatus {
  return JSON.parse(JSON.stringify(status)) as PlacementStatus;
}

function decisionsOf(status: PlacementStatus = {}): unknown {
  const { clusters, oldCopies, conditions, ...memory } = status;
  const stale = clusters?.map((cluster) => cluster.stale);
  const newer = [...(clusters ?? []), ...(oldCopies ?? [])].flatMap(
    ({ newerRevision }) => newerRevision ?? [],
  );
  return [memory, stale, newer, conditions?.[0]];
}
