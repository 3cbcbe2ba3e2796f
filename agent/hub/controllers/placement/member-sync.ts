import pLimit from 'p-limit';
import { headlineOf, servesData } from '../../../../shared/api/member-cluster.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { Readiness } from '../../../../shared/kube/readiness.ts';
import { compareVersions, parseKinds, type Version } from '../../../../shared/placement/render.ts';
import { groupKindOf, type Kind } from '../../../../shared/placement/workloads.ts';
import { Attempts, isRefusal } from './attempts.ts';
import {
  autoscalerCheckMs,
  Comparer,
  type Comparison,
  type DesiredState,
  type ObservedObject,
  type Repair,
  type Step,
} from './compare.ts';
import type { AppliedObject, CopyCache } from './copy-cache.ts';
import type { MemberClient } from './member-client.ts';

/** The first thing that keeps a member from being as the Placement wants it. */
export interface Obstacle {
  /** As in the condition Ready. */
  reason: 'NotApplied' | 'Failed' | 'ReplicasNotReady' | 'ReadinessUnknown' | 'OldCopiesRemain' | 'Stale';
  message: string;
  needsAction?: boolean;
  /** The answer is about to come. */
  isSettling?: boolean;
}

/** What a member holds, beside what it should. */
export interface ObservedState extends Omit<Comparison, 'surplus'> {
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
  /** It would remove a workload now, if the goal let it. */
  awaitsOthers?: boolean;
  steps: Step[];
}

const blank = (obstacle: Obstacle): ObservedState => ({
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

/** Half of what a member takes at once, so that a large Placement leaves room for the others. */
const concurrentSteps = 4;

const reasonByReadiness = {
  failed: 'Failed',
  inProgress: 'ReplicasNotReady',
  unknown: 'ReadinessUnknown',
} as const;

/** One Placement in one member. Looking costs no request, and writes run apart, so a slow member delays no other. */
export class MemberSync {
  readonly site: MemberClient;
  readonly #uid: string;
  readonly #namespace: string;
  readonly #comparer: Comparer;
  readonly #attempts: Attempts;
  #watches = new Map<string, CopyCache>();
  #version: Version = { stamp: 0, revision: 0 };
  #isDeleting = false;
  #isBusy = false;
  /** Whether a write was under way at the last look, whose steps may thus be outdated. Its end brings another look. */
  #lookedWhileBusy = false;
  #cancelWake: (() => void) | undefined;

  constructor(site: MemberClient, uid: string, namespace: string, onRepair: (repair: Repair) => void) {
    this.site = site;
    this.#namespace = namespace;
    this.#uid = uid;
    this.#comparer = new Comparer(site.clock, onRepair);
    this.#attempts = new Attempts(site.clock);
  }

  get isBusy(): boolean {
    return this.#isBusy;
  }

  get newestStamp(): number {
    return Math.max(0, ...this.#copies().map(({ version }) => version.stamp));
  }

  /** `knownNewer` is the `newerRevision` that the status has for this member under the current stamp. */
  look(goal: DesiredState, knownNewer?: number): ObservedState {
    if (compareVersions(this.#version, goal.version) !== 0) {
      this.#attempts.clear();
      this.#version = goal.version;
    }
    this.#lookedWhileBusy = this.#isBusy;
    this.#isDeleting = goal.placement.metadata.deletionTimestamp !== undefined;
    this.#use(
      new Map(
        goal.kinds.map((kind) => [groupKindOf(kind), this.site.watch(this.#namespace, kind, this.#uid)]),
      ),
    );
    const blindness = this.#blindness(goal);
    if (blindness) return { ...blank(blindness), newerRevision: knownNewer };

    const comparison = this.#comparer.compare(goal, this.#watches);
    const newer = this.#newerCopy(knownNewer);
    if (!newer) return this.#judge(comparison, goal);
    const newerRevision = newer.version.revision;
    const next = 'apply the current manifests, or roll it back with: kubectl fed rebalance';
    const { name, namespace } = goal.placement.metadata;
    const message = `it has revision ${newerRevision} of a newer spec, as after a restore; ${next} ${name} -n ${namespace}`;
    return {
      ...blank(refused(message)),
      objects: comparison.objects,
      newerRevision,
      newerKinds: parseKinds(newer.kinds),
    };
  }

  /** Call it only once the status of the last look is stored. */
  act({ steps, starts }: Pick<ObservedState, 'steps' | 'starts'>, isCurrent: () => boolean): void {
    const { clock, writers, wake } = this.site;
    for (const hash of starts) this.#comparer.runs.permit(hash);
    if (starts.length > 0) wake(this.#uid);
    if (this.#lookedWhileBusy) return;
    this.#cancelWake?.();
    const due = steps.filter(({ id }) => this.#attempts.waitMs(id) === 0);
    if (due.length === 0) {
      const waits = steps.map(({ id }) => this.#attempts.waitMs(id));
      if (this.#comparer.hasForeignAutoscaler) waits.push(autoscalerCheckMs);
      if (waits.length > 0) this.#cancelWake = clock.after(Math.min(...waits), () => wake(this.#uid));
      return;
    }
    this.#isBusy = true;
    writers.add(this.#uid);
    const version = this.#version;
    void this.#run(due, () => version === this.#version && isCurrent()).finally(() => {
      this.#isBusy = false;
      writers.delete(this.#uid);
      wake(this.#uid);
    });
  }

  close(): void {
    this.#cancelWake?.();
    this.#use(new Map());
  }

  #copies(): AppliedObject[] {
    return [...this.#watches.values()].flatMap((watch) => watch.ownedBy(this.#uid, this.#namespace));
  }

  /** Why its copies cannot be compared. */
  #blindness({ placement, share }: DesiredState): Obstacle | undefined {
    const { status, object } = this.site.entry.health;
    if (!servesData(status.state))
      return { reason: 'Stale', message: `it is ${headlineOf(status)}, so changes wait` };
    if (!object.spec?.editNamespaces?.includes(this.#namespace))
      return refused(`it lacks ${this.#namespace} in its --edit-namespaces`);
    for (const { state, kind } of this.#watches.values()) {
      if (state.type === 'loading')
        return {
          reason: share ? 'NotApplied' : 'OldCopiesRemain',
          message: 'reading its copies',
          isSettling: true,
        };
      if (state.type !== 'lost') continue;
      if (state.error.code !== 'Forbidden')
        return { reason: 'Stale', message: `changes wait: ${state.error.message}` };
      // Above the ceiling, so it was never written, and must not hold up a spec that is rid of it.
      if (share && placement.spec.manifests.some((manifest) => groupKindOf(manifest) === groupKindOf(kind)))
        return refused(
          `${kind.kind} is forbidden there: the role "edit", which the fleet has in ${this.#namespace}, does not cover it`,
        );
    }
    return undefined;
  }

  /** Copies that were once found to be newer stay so, however far the Placement's own counters go on. */
  #newerCopy(known: number | undefined): AppliedObject | undefined {
    const isNewer = ({ version }: AppliedObject): boolean =>
      compareVersions(version, this.#version) > 0 ||
      (version.stamp === this.#version.stamp && version.revision >= (known ?? Infinity));
    const newer = this.#isDeleting ? [] : this.#copies().filter(isNewer);
    return newer.sort((a, b) => compareVersions(b.version, a.version))[0];
  }

  #judge(
    { surplus, ...comparison }: Comparison,
    { isPaused, mayRemoveWorkloads }: DesiredState,
  ): ObservedState {
    const { objects, starts } = comparison;
    const applied = objects.every(({ readiness }) => readiness);
    const unready = unreadiest(objects);
    const removable = surplus.filter(({ isKept, copy }) => !isKept && !copy.isTerminating);
    // Nothing goes until everything that replaces it is ready.
    const isReplaced = applied && !unready;
    const awaitsOthers = isReplaced && !mayRemoveWorkloads && removable.some(({ isWorkload }) => isWorkload);
    const removals = isReplaced && !awaitsOthers ? removable.map(({ step }) => step) : [];
    const writes = objects.flatMap(({ step }) => step ?? []);
    const steps = isPaused ? [] : [...writes, ...removals];
    if (!this.#isBusy) this.#attempts.retain(new Set(steps.map(({ id }) => id)));

    const kept = surplus.flatMap(({ key, isKept, step }) => {
      const last = this.#attempts.last(step.id);
      if (last?.type === 'kept') return { key, why: last.why };
      return isKept ? { key } : [];
    });
    const remaining = surplus.filter(({ key }) => !kept.some((each) => each.key === key));
    const unapplied = objects.filter(({ readiness }) => !readiness).map((each) => this.#whyUnapplied(each));
    const faults = objects.flatMap(({ fault, readiness }): Obstacle[] => {
      const reason = readiness?.state === 'unknown' ? 'ReadinessUnknown' : 'Failed';
      return fault ? [{ reason, message: fault, needsAction: true }] : [];
    });
    const obstacles = [
      ...unapplied,
      ...faults,
      unready,
      ...remaining.map(({ key, copy, step }): Obstacle => {
        const reason = 'OldCopiesRemain';
        if (copy.isTerminating) return { reason, message: `${key} is being deleted there` };
        if (awaitsOthers) return { reason, message: `${key} stays until every cluster is ready` };
        return {
          reason,
          ...(this.#setback(step) ?? { message: `removing ${key}`, isSettling: steps.includes(step) }),
        };
      }),
    ].filter((obstacle) => obstacle !== undefined);
    const obstacle =
      obstacles.find(({ needsAction }) => needsAction) ??
      obstacles.find(({ reason, isSettling }) => reason === 'NotApplied' && !isSettling) ??
      obstacles[0];
    const isWorking = steps.length + starts.length > 0 || this.#isBusy;
    return {
      ...comparison,
      obstacle: obstacle && { ...obstacle, isSettling: obstacle.isSettling && isWorking },
      applied,
      // A write that is on its way may yet make a copy.
      hasSurplus: removable.length > 0 || this.#isBusy,
      kept,
      awaitsOthers,
      steps,
    };
  }

  #whyUnapplied({ key, copy, fault, step }: ObservedObject): Obstacle {
    const reason = 'NotApplied';
    if (fault) return refused(fault);
    if (copy?.isTerminating) return { reason, message: `${key} is being deleted there` };
    return {
      reason,
      ...((step && this.#setback(step)) ?? { message: `${key} is not applied yet`, isSettling: true }),
    };
  }

  #setback({ id, key }: Step): Omit<Obstacle, 'reason'> | undefined {
    const last = this.#attempts.last(id);
    if (last?.type === 'failed')
      return { message: `${key}: ${last.error.message}`, needsAction: isRefusal(last.error) };
    // If this passed for settling, a fight that never ends would keep an old Ready in the status.
    if (last?.type === 'repaired' && !this.#isBusy && this.#attempts.waitMs(id) > 0)
      return { message: `${key} was changed there right after its repair` };
    return undefined;
  }

  async #run(steps: Step[], isCurrent: () => boolean): Promise<void> {
    const target = {
      site: this.site,
      uid: this.#uid,
      namespace: this.#namespace,
      version: this.#isDeleting ? undefined : this.#version,
      checkCurrent(): void {
        if (!isCurrent()) throw new FedError('Cancelled', 'the Placement has moved on');
      },
    };
    // One object that is refused does not hold up the rest, but a member that is silent would be for each.
    let silence: FedError | undefined;
    const take = async (step: Step): Promise<void> => {
      try {
        if (silence) throw silence;
        this.#attempts.record(step.id, await step.run({ ...target, watch: step.watch }));
      } catch (thrown) {
        const error = FedError.from(thrown);
        if (isCurrent()) this.#attempts.record(step.id, { type: 'failed', error });
        if (!isRefusal(error) && error.code !== 'APIError') silence = error;
      }
    };
    // An object may need one of an earlier kind, as a RoleBinding does its Role.
    for (const watch of new Set(steps.map((step) => step.watch))) {
      const ofKind = steps.filter((step) => step.watch === watch);
      await pLimit(concurrentSteps).map(ofKind, (step) => this.site.inTurn(() => take(step)));
    }
  }

  #use(watches: Map<string, CopyCache>): void {
    for (const [kind, watch] of this.#watches) if (watches.get(kind) !== watch) watch.leave(this.#uid);
    this.#watches = watches;
  }
}

function unreadiest(objects: ObservedObject[]): Obstacle | undefined {
  for (const [state, reason] of Object.entries(reasonByReadiness)) {
    const found = objects.find(({ readiness }) => readiness?.state === state);
    if (found?.readiness)
      return { reason, message: describe(found.key, found.readiness), needsAction: state === 'failed' };
  }
  return undefined;
}

function describe(key: string, { state, message }: Readiness): string {
  if (state === 'unknown') return `the readiness of ${key} is unknown: ${message}`;
  return `${key}${state === 'failed' ? '' : ' is not ready'}: ${message}`;
}
