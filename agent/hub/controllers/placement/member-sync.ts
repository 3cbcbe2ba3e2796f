/**
 * Syncs one Placement to one member. `observe` compares the desired state with the caches and makes no request. `act`
 * starts the writes in the background, so a slow member delays no other.
 */
import pLimit from 'p-limit';
import { headlineOf, servesData } from '../../../../shared/api/member-cluster.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { Readiness } from '../../../../shared/kube/live-object.ts';
import { compareVersions, parseKinds, type Version } from '../../../../shared/placement/render.ts';
import { groupKindOf, hasKind, isWorkload, type Kind } from '../../../../shared/placement/workloads.ts';
import type { ClusterHealth } from '../../health/index.ts';
import type { AppliedObject, KindCache, MemberCaches } from './caches.ts';
import {
  Comparer,
  type Comparison,
  type DesiredState,
  type ObservedObject,
  type Repair,
  type Step,
} from './compare.ts';
import { autoscalerCheckMs } from './timing.ts';
import { Attempts, isRefusal } from './writes.ts';

/** Something that keeps a member from the desired state. */
export interface Obstacle {
  /** A reason of the condition `Ready`. */
  reason: 'NotApplied' | 'Failed' | 'ReplicasNotReady' | 'ReadinessUnknown' | 'OldCopiesRemain' | 'Stale';
  message: string;
  needsAction?: boolean;
  /** A read or write in flight is about to resolve it. */
  isSettling?: boolean;
}

export interface ObservedState extends Omit<Comparison, 'surplus'> {
  /** The most important one, if there are several. */
  obstacle?: Obstacle;
  /** Whether it holds every manifest. */
  applied: boolean;
  /** Whether any copy that the spec does not want is there and is not being deleted, claims aside. */
  hasSurplus: boolean;
  /** The copies that stay on purpose, each with the reason if it is not the usual one. */
  kept: { key: string; why?: string }[];
  newerRevision?: number;
  /** The kinds that the spec of those newer copies had. */
  newerKinds?: Kind[];
  /** It would remove a workload now, if `mayRemoveWorkloads` allowed that. */
  awaitsOthers?: boolean;
  steps: Step[];
}

const unobserved = (obstacle: Obstacle): ObservedState => ({
  obstacle,
  applied: false,
  hasSurplus: true,
  objects: [],
  runs: [],
  starts: [],
  kept: [],
  steps: [],
});

const refused = (message: string): Obstacle => ({ reason: 'NotApplied', message, needsAction: true });

/** This is half of what a member takes at once, so that a large Placement leaves room for the others. */
const concurrentSteps = 4;

export class MemberSync {
  readonly health: ClusterHealth;
  isBusy = false;
  readonly #member: MemberCaches;
  readonly #uid: string;
  readonly #namespace: string;
  readonly #comparer: Comparer;
  readonly #attempts: Attempts;
  #caches = new Map<string, KindCache>();
  #version: Version = { stamp: 0, revision: 0 };
  #name = '';
  #isDeleting = false;
  /** If a write was in flight at the last `observe`, its steps may be outdated. The write's end queues a reconcile. */
  #observedWhileBusy = false;

  constructor(member: MemberCaches, uid: string, namespace: string, onRepair: (repair: Repair) => void) {
    this.health = member.client.entry.health;
    this.#member = member;
    this.#namespace = namespace;
    this.#uid = uid;
    this.#comparer = new Comparer(member.client.clock, onRepair);
    this.#attempts = new Attempts(member.client.clock);
  }

  get newestStamp(): number {
    return Math.max(0, ...this.#copies().map(({ version }) => version.stamp));
  }

  /** `knownNewer` is the `newerRevision` that the status has for this member under the current stamp. */
  observe(desired: DesiredState, knownNewer?: number): ObservedState {
    if (compareVersions(this.#version, desired.version) !== 0) {
      this.#attempts.clear();
      this.#version = desired.version;
    }
    this.#observedWhileBusy = this.isBusy;
    this.#name = desired.placement.metadata.name;
    this.#isDeleting = desired.placement.metadata.deletionTimestamp !== undefined;
    const caches = desired.kinds.map((kind) => this.#member.acquire(this.#namespace, kind, this.#uid));
    this.#use(new Map(caches.map((cache) => [groupKindOf(cache.kind), cache])));
    const whyUnknown = this.#whyUnknown(desired);
    if (whyUnknown) return { ...unobserved(whyUnknown), newerRevision: knownNewer };

    const comparison = this.#comparer.compare(desired, this.#caches);
    const newer = this.#newerCopy(knownNewer);
    if (!newer) return this.#evaluate(comparison, desired);
    const newerRevision = newer.version.revision;
    const next = 'apply the current manifests, or roll it back with: kubectl fed rebalance';
    const { name, namespace } = desired.placement.metadata;
    const message = `it has revision ${newerRevision} of a newer spec, as after a restore; ${next} ${name} -n ${namespace}`;
    return {
      ...unobserved(refused(message)),
      objects: comparison.objects,
      newerRevision,
      newerKinds: parseKinds(newer.kinds),
    };
  }

  /** Call it only once the status that the last `observe` led to is stored. */
  act({ steps, starts }: Pick<ObservedState, 'steps' | 'starts'>, isCurrent: () => boolean): void {
    const { writers, queue } = this.#member;
    for (const hash of starts) this.#comparer.runs.permit(hash);
    if (starts.length > 0) queue.add(this.#uid);
    if (this.#observedWhileBusy) return;
    const due = steps.filter(({ id }) => this.#attempts.waitMs(id) === 0);
    if (due.length === 0) {
      const waits = steps.map(({ id }) => this.#attempts.waitMs(id));
      if (this.#comparer.hasForeignAutoscaler) waits.push(autoscalerCheckMs);
      if (waits.length > 0) queue.addAfter(this.#uid, Math.min(...waits));
      return;
    }
    this.isBusy = true;
    writers.add(this.#uid);
    const version = this.#version;
    void this.#run(due, () => version === this.#version && isCurrent()).finally(() => {
      this.isBusy = false;
      writers.delete(this.#uid);
      queue.add(this.#uid);
    });
  }

  close(): void {
    this.#use(new Map());
  }

  #copies(): AppliedObject[] {
    return [...this.#caches.values()].flatMap((cache) => cache.ownedBy(this.#uid, this.#namespace));
  }

  #whyUnknown({ placement, share }: DesiredState): Obstacle | undefined {
    const { status, object } = this.health;
    if (!servesData(status.state))
      return { reason: 'Stale', message: `it is ${headlineOf(status)}, so changes wait` };
    if (!object.spec?.editNamespaces?.includes(this.#namespace))
      return refused(`it lacks ${this.#namespace} in its --edit-namespaces`);
    for (const { state, kind } of this.#caches.values()) {
      const reason = share ? 'NotApplied' : 'OldCopiesRemain';
      if (state.type === 'loading') return { reason, message: 'reading its copies', isSettling: true };
      if (state.type !== 'lost') continue;
      if (state.error.code !== 'Forbidden')
        return { reason: 'Stale', message: `changes wait: ${state.error.message}` };
      // A forbidden kind was never written, so it must not hold up a spec that no longer has it.
      if (share && hasKind(placement.spec.manifests, kind))
        return refused(
          `${kind.kind} is forbidden there: the role "edit", which the fleet has in ${this.#namespace}, does not cover it`,
        );
    }
    return undefined;
  }

  /** Copies that were once found to be newer stay so, even when the Placement's revision catches up. */
  #newerCopy(known: number | undefined): AppliedObject | undefined {
    const isNewer = ({ version }: AppliedObject): boolean =>
      compareVersions(version, this.#version) > 0 ||
      (version.stamp === this.#version.stamp && version.revision >= (known ?? Infinity));
    const newer = this.#isDeleting ? [] : this.#copies().filter(isNewer);
    return newer.sort((a, b) => compareVersions(b.version, a.version))[0];
  }

  #evaluate({ surplus, ...comparison }: Comparison, desired: DesiredState): ObservedState {
    const { objects, starts } = comparison;
    const applied = objects.every(({ readiness }) => readiness);
    const unready = leastReady(objects);
    const removable = surplus.filter(({ isKept, copy }) => !isKept && !copy.isTerminating);
    // Nothing is removed until everything that replaces it is ready.
    const isReplaced = applied && !unready;
    const awaitsOthers =
      isReplaced && !desired.mayRemoveWorkloads && removable.some(({ cache }) => isWorkload(cache.kind));
    const removals = isReplaced && !awaitsOthers ? removable : [];
    const writes = objects.flatMap(({ step }) => step ?? []);
    const steps = desired.isPaused ? [] : [...writes, ...removals];
    if (!this.isBusy) this.#attempts.retain(new Set(steps.map(({ id }) => id)));

    const kept = surplus.flatMap(({ id, key, isKept }) => {
      const last = this.#attempts.last(id);
      if (last?.type === 'kept') return { key, why: last.why };
      return isKept ? { key } : [];
    });
    const remaining = surplus.filter(({ key }) => !kept.some((each) => each.key === key));
    const unapplied = objects.filter(({ readiness }) => !readiness).map((each) => this.#whyUnapplied(each));
    const faults = objects.flatMap(({ fault, readiness }): Obstacle[] => {
      const reason = readiness?.state === 'unknown' ? 'ReadinessUnknown' : 'Failed';
      return fault ? [{ reason, message: fault, needsAction: true }] : [];
    });
    const unremoved = remaining.map((step): Obstacle => {
      const { key, copy } = step;
      const reason = 'OldCopiesRemain';
      if (copy.isTerminating) return { reason, message: `${key} is being deleted there` };
      if (awaitsOthers) return { reason, message: `${key} stays until every cluster is ready` };
      const failure = this.#lastFailure(step, reason);
      return failure ?? { reason, message: `removing ${key}`, isSettling: steps.includes(step) };
    });
    const obstacles = [...unapplied, ...faults, ...(unready ? [unready] : []), ...unremoved];
    const obstacle =
      obstacles.find(({ needsAction }) => needsAction) ??
      obstacles.find(({ reason, isSettling }) => reason === 'NotApplied' && !isSettling) ??
      obstacles[0];
    const isWorking = steps.length + starts.length > 0 || this.isBusy;
    return {
      ...comparison,
      obstacle: obstacle && { ...obstacle, isSettling: obstacle.isSettling && isWorking },
      applied,
      // A write in flight may yet create a copy.
      hasSurplus: removable.length > 0 || this.isBusy,
      kept,
      awaitsOthers,
      steps,
    };
  }

  #whyUnapplied({ key, copy, fault, step }: ObservedObject): Obstacle {
    const reason = 'NotApplied';
    if (fault) return refused(fault);
    if (copy?.isTerminating) return { reason, message: `${key} is being deleted there` };
    const failure = step && this.#lastFailure(step, reason);
    return failure ?? { reason, message: `${key} is not applied yet`, isSettling: true };
  }

  #lastFailure({ id, key }: Step, reason: Obstacle['reason']): Obstacle | undefined {
    const last = this.#attempts.last(id);
    if (last?.type === 'failed')
      return { reason, message: `${key}: ${last.error.message}`, needsAction: isRefusal(last.error) };
    // If this counted as settling, a fight that never ends would keep an old Ready in the status.
    if (last?.type === 'repaired' && !this.isBusy && this.#attempts.waitMs(id) > 0)
      return { reason, message: `${key} was changed there right after its repair` };
    return undefined;
  }

  async #run(steps: Step[], isCurrent: () => boolean): Promise<void> {
    const target = {
      client: this.#member.client,
      placement: this.#name,
      uid: this.#uid,
      namespace: this.#namespace,
      version: this.#isDeleting ? undefined : this.#version,
      checkCurrent(): void {
        if (!isCurrent()) throw new FedError('Cancelled', 'the Placement has moved on');
      },
    };
    // A refused object does not hold up the rest. After an outage they fail at once, or each would wait for its timeout.
    let outage: FedError | undefined;
    const take = async (step: Step): Promise<void> => {
      try {
        if (outage) throw outage;
        this.#attempts.record(step.id, await step.run({ ...target, cache: step.cache }));
      } catch (thrown) {
        const error = FedError.from(thrown);
        if (isCurrent()) this.#attempts.record(step.id, { type: 'failed', error });
        if (!isRefusal(error) && error.code !== 'APIError') outage = error;
      }
    };
    // An object may need one of an earlier kind, as a RoleBinding does its Role.
    for (const cache of new Set(steps.map((step) => step.cache))) {
      const ofKind = steps.filter((step) => step.cache === cache);
      await pLimit(concurrentSteps).map(ofKind, (step) => this.#member.client.limitWrites(() => take(step)));
    }
  }

  #use(caches: Map<string, KindCache>): void {
    for (const [kind, cache] of this.#caches) if (caches.get(kind) !== cache) cache.release(this.#uid);
    this.#caches = caches;
  }
}

function leastReady(objects: ObservedObject[]): Obstacle | undefined {
  const describe = (state: Readiness['state'], subject: (key: string) => string): string | undefined => {
    const { key = '', readiness } = objects.find((object) => object.readiness?.state === state) ?? {};
    return readiness && `${subject(key)}: ${readiness.message}`;
  };
  const failed = describe('failed', (key) => key);
  if (failed) return { reason: 'Failed', message: failed, needsAction: true };
  const inProgress = describe('inProgress', (key) => `${key} is not ready`);
  if (inProgress) return { reason: 'ReplicasNotReady', message: inProgress };
  const unknown = describe('unknown', (key) => `the readiness of ${key} is unknown`);
  return unknown ? { reason: 'ReadinessUnknown', message: unknown } : undefined;
}
