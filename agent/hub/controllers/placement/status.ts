import { headlineOf, type MemberCluster, servesData } from '../../../../shared/api/member-cluster.ts';
import {
  type BoundCluster,
  isMissing,
  leaveAnnotation,
  leaveLimitMs,
  type LeftBehind,
  type OldCopy,
  type Placement,
  type PlacementStatus,
  type Share,
} from '../../../../shared/api/placement.ts';
import { isDown } from '../../../../shared/placement/schedule.ts';
import { groupKindOf, isStatefulSet } from '../../../../shared/placement/workloads.ts';
import type { ClusterHealth } from '../../health/cluster-health.ts';
import { runHashesOf } from './compare.ts';
import { conditionsOf, type Problem } from './conditions.ts';
import type { MemberSync, ObservedState, Obstacle } from './member-sync.ts';
import type { Plan } from './plan.ts';
import { mergeRuns } from './runs.ts';

/** These keep the status small in a fleet whose clusters come and go for years. */
const maxLeftBehind = 100;
const maxKept = 20;
const maxMessageLength = 500;

export interface Surroundings {
  /** By the cluster's UID. Absent once its key is revoked. */
  outpost(uid: string): MemberSync | undefined;
  departed(uid: string): MemberCluster | undefined;
  failoverPause: string | undefined;
}

export interface StatusResult {
  status: PlacementStatus;
  /** To be done once the status is stored. */
  work: { outpost: MemberSync; sight: ObservedState }[];
  abandoned: (LeftBehind & { uid: string })[];
  /** Some member's answer is about to come, and nothing else has disproved a stored Ready. */
  isSettling: boolean;
}

/** What the looks at the members add up to. */
interface Findings extends Pick<StatusResult, 'work' | 'abandoned'> {
  problems: (Problem & { isSettling?: boolean })[];
  /** By the cluster's name. */
  sights: Map<string, ObservedState>;
}

interface Scene {
  placement: Placement;
  plan: Plan;
  around: Surroundings;
  /** The stored entries, by the cluster's UID. */
  lastBound: Map<string, BoundCluster>;
  lastOld: Map<string, OldCopy>;
  /** An earlier look of this pass found every bound cluster ready. */
  areAllReady: boolean;
  found: Findings;
}

/** Holds the plan against what the members have. */
export function computeStatus(
  placement: Placement,
  plan: Plan,
  around: Surroundings,
  areAllReady = false,
): StatusResult {
  const { metadata, spec, status: before = {} } = placement;
  const { mode, revision, admission, rebalanced, scheduledGeneration, stamp, unplaced } = plan;
  const found: Findings = { work: [], abandoned: [], problems: [], sights: new Map() };
  const { work, abandoned, problems, sights } = found;
  const lastBound = new Map(before.clusters?.map((cluster) => [cluster.uid, cluster]));
  const lastOld = new Map(before.oldCopies?.map((old) => [old.uid, old]));
  const scene = { placement, plan, around, lastBound, lastOld, areAllReady, found };

  const clusters = plan.binding.map((share) => surveyBound(share, scene));
  const released = mode === 'placing' && revision === before.revision && releaseHolds(plan.binding, sights);
  if (released)
    return computeStatus(placement, { ...plan, binding: released, revision: revision + 1 }, around);
  const isReplaced =
    mode === 'deleting' ||
    (plan.reason === 'Scheduled' && problems.every(({ reason }) => reason === 'OldCopiesRemain'));
  if (isReplaced && [...sights.values()].some(({ awaitsOthers }) => awaitsOthers))
    return computeStatus(placement, plan, around, true);
  const oldCopies = plan.oldCopies.flatMap((old) => surveyOld(old, isReplaced, scene) ?? []);

  const leftBehind = [
    ...(before.leftBehind ?? []).filter(
      ({ name }) =>
        !abandoned.some((entry) => entry.name === name) &&
        !clusters.some((cluster) => cluster.name === name && cluster.applied),
    ),
    ...abandoned.map(({ name, reason, message }) => ({ name, reason, message })),
  ].slice(-maxLeftBehind);
  // A cluster that rejoins may bring back copies of any kind that it was left with.
  const isPruned =
    mode === 'placing' &&
    oldCopies.length + leftBehind.length + problems.length === 0 &&
    clusters.every(({ kept }) => !kept);
  const newerKinds = [...sights.values()].flatMap((sight) => sight.newerKinds ?? []);
  const unknownKinds = new Map(newerKinds.map((kind) => [groupKindOf(kind), kind]));
  for (const kind of plan.kinds) unknownKinds.delete(groupKindOf(kind));
  const kinds = [...plan.kinds, ...unknownKinds.values()].filter(
    (kind) => !isPruned || spec.manifests.some((manifest) => groupKindOf(manifest) === groupKindOf(kind)),
  );
  const reports = new Map([...sights].map(([name, { runs }]) => [name, runs]));
  const status: PlacementStatus = {
    revision,
    stamp,
    admission,
    rebalanced,
    scheduledGeneration,
    clusters,
    unplaced,
    oldCopies,
    leftBehind,
    runs: mergeRuns(plan.runs, reports, runHashesOf(placement)),
    kinds,
    observedGeneration: metadata.generation,
    conditions: conditionsOf(plan, problems, before.conditions),
  };

  const wasReady = before.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
  const isUnready = ({ objects }: ObservedState): boolean =>
    objects.some(({ copy, readiness = copy?.readiness }) => readiness && readiness.state !== 'ready');
  const isReadyNoMore =
    wasReady && (problems.some(({ isSettling }) => !isSettling) || [...sights.values()].some(isUnready));
  const isSettling = !isReadyNoMore && problems.some((problem) => problem.isSettling);
  return { status, work, abandoned, isSettling };
}

function look(outpost: MemberSync, uid: string, share: Share | undefined, scene: Scene): ObservedState {
  const { placement, plan, lastBound, lastOld } = scene;
  const { status: before = {} } = placement;
  const { revision, stamp, runs, kinds, mode } = plan;
  const last = lastBound.get(uid) ?? lastOld.get(uid);
  const goal = {
    placement,
    version: { stamp: stamp.at, generation: stamp.generation, revision },
    share,
    runs,
    kinds,
    mayRemoveWorkloads: !share || scene.areAllReady || placement.spec.replicas?.mode !== 'Divided',
    wasApplied: lastBound.get(uid)?.applied === true && revision === before.revision,
    isPaused: mode === 'paused',
  };
  return outpost.look(goal, stamp.at === before.stamp?.at ? last?.newerRevision : undefined);
}

function surveyBound(share: Share, scene: Scene): BoundCluster {
  const { placement, plan, around, found } = scene;
  const { status: before = {} } = placement;
  const { name, uid } = share;
  const last = scene.lastBound.get(uid);
  const isSameRevision = plan.revision === before.revision;
  const unseen = (message: string, rest: Partial<BoundCluster>): BoundCluster => {
    const applied = last?.applied === true && isSameRevision;
    found.problems.push({ name, reason: applied ? 'Stale' : 'NotApplied', message });
    const replicas = last && isSameRevision ? last.replicas : share.replicas;
    const hadCopies = scene.lastOld.has(uid) || before.leftBehind?.some((each) => each.name === name);
    const untouched = last ? last.untouched : !hadCopies || undefined;
    return {
      ...share,
      replicas,
      readyReplicas: last?.readyReplicas ?? 0,
      applied,
      stale: true,
      untouched,
      message,
      ...rest,
    };
  };
  const outpost = plan.mode === 'frozen' ? undefined : around.outpost(uid);
  if (!outpost) return unseen('it is left as it is', { newerRevision: last?.newerRevision });

  const sight = look(outpost, uid, share, scene);
  const { obstacle, objects, applied, newerRevision } = sight;
  found.sights.set(name, sight);
  found.work.push({ outpost, sight });
  if (obstacle?.reason === 'Stale') {
    const note = isDown(outpost.site.entry.health.status.state) ? failoverNote(placement, around) : '';
    return unseen(shorten(`${obstacle.message}${note}`), { newerRevision });
  }
  const message = obstacle && shorten(obstacle.message);
  if (obstacle) found.problems.push({ ...obstacle, name, message: message ?? '' });
  if (!applied && obstacle && obstacle.reason !== 'NotApplied')
    found.problems.push({ name, reason: 'NotApplied', message: message ?? '' });

  let [replicas, readyReplicas] = [0, 0];
  for (const [key, count] of Object.entries(share.workloads)) {
    const { copy, readiness } = objects.find((object) => object.key === key) ?? {};
    replicas += readiness && !share.holding?.[key] ? (copy?.replicas ?? count) : count;
    readyReplicas += copy?.readyReplicas ?? 0;
  }
  const kept = sight.kept.length > 0 ? sight.kept.slice(0, maxKept).map(({ key }) => key) : undefined;
  const note = share.holding
    ? 'it keeps its old replicas until their replacements are ready'
    : describeKept(sight);
  const needsAction = obstacle?.needsAction || undefined;
  return {
    ...share,
    replicas,
    readyReplicas,
    applied,
    needsAction,
    newerRevision,
    kept,
    message: message ?? note,
  };
}

/** Returns nothing once the hub is done with the cluster. */
function surveyOld(stored: OldCopy, areReplacementsReady: boolean, scene: Scene): OldCopy | undefined {
  const { placement, plan, around, found } = scene;
  const { name, uid, reason, running } = stored;
  const outpost = around.outpost(uid);
  const { namespace = '' } = placement.metadata;
  const why = whyLeftBehind(plan, namespace, outpost?.site.entry.health, around.departed(uid));
  if (why) found.abandoned.push({ name, uid, ...why });
  if (why || !outpost) return undefined;
  if (plan.mode === 'frozen') return { ...stored, message: 'it is left as it is' };

  const sight = look(outpost, uid, undefined, scene);
  const { obstacle, hasSurplus, newerRevision } = sight;
  // Its name may be another cluster's by now.
  if (reason !== 'Unjoined') found.sights.set(name, sight);
  // A finalizer in the member must hold up neither the deletion of the Placement nor an unjoin.
  const isAwaited = plan.mode !== 'deleting' && reason !== 'Unjoined';
  if (!hasSurplus && !(obstacle && isAwaited)) {
    const message = describeKept(sight);
    if (message && plan.mode !== 'deleting')
      found.abandoned.push({ name, uid, reason: 'ClaimsKept', message });
    return undefined;
  }
  const old = { name, uid, reason, running, newerRevision };
  const remains = (message: string, rest?: Pick<Obstacle, 'isSettling' | 'needsAction'>): OldCopy => {
    found.problems.push({ name, reason: 'OldCopiesRemain', message, isSettling: rest?.isSettling });
    return { ...old, message, needsAction: rest?.needsAction || undefined };
  };
  // A move is not done while a cluster that it was meant for has no copy.
  const isReplaced = areReplacementsReady && !(reason === 'Rescheduled' && plan.unplaced.some(isMissing));
  if (!isReplaced && newerRevision === undefined)
    return remains('it keeps its copies until their replacements are ready');
  found.work.push({ outpost, sight });
  if (!obstacle && sight.kept.length > 0) return { ...old, kept: true, message: describeKept(sight) };
  if (!obstacle) return remains('removing its copies', { isSettling: true });
  if (obstacle.reason === 'Stale' && reason === 'FailedOver')
    return { ...old, kept: true, message: 'it has failed over, and its copies are removed once it is back' };
  return remains(shorten(obstacle.message), obstacle);
}

function describeKept({ kept }: ObservedState): string | undefined {
  const texts = kept.map(({ key, why }) => (why ? `${key}: ${why}` : `${key} is kept`));
  return texts.length > 0 ? shorten(texts.join('; ')) : undefined;
}

/** The end is kept, since it holds the next step. */
function shorten(message: string): string {
  if (message.length <= maxMessageLength) return message;
  const characters = Array.from(message);
  return [...characters.slice(0, maxMessageLength / 2), '…', ...characters.slice(-maxMessageLength / 2)].join(
    '',
  );
}

/** The binding without the holds whose replacements are ready, if there are any. */
function releaseHolds(binding: Share[], sights: Map<string, ObservedState>): Share[] | undefined {
  const isLacking = ({ name, workloads, holding }: Share, key: string): boolean => {
    if (workloads[key] === 0) return false;
    const { copy, readiness } = sights.get(name)?.objects.find((object) => object.key === key) ?? {};
    if (!copy || !readiness) return true;
    // One that holds replicas itself need only have its own share ready.
    return holding?.[key] === undefined
      ? readiness.state !== 'ready'
      : copy.readyReplicas < (workloads[key] ?? 0);
  };
  const isAwaited = (holder: string, key: string): boolean =>
    binding.some((share) => share.uid !== holder && isLacking(share, key));
  if (binding.every(({ uid, holding = {} }) => Object.keys(holding).every((key) => isAwaited(uid, key))))
    return undefined;
  return binding.map(({ holding = {}, ...share }) => {
    const holds = Object.entries(holding).filter(([key]) => isAwaited(share.uid, key));
    return holds.length > 0 ? { ...share, holding: Object.fromEntries(holds) } : share;
  });
}

function failoverNote({ spec }: Placement, { failoverPause }: Surroundings): string {
  if (spec.failoverAfter === undefined) return '';
  if (spec.manifests.some(isStatefulSet)) return '; a Placement with a StatefulSet never fails over';
  if (failoverPause) return `; failover is paused, as ${failoverPause}`;
  return `; it fails over once its hub replica has found it down for ${spec.failoverAfter}, if another cluster fits`;
}

type Why = Omit<LeftBehind, 'name'>;

/** Why the copies of a cluster that has left, or is out of our reach for good, stay. `last` is its last object. */
export function whyLeftBehind(
  plan: Plan,
  namespace: string,
  cluster: ClusterHealth | undefined,
  last: MemberCluster | undefined,
): Why | undefined {
  const { annotations, deletionTimestamp } = (cluster?.object ?? last)?.metadata ?? {};
  if (!cluster) {
    if (annotations?.[leaveAnnotation] === 'keep-workloads')
      return { reason: 'KeepWorkloads', message: 'it was unjoined with --keep-workloads' };
    if (Date.now() - Date.parse(deletionTimestamp ?? '') >= leaveLimitMs)
      return { reason: 'TimedOut', message: 'its copies could not be replaced and removed in five minutes' };
    return { reason: 'Forced', message: 'its key was revoked before its copies were removed' };
  }
  if (!cluster.object.spec?.editNamespaces?.includes(namespace))
    return { reason: 'Unreachable', message: `it lacks ${namespace} in its --edit-namespaces` };
  if (!deletionTimestamp) return undefined;
  const state = headlineOf(cluster.status);
  if (!servesData(cluster.status.state) && state !== 'Unknown')
    return { reason: 'Unreachable', message: `it was ${state} when it left` };
  if (plan.mode !== 'deleting' && plan.reason !== 'Scheduled' && !plan.isUndecided)
    return { reason: 'NoReplacement', message: `nothing replaces its copies: ${plan.message}` };
  return undefined;
}
