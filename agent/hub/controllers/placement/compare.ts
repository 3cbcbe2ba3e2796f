/** Holds a Placement's manifests against the copies in one member, and plans the writes that would make them agree. */
import type { Manifest, Placement, Run, Share } from '../../../../shared/api/placement.ts';
import type { Clock } from '../../../../shared/base/clock.ts';
import { type Readiness, readyAnnotation } from '../../../../shared/kube/readiness.ts';
import { keepLiveReplicas, minimumOf } from '../../../../shared/placement/apply.ts';
import {
  compareVersions,
  manifestHash,
  renderCopy,
  type Version,
} from '../../../../shared/placement/render.ts';
import {
  groupKindOf,
  identityOf,
  isAutoscaler,
  isClaim,
  isScaledBy,
  isWorkload,
  keyOf,
  type Kind,
  makesPods,
  runsOnce,
} from '../../../../shared/placement/workloads.ts';
import type { Attempt } from './attempts.ts';
import type { AppliedObject, CopyCache } from './copy-cache.ts';
import { listAutoscalers, recentAutoscalers } from './member-client.ts';
import { type RunReport, RunTracker } from './runs.ts';
import { applyCopy, deleteCopy, type Target } from './writes.ts';

/** No watch shows when an autoscaler that only the member has is deleted, so it is looked for this often. */
export const autoscalerCheckMs = 15_000;

/** The kinds without which a pod that refers to them cannot start. */
const neededByPods = new Set(['ConfigMap.', 'ServiceAccount.', 'ResourceClaimTemplate.resource.k8s.io']);

export interface DesiredState {
  placement: Placement;
  version: Version;
  /** Without one, the member should hold nothing. */
  share?: Share;
  runs: Run[];
  kinds: Kind[];
  /** The replicas of a divided workload that has left the spec may have moved to another cluster. */
  mayRemoveWorkloads: boolean;
  /** Whether the stored status says that the member holds this version. */
  wasApplied: boolean;
  /** A paused Placement is only observed. */
  isPaused: boolean;
}

export interface Step {
  /** Kind, group and name. */
  id: string;
  /** `Kind/name`. */
  key: string;
  watch: CopyCache;
  run(target: Target): Promise<Attempt | void>;
}

/** One manifest in the member. */
export interface ObservedObject {
  key: string;
  copy?: AppliedObject;
  /** Present once the manifest is applied. */
  readiness?: Readiness;
  /** What somebody has to put right. */
  fault?: string;
  step?: Step;
}

export interface Surplus {
  key: string;
  copy: AppliedObject;
  /** It stays on purpose. */
  isKept: boolean;
  isWorkload: boolean;
  step: Step;
}

export interface Comparison {
  objects: ObservedObject[];
  /** The copies that the spec has no manifest for. */
  surplus: Surplus[];
  runs: RunReport[];
  /** The hashes of the runs that may start once `runs` are stored. */
  starts: string[];
}

export interface Repair {
  key: string;
  /** The field managers that had changed it. There is none for a deletion, or for a field that was removed. */
  managers: string[];
  wasDeleted: boolean;
}

/** What an object looked like right after the hub applied it. Any other fingerprint may be drift. */
interface Memo {
  uid?: string;
  resourceVersion: string;
  fingerprint: string;
  /** Of a failure that the object had before its manifest changed. */
  failedAt?: string;
  /** An autoscaler of it that is not in the spec, and when to look for that again. */
  yielded?: { to: string; minimum: number; until: number };
}

/** It remembers the hub's own writes, for as long as this replica owns the Placement. */
export class Comparer {
  readonly runs = new RunTracker();
  readonly #applied = new Map<string, Memo>();
  readonly #clock: Clock;
  readonly #onRepair: (repair: Repair) => void;

  constructor(clock: Clock, onRepair: (repair: Repair) => void) {
    this.#clock = clock;
    this.#onRepair = onRepair;
  }

  /** Whether a later comparison may differ though no watch reports a change. */
  get isYielding(): boolean {
    return [...this.#applied.values()].some(({ yielded }) => yielded);
  }

  /** `watches` are by kind and group. */
  compare(goal: DesiredState, watches: Map<string, CopyCache>): Comparison {
    const { metadata, spec } = goal.placement;
    const { uid = '', namespace = '' } = metadata;
    const manifests = goal.share ? spec.manifests : [];
    const wanted = new Set(manifests.map(identityOf));
    for (const id of this.#applied.keys()) if (!wanted.has(id)) this.#applied.delete(id);
    const deleted = [...watches.values()].flatMap((watch) => watch.takeDeletedRuns(uid));
    this.runs.update(runHashesOf(goal.placement), deleted);

    const comparison: Comparison = { objects: [], surplus: [], runs: [], starts: [] };
    const hasOwnAutoscaler = [...watches.values()].some(
      (watch) => isAutoscaler(watch.kind) && watch.ownedBy(uid, namespace).length > 0,
    );
    // What a pod needs comes before the pod.
    let isPrepared = true;
    for (const manifest of manifests.toSorted((a, b) => Number(makesPods(a)) - Number(makesPods(b)))) {
      const key = keyOf(manifest);
      const watch = watches.get(groupKindOf(manifest));
      const found = watch?.get({ namespace, name: manifest.metadata.name });
      const copy = found?.owner === uid ? found : undefined;
      let observed: ObservedObject = { key };
      if (watch?.state.type === 'unserved') observed.fault = watch.state.message;
      else if (watch && runsOnce(manifest))
        observed = this.#observeRun({ goal, manifest, watch, copy }, isPrepared, comparison);
      else if (watch) observed = this.#observe({ goal, manifest, watch, copy }, hasOwnAutoscaler);
      comparison.objects.push(observed);
      if (!makesPods(manifest) && !observed.readiness) isPrepared = false;
    }

    // Pods that keep an old template on purpose may still need what has left the spec.
    const hasOldPods = comparison.objects.some(({ copy }) => copy?.runsOldPods);
    for (const watch of watches.values()) {
      for (const copy of watch.state.type === 'live' ? watch.ownedBy(uid, namespace) : []) {
        const object = { ...watch.kind, metadata: { name: copy.name } };
        if (wanted.has(identityOf(object))) continue;
        // A run may end after its cluster or its manifest has left the spec, and either may return.
        if (copy.hash && copy.outcome)
          comparison.runs.push({ object: keyOf(object), hash: copy.hash, outcome: copy.outcome });
        const isKept = isClaim(object) || (hasOldPods && neededByPods.has(groupKindOf(object)));
        const step = stepFor(object, watch, (target) => this.#delete(target, copy));
        comparison.surplus.push({ key: step.key, copy, isKept, isWorkload: isWorkload(object), step });
      }
    }
    return comparison;
  }

  #observe(subject: Subject, hasOwnAutoscaler: boolean): ObservedObject {
    const { goal, manifest, watch, copy } = subject;
    const key = keyOf(manifest);
    if (copy?.isTerminating) return { key, copy };
    const hash = hashFor(manifest, sharedReplicas(subject));
    const memo = this.#applied.get(identityOf(manifest));
    // The answer to a write can have defaults that the same version lacks when it is read, as a Service's does.
    if (memo && memo.resourceVersion === copy?.resourceVersion) memo.fingerprint = copy.fingerprint;
    const isUnchanged = copy !== undefined && memo?.fingerprint === copy.fingerprint;
    // Without a write, only the hash says what a copy was made from.
    const isApplied = goal.isPaused || (isUnchanged && compareVersions(copy.version, goal.version) === 0);
    const step = stepFor(manifest, watch, (target) => this.#apply(target, subject, hash, isUnchanged));
    if (!isApplied || copy?.hash !== hash) return { key, copy, step };
    const { yielded } = memo ?? {};
    // An autoscaler of ours beside a split has left the spec, and goes when the rollout ends.
    const isSplit = sharedReplicas(subject) !== undefined && !hasOwnAutoscaler;
    return {
      key,
      copy,
      readiness: readinessAs(subject, copy, memo),
      fault:
        yielded && isSplit
          ? `${key} cannot be divided, as the autoscaler ${yielded.to} scales it there`
          : undefined,
      step: yielded && yielded.until <= this.#clock.now() ? step : undefined,
    };
  }

  #observeRun(
    { goal, manifest, watch, copy }: Subject,
    isPrepared: boolean,
    into: Comparison,
  ): ObservedObject {
    const key = keyOf(manifest);
    const hash = hashFor(manifest);
    const { reports, start, write, readiness, isLost } = this.runs.view({
      object: key,
      hash,
      copy,
      recorded: goal.runs.find((run) => run.hash === hash)?.clusters[goal.share?.name ?? ''],
      mayStart: isPrepared && !goal.isPaused,
      render: () =>
        renderCopy(manifest, { metadata: goal.placement.metadata, version: goal.version, kinds: goal.kinds }),
    });
    into.runs.push(...reports);
    if (start) into.starts.push(start);
    if (readiness && manifest.metadata.annotations?.[readyAnnotation] === 'applied')
      return { key, copy, readiness: { ...readiness, state: 'ready' } };
    const fault = isLost ? `${key}: ${readiness?.message}` : undefined;
    return { key, copy, readiness, fault, step: write && stepFor(manifest, watch, write) };
  }

  async #apply(
    target: Target,
    subject: Subject,
    hash: string,
    isUnchanged: boolean,
  ): Promise<Attempt | void> {
    const { goal, manifest, copy } = subject;
    const { placement, version, wasApplied } = goal;
    const id = identityOf(manifest);
    const object = renderCopy(manifest, {
      metadata: placement.metadata,
      version,
      replicas: sharedReplicas(subject),
      kinds: goal.kinds,
    });
    const { site, namespace } = target;
    const { manifests } = placement.spec;
    const scales = (each: Manifest): boolean => isScaledBy(each, manifest);
    const isScalable = isWorkload(manifest) || manifest.spec?.replicas !== undefined;
    const list = this.#applied.get(id)?.yielded ? listAutoscalers : recentAutoscalers;
    let others = isScalable && !manifests.some(scales) ? await list(site, namespace) : [];
    // The write is conditional on `found`, so it cannot undo a later scaling.
    const render = (found: AppliedObject | undefined): Promise<Manifest> =>
      keepLiveReplicas(object, found?.replicas, manifests, async () => {
        const isOurCount = isUnchanged && found?.replicas === copy?.replicas;
        return isOurCount ? others : (others = await listAutoscalers(site, namespace));
      });
    const readFirst = copy?.hash === hash && !isUnchanged;
    const { before, after, overruled } = await applyCopy(target, manifest.metadata.name, render, {
      readFirst,
      knownUid: this.#applied.get(id)?.uid,
    });
    const wasDeleted = !before && (wasApplied || this.#applied.has(id));
    const other = others.find(scales);
    const until = this.#clock.now() + autoscalerCheckMs;
    const yielded = other && { to: other.metadata.name, minimum: minimumOf(other), until };
    const failedAt = before?.hash === hash ? this.#applied.get(id)?.failedAt : before?.readiness.failedAt;
    this.#applied.set(id, {
      uid: after.uid,
      resourceVersion: after.resourceVersion,
      fingerprint: after.fingerprint,
      failedAt,
      yielded,
    });
    const isAltered =
      readFirst &&
      before?.hash === hash &&
      before.resourceVersion !== after.resourceVersion &&
      before.fingerprint !== after.fingerprint;
    const wasChanged = isAltered || (before !== undefined && !before.owner);
    if (!wasDeleted && !wasChanged) return;
    this.#onRepair({ key: keyOf(manifest), managers: overruled, wasDeleted });
    return { type: 'repaired' };
  }

  async #delete(target: Target, copy: AppliedObject): Promise<Attempt | void> {
    const why = await deleteCopy(target, copy);
    if (why) return { type: 'kept', why };
    // It may have been the autoscaler.
    for (const memo of this.#applied.values())
      if (memo.yielded) Object.assign(memo, { resourceVersion: '', fingerprint: '' });
  }
}

interface Subject {
  goal: DesiredState;
  manifest: Manifest;
  watch: CopyCache;
  copy: AppliedObject | undefined;
}

function stepFor(object: Manifest, watch: CopyCache, run: Step['run']): Step {
  return { id: identityOf(object), key: keyOf(object), watch, run };
}

/** What the object alone does not show. */
function readinessAs(
  { goal, manifest }: Subject,
  { readiness, replicas }: AppliedObject,
  memo?: Memo,
): Readiness {
  const state = 'inProgress';
  if (memo?.failedAt !== undefined && memo.failedAt === readiness.failedAt)
    return { state, reason: 'Changed', message: 'its change is being rolled out' };
  if (readiness.state !== 'ready' || !replicas) return readiness;
  const own = goal.placement.spec.manifests.find((each) => isScaledBy(each, manifest));
  const minimum = memo?.yielded?.minimum ?? minimumOf(own);
  const message = `it has ${replicas} of the ${minimum} replicas that are its autoscaler's minimum`;
  return replicas < minimum ? { state, reason: 'BelowMinimum', message } : readiness;
}

function sharedReplicas({ goal: { placement, share }, manifest }: Subject): number | undefined {
  if (placement.spec.replicas?.mode !== 'Divided' || !isWorkload(manifest)) return undefined;
  return share?.holding?.[keyOf(manifest)] ?? share?.workloads[keyOf(manifest)];
}

const hashes = new WeakMap<Manifest, Map<number | undefined, string>>();

/** Every pass needs it for each object in each cluster, so it is worked out once. */
function hashFor(manifest: Manifest, replicas?: number): string {
  const known = hashes.get(manifest) ?? new Map<number | undefined, string>();
  const hash = known.get(replicas) ?? manifestHash(manifest, replicas);
  hashes.set(manifest, known.set(replicas, hash));
  return hash;
}

export function runHashesOf({ spec }: Placement): Set<string> {
  return new Set(spec.manifests.filter(runsOnce).map((manifest) => hashFor(manifest)));
}
