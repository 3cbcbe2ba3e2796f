/**
 * Compares a Placement's manifests with the copies in one member, and plans the writes that would make them agree.
 * Comparing makes no request. A copy has drifted if its fingerprint differs from the one that it had right after the
 * hub's last apply, so a replica that takes a Placement over applies each object once.
 */
import type { Manifest, Placement, Run, Share } from '../../../../shared/api/placement.ts';
import type { Clock } from '../../../../shared/base/runtime.ts';
import type { Readiness } from '../../../../shared/kube/live-object.ts';
import { readyAnnotation } from '../../../../shared/kube/readiness.ts';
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
import type { AppliedObject, KindCache } from './caches.ts';
import { type RunReport, RunTracker } from './runs.ts';
import { autoscalerCheckMs } from './timing.ts';
import { applyCopy, type ApplyResult, deleteCopy, type LastWrite, type WriteTarget } from './writes.ts';

/** The kinds without which a pod that refers to them cannot start. */
const neededByPods = new Set(['ConfigMap.', 'ServiceAccount.', 'ResourceClaimTemplate.resource.k8s.io']);

export interface DesiredState {
  placement: Placement;
  version: Version;
  /** Absent if the member should hold nothing. */
  share?: Share;
  runs: Run[];
  kinds: Kind[];
  /** False while the replicas of a divided workload that has left the spec may still be starting in another cluster. */
  mayRemoveWorkloads: boolean;
  /** Whether the stored status says that the member holds this version. */
  wasApplied: boolean;
  /** A paused Placement is only observed. */
  isPaused: boolean;
}

export interface Step {
  /** From `identityOf`. */
  id: string;
  /** From `keyOf`. */
  key: string;
  cache: KindCache;
  run(target: WriteTarget): Promise<LastWrite | void>;
}

export interface ObservedObject {
  key: string;
  copy?: AppliedObject;
  /** Present once the manifest is applied. */
  readiness?: Readiness;
  /** A problem that a person has to fix. */
  fault?: string;
  step?: Step;
}

/** A copy that the spec has no manifest for, with the step that deletes it. */
interface Surplus extends Step {
  copy: AppliedObject;
  isKept: boolean;
}

export interface Comparison {
  objects: ObservedObject[];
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
interface LastApplied extends Pick<AppliedObject, 'uid' | 'resourceVersion' | 'fingerprint'> {
  /** The time of a failure that the object had before its manifest changed. */
  failedAt?: string;
  /** An autoscaler outside the spec that scales the object, and when to check that it still exists. */
  autoscaler?: { name: string; minimum: number; until: number };
}

/** Remembers the hub's own writes to one member for as long as this replica owns the Placement. */
export class Comparer {
  readonly runs = new RunTracker();
  readonly #applied = new Map<string, LastApplied>();
  readonly #clock: Clock;
  readonly #onRepair: (repair: Repair) => void;

  constructor(clock: Clock, onRepair: (repair: Repair) => void) {
    this.#clock = clock;
    this.#onRepair = onRepair;
  }

  /** Whether an autoscaler outside the spec scales a copy. No watch reports the deletion of such an autoscaler. */
  get hasForeignAutoscaler(): boolean {
    return [...this.#applied.values()].some(({ autoscaler }) => autoscaler);
  }

  /** The keys of `caches` are from `groupKindOf`. */
  compare(desired: DesiredState, caches: Map<string, KindCache>): Comparison {
    const { metadata, spec } = desired.placement;
    const { uid = '', namespace = '' } = metadata;
    const manifests = desired.share ? spec.manifests : [];
    const wanted = new Set(manifests.map(identityOf));
    for (const id of this.#applied.keys()) if (!wanted.has(id)) this.#applied.delete(id);
    const deleted = [...caches.values()].flatMap((cache) => cache.takeDeletedRuns(uid));
    this.runs.update(runHashesOf(desired.placement), deleted);

    const comparison: Comparison = { objects: [], surplus: [], runs: [], starts: [] };
    const hasOwnAutoscaler = [...caches.values()].some(
      (cache) => isAutoscaler(cache.kind) && cache.ownedBy(uid, namespace).length > 0,
    );
    // Objects that make pods come last, since their pods may need the others.
    let isPrepared = true;
    for (const manifest of manifests.toSorted((a, b) => Number(makesPods(a)) - Number(makesPods(b)))) {
      const key = keyOf(manifest);
      const cache = caches.get(groupKindOf(manifest));
      const found = cache?.get({ namespace, name: manifest.metadata.name });
      const copy = found?.owner === uid ? found : undefined;
      let observed: ObservedObject = { key };
      if (cache?.state.type === 'unserved') observed.fault = cache.state.error.message;
      else if (cache && runsOnce(manifest))
        observed = this.#observeRun({ desired, manifest, cache, copy }, isPrepared, comparison);
      else if (cache) observed = this.#observe({ desired, manifest, cache, copy }, hasOwnAutoscaler);
      comparison.objects.push(observed);
      if (!makesPods(manifest) && !observed.readiness) isPrepared = false;
    }

    // Pods that keep an old template on purpose may still need objects that have left the spec.
    const hasOldPods = comparison.objects.some(({ copy }) => copy?.runsOldPods);
    for (const cache of caches.values()) {
      for (const copy of cache.state.type === 'live' ? cache.ownedBy(uid, namespace) : []) {
        const object = { ...cache.kind, metadata: { name: copy.name } };
        if (wanted.has(identityOf(object))) continue;
        // A run may end after its cluster or its manifest has left the spec, and either may return.
        if (copy.hash && copy.outcome)
          comparison.runs.push({ object: keyOf(object), hash: copy.hash, outcome: copy.outcome });
        const isKept = isClaim(object) || (hasOldPods && neededByPods.has(groupKindOf(object)));
        const step = stepFor(object, cache, (target) => this.#delete(target, copy));
        comparison.surplus.push({ ...step, copy, isKept });
      }
    }
    return comparison;
  }

  #observe(subject: Subject, hasOwnAutoscaler: boolean): ObservedObject {
    const { desired, manifest, cache, copy } = subject;
    const key = keyOf(manifest);
    if (copy?.isTerminating) return { key, copy };
    const hash = hashFor(manifest, sharedReplicas(subject));
    const last = this.#applied.get(identityOf(manifest));
    // The answer to a write can have defaults that the same version lacks when it is read, as a Service's does.
    if (last && last.resourceVersion === copy?.resourceVersion) last.fingerprint = copy.fingerprint;
    const isUnchanged = copy !== undefined && last?.fingerprint === copy.fingerprint;
    // Without a write, only the hash says what a copy was made from.
    const isApplied =
      desired.isPaused || (isUnchanged && compareVersions(copy.version, desired.version) === 0);
    const step = stepFor(manifest, cache, (target) => this.#apply(target, subject, isUnchanged));
    if (!isApplied || copy?.hash !== hash) return { key, copy, step };
    const observed = { key, copy, readiness: effectiveReadiness(subject, copy, last) };
    if (!last?.autoscaler) return observed;
    const { name, until } = last.autoscaler;
    // If the autoscaler of a divided workload is ours, it has left the spec and is removed when the rollout ends.
    const isSplit = sharedReplicas(subject) !== undefined && !hasOwnAutoscaler;
    const fault = isSplit ? `${key} cannot be divided, as the autoscaler ${name} scales it there` : undefined;
    return { ...observed, fault, step: until <= this.#clock.now() ? step : undefined };
  }

  #observeRun(subject: Subject, isPrepared: boolean, into: Comparison): ObservedObject {
    const { desired, manifest, cache, copy } = subject;
    const key = keyOf(manifest);
    const hash = hashFor(manifest);
    const { reports, start, write, readiness, fault } = this.runs.view({
      object: key,
      hash,
      copy,
      recorded: desired.runs.find((run) => run.hash === hash)?.clusters[desired.share?.name ?? ''],
      mayStart: isPrepared && !desired.isPaused,
      render: () => copyOf(subject),
    });
    into.runs.push(...reports);
    if (start) into.starts.push(start);
    if (readiness && manifest.metadata.annotations?.[readyAnnotation] === 'applied')
      return { key, copy, readiness: { ...readiness, state: 'ready' } };
    return { key, copy, readiness, fault, step: write && stepFor(manifest, cache, write) };
  }

  async #apply(target: WriteTarget, subject: Subject, isUnchanged: boolean): Promise<LastWrite | void> {
    const { desired, manifest, copy } = subject;
    const { client, namespace } = target;
    const { manifests } = desired.placement.spec;
    const id = identityOf(manifest);
    const object = copyOf(subject);
    const hash = hashFor(manifest, sharedReplicas(subject));
    const scales = (each: Manifest): boolean => isScaledBy(each, manifest);
    const isScalable = isWorkload(manifest) || manifest.spec?.replicas !== undefined;
    const list = (): Promise<Manifest[]> =>
      this.#applied.get(id)?.autoscaler
        ? client.listAutoscalers(namespace)
        : client.recentAutoscalers(namespace);
    let others = isScalable && !manifests.some(scales) ? await list() : [];
    // The write is conditional on `found`, so it cannot undo a later scaling.
    const render = (found: AppliedObject | undefined): Promise<Manifest> =>
      keepLiveReplicas(object, found?.replicas, manifests, async () => {
        const isOurCount = isUnchanged && found?.replicas === copy?.replicas;
        return isOurCount ? others : (others = await client.listAutoscalers(namespace));
      });
    const readFirst = copy?.hash === hash && !isUnchanged;
    const mustExist = desired.wasApplied || this.#applied.has(id);
    /** Returns whether the write was a repair. */
    const reportRepair = ({ before, after, overruled }: ApplyResult): boolean => {
      const wasDeleted = !before && mustExist;
      const isAltered =
        readFirst &&
        before?.hash === hash &&
        before.resourceVersion !== after.resourceVersion &&
        before.fingerprint !== after.fingerprint;
      const isRepair = wasDeleted || isAltered || (before !== undefined && !before.owner);
      if (isRepair) this.#onRepair({ key: keyOf(manifest), managers: overruled, wasDeleted });
      return isRepair;
    };
    const result = await applyCopy(target, manifest.metadata.name, render, {
      readFirst,
      knownUid: this.#applied.get(id)?.uid,
      onPartial: reportRepair,
    });
    const { before, after } = result;
    const other = others.find(scales);
    const until = this.#clock.now() + autoscalerCheckMs;
    const autoscaler = other && { name: other.metadata.name, minimum: minimumOf(other), until };
    const failedAt = before?.hash === hash ? this.#applied.get(id)?.failedAt : before?.readiness.failedAt;
    const { uid, resourceVersion, fingerprint } = after;
    this.#applied.set(id, { uid, resourceVersion, fingerprint, failedAt, autoscaler });
    if (reportRepair(result)) return { type: 'repaired' };
  }

  async #delete(target: WriteTarget, copy: AppliedObject): Promise<LastWrite | void> {
    const why = await deleteCopy(target, copy);
    if (why) return { type: 'kept', why };
    // The deleted object may have been an autoscaler, so the workloads that had one are applied again.
    for (const last of this.#applied.values())
      if (last.autoscaler) Object.assign(last, { resourceVersion: '', fingerprint: '' });
  }
}

interface Subject {
  desired: DesiredState;
  manifest: Manifest;
  cache: KindCache;
  copy: AppliedObject | undefined;
}

function stepFor(object: Manifest, cache: KindCache, run: Step['run']): Step {
  return { id: identityOf(object), key: keyOf(object), cache, run };
}

/** Corrects the copy's own readiness for what only the hub knows: an outdated failure, and an autoscaler's minimum. */
function effectiveReadiness(subject: Subject, copy: AppliedObject, last?: LastApplied): Readiness {
  const { readiness, replicas } = copy;
  const state = 'inProgress';
  if (last?.failedAt !== undefined && last.failedAt === readiness.failedAt)
    return { state, reason: 'Changed', message: 'its change is being rolled out' };
  if (readiness.state !== 'ready' || !replicas) return readiness;
  const own = subject.desired.placement.spec.manifests.find((each) => isScaledBy(each, subject.manifest));
  const minimum = last?.autoscaler?.minimum ?? minimumOf(own);
  const message = `it has ${replicas} of the ${minimum} replicas that are its autoscaler's minimum`;
  return replicas < minimum ? { state, reason: 'BelowMinimum', message } : readiness;
}

function copyOf(subject: Subject): Manifest {
  const { placement, version, kinds } = subject.desired;
  const replicas = sharedReplicas(subject);
  return renderCopy(subject.manifest, { metadata: placement.metadata, version, kinds, replicas });
}

function sharedReplicas({ desired: { placement, share }, manifest }: Subject): number | undefined {
  if (placement.spec.replicas?.mode !== 'Divided' || !isWorkload(manifest)) return undefined;
  return share?.holding?.[keyOf(manifest)] ?? share?.workloads[keyOf(manifest)];
}

const hashes = new WeakMap<Manifest, Map<number | undefined, string>>();

/** Memoizes `manifestHash`, which every reconcile needs for each object in each cluster. */
function hashFor(manifest: Manifest, replicas?: number): string {
  const known = hashes.get(manifest) ?? new Map<number | undefined, string>();
  const hash = known.get(replicas) ?? manifestHash(manifest, replicas);
  hashes.set(manifest, known.set(replicas, hash));
  return hash;
}

export function runHashesOf({ spec }: Placement): Set<string> {
  return new Set(spec.manifests.filter(runsOnce).map((manifest) => hashFor(manifest)));
}
