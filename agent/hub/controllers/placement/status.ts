/**
 * The second half of a reconcile: compares the plan with what each member holds, and computes the status to store and
 * the writes that may follow it. A member that cannot be seen keeps its last known counts, marked as stale.
 */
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
import { findCondition } from '../../../../shared/kube/objects.ts';
import { isDown } from '../../../../shared/placement/schedule.ts';
import { groupKindOf, hasKind, isStatefulSet } from '../../../../shared/placement/workloads.ts';
import type { ClusterHealth } from '../../health/index.ts';
import { runHashesOf } from './compare.ts';
import { conditionsOf, type Problem } from './conditions.ts';
import type { MemberSync, ObservedState, Obstacle } from './member-sync.ts';
import type { Plan } from './plan.ts';
import { mergeRuns } from './runs.ts';

/** These keep the status small in a fleet whose clusters come and go for years. */
const maxLeftBehind = 100;
const maxKept = 20;
const maxMessageLength = 500;

interface FleetView {
  /** Takes a cluster's UID. There is no result once the cluster's key is revoked. */
  syncOf(uid: string): MemberSync | undefined;
  departed(uid: string): MemberCluster | undefined;
  failoverPause: string | undefined;
}

export interface StatusResult {
  status: PlacementStatus;
  /** The writes to start once the status is stored. */
  work: { sync: MemberSync; observed: ObservedState }[];
  abandoned: (LeftBehind & { uid: string })[];
  /** Some member is about to answer, and nothing else has disproved a stored Ready. */
  isSettling: boolean;
}

/** The input of one `computeStatus`, and what it has found in the members so far. */
interface Computation extends Pick<StatusResult, 'work' | 'abandoned'> {
  placement: Placement;
  plan: Plan;
  fleet: FleetView;
  /** The stored entries, by the cluster's UID. */
  lastBound: Map<string, BoundCluster>;
  lastOld: Map<string, OldCopy>;
  /** An earlier round of this computation found every bound cluster ready. */
  areAllReady: boolean;
  problems: Problem[];
  /** By the cluster's name. */
  states: Map<string, ObservedState>;
}

export function computeStatus(
  placement: Placement,
  plan: Plan,
  fleet: FleetView,
  areAllReady = false,
): StatusResult {
  const { metadata, spec, status: before = {} } = placement;
  const { mode, revision, stamp, unplaced } = plan;
  const lastBound = new Map(before.clusters?.map((cluster) => [cluster.uid, cluster]));
  const lastOld = new Map(before.oldCopies?.map((old) => [old.uid, old]));
  const found = { work: [], abandoned: [], problems: [], states: new Map() };
  const computation: Computation = { placement, plan, fleet, lastBound, lastOld, areAllReady, ...found };
  const { work, abandoned, problems, states } = computation;

  const clusters = plan.binding.map((share) => boundClusterStatus(share, computation));
  // Releasing held replicas changes the binding, so it takes a new revision and another round.
  const released = mode === 'placing' && revision === before.revision && releaseHolds(plan.binding, states);
  if (released)
    return computeStatus(placement, { ...plan, binding: released, revision: revision + 1 }, fleet);
  const isReplaced =
    mode === 'deleting' ||
    (plan.reason === 'Scheduled' && problems.every(({ reason }) => reason === 'OldCopiesRemain'));
  if (isReplaced && [...states.values()].some(({ awaitsOthers }) => awaitsOthers))
    return computeStatus(placement, plan, fleet, true);
  const oldCopies = plan.oldCopies.flatMap((old) => oldCopyStatus(old, isReplaced, computation) ?? []);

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
  const newerKinds = [...states.values()].flatMap((observed) => observed.newerKinds ?? []);
  const unknownKinds = new Map(newerKinds.map((kind) => [groupKindOf(kind), kind]));
  for (const kind of plan.kinds) unknownKinds.delete(groupKindOf(kind));
  const kinds = [...plan.kinds, ...unknownKinds.values()];
  const reports = new Map([...states].map(([name, { runs }]) => [name, runs]));
  const status: PlacementStatus = {
    revision,
    stamp,
    ...plan.basis,
    clusters,
    unplaced,
    oldCopies,
    leftBehind,
    runs: mergeRuns(plan.runs, reports, runHashesOf(placement)),
    kinds: isPruned ? kinds.filter((kind) => hasKind(spec.manifests, kind)) : kinds,
    observedGeneration: metadata.generation,
    conditions: conditionsOf(plan, problems, before.conditions),
  };

  const wasReady = findCondition(placement, 'Ready')?.status === 'True';
  const isUnready = ({ objects }: ObservedState): boolean =>
    objects.some(({ copy, readiness = copy?.readiness }) => readiness && readiness.state !== 'ready');
  const isReadyNoMore =
    wasReady && (problems.some(({ isSettling }) => !isSettling) || [...states.values()].some(isUnready));
  const isSettling = !isReadyNoMore && problems.some((problem) => problem.isSettling);
  return { status, work, abandoned, isSettling };
}

/** `share` is absent for a cluster that is out of the binding. */
function observe(sync: MemberSync, uid: string, computation: Computation, share?: Share): ObservedState {
  const { placement, plan, lastBound, lastOld } = computation;
  const { status: before = {} } = placement;
  const { revision, stamp, runs, kinds, mode } = plan;
  const last = lastBound.get(uid) ?? lastOld.get(uid);
  const desired = {
    placement,
    version: { stamp: stamp.at, generation: stamp.generation, revision },
    share,
    runs,
    kinds,
    mayRemoveWorkloads: !share || computation.areAllReady || placement.spec.replicas?.mode !== 'Divided',
    wasApplied: lastBound.get(uid)?.applied === true && revision === before.revision,
    isPaused: mode === 'paused',
  };
  return sync.observe(desired, stamp.at === before.stamp?.at ? last?.newerRevision : undefined);
}

function boundClusterStatus(share: Share, computation: Computation): BoundCluster {
  const { placement, plan, fleet } = computation;
  const { status: before = {} } = placement;
  const { name, uid } = share;
  const last = computation.lastBound.get(uid);
  const isSameRevision = plan.revision === before.revision;
  const stale = (message: string, newerRevision: number | undefined): BoundCluster => {
    const applied = last?.applied === true && isSameRevision;
    computation.problems.push({ name, reason: applied ? 'Stale' : 'NotApplied', message });
    const replicas = last && isSameRevision ? last.replicas : share.replicas;
    const readyReplicas = last?.readyReplicas ?? 0;
    const hadCopies = computation.lastOld.has(uid) || before.leftBehind?.some((each) => each.name === name);
    const untouched = last ? last.untouched : !hadCopies || undefined;
    return { ...share, replicas, readyReplicas, applied, stale: true, untouched, message, newerRevision };
  };
  const sync = plan.mode === 'frozen' ? undefined : fleet.syncOf(uid);
  if (!sync) return stale('it is left as it is', last?.newerRevision);

  const observed = observe(sync, uid, computation, share);
  const { obstacle, objects, applied, newerRevision } = observed;
  computation.states.set(name, observed);
  computation.work.push({ sync, observed });
  if (obstacle?.reason === 'Stale') {
    const note = isDown(sync.health.status.state) ? failoverNote(placement, fleet) : '';
    return stale(shorten(`${obstacle.message}${note}`), newerRevision);
  }
  let message = describeKept(observed);
  if (obstacle) {
    message = shorten(obstacle.message);
    computation.problems.push({ ...obstacle, name, message });
    if (!applied && obstacle.reason !== 'NotApplied')
      computation.problems.push({ name, reason: 'NotApplied', message });
  } else if (share.holding) message = 'it keeps its old replicas until their replacements are ready';

  let [replicas, readyReplicas] = [0, 0];
  for (const [key, count] of Object.entries(share.workloads)) {
    const { copy, readiness } = objects.find((object) => object.key === key) ?? {};
    replicas += readiness && !share.holding?.[key] ? (copy?.replicas ?? count) : count;
    readyReplicas += copy?.readyReplicas ?? 0;
  }
  const kept = observed.kept.length > 0 ? observed.kept.slice(0, maxKept).map(({ key }) => key) : undefined;
  const needsAction = obstacle?.needsAction || undefined;
  return { ...share, replicas, readyReplicas, applied, needsAction, newerRevision, kept, message };
}

/** Returns nothing once the hub is done with the cluster. */
function oldCopyStatus(
  stored: OldCopy,
  areReplacementsReady: boolean,
  computation: Computation,
): OldCopy | undefined {
  const { placement, plan, fleet } = computation;
  const { name, uid, reason, running } = stored;
  const sync = fleet.syncOf(uid);
  const { namespace = '' } = placement.metadata;
  const why = whyLeftBehind(plan, namespace, sync?.health, fleet.departed(uid));
  if (why) computation.abandoned.push({ name, uid, ...why });
  if (why || !sync) return undefined;
  if (plan.mode === 'frozen') return { ...stored, message: 'it is left as it is' };

  const observed = observe(sync, uid, computation);
  const { obstacle, hasSurplus, newerRevision } = observed;
  // Its name may be another cluster's by now.
  if (reason !== 'Unjoined') computation.states.set(name, observed);
  // A finalizer in the member must hold up neither the deletion of the Placement nor an unjoin.
  const isAwaited = plan.mode !== 'deleting' && reason !== 'Unjoined';
  if (!hasSurplus && !(obstacle && isAwaited)) {
    const message = describeKept(observed);
    if (message && plan.mode !== 'deleting')
      computation.abandoned.push({ name, uid, reason: 'ClaimsKept', message });
    return undefined;
  }
  const old = { name, uid, reason, running, newerRevision };
  const remains = (message: string, rest?: Pick<Obstacle, 'isSettling' | 'needsAction'>): OldCopy => {
    computation.problems.push({ name, reason: 'OldCopiesRemain', message, isSettling: rest?.isSettling });
    return { ...old, message, needsAction: rest?.needsAction || undefined };
  };
  // A move is not done while a cluster that it was meant for has no copy.
  const isReplaced = areReplacementsReady && !(reason === 'Rescheduled' && plan.unplaced.some(isMissing));
  if (!isReplaced && newerRevision === undefined)
    return remains('it keeps its copies until their replacements are ready');
  computation.work.push({ sync, observed });
  if (!obstacle && observed.kept.length > 0) return { ...old, kept: true, message: describeKept(observed) };
  if (!obstacle) return remains('removing its copies', { isSettling: true });
  if (obstacle.reason === 'Stale' && reason === 'FailedOver')
    return { ...old, kept: true, message: 'it has failed over, and its copies are removed once it is back' };
  return remains(shorten(obstacle.message), obstacle);
}

function describeKept({ kept }: ObservedState): string | undefined {
  const texts = kept.map(({ key, why }) => (why ? `${key}: ${why}` : `${key} is kept`));
  return texts.length > 0 ? shorten(texts.join('; ')) : undefined;
}

/** Cuts the middle out, since the end holds the remedy. */
function shorten(message: string): string {
  if (message.length <= maxMessageLength) return message;
  const [characters, half] = [Array.from(message), maxMessageLength / 2];
  return `${characters.slice(0, half).join('')}…${characters.slice(-half).join('')}`;
}

/** The binding without the holds whose replacements are ready, if there are any. */
function releaseHolds(binding: Share[], states: Map<string, ObservedState>): Share[] | undefined {
  const isLacking = ({ name, workloads, holding }: Share, key: string): boolean => {
    if (workloads[key] === 0) return false;
    const { copy, readiness } = states.get(name)?.objects.find((object) => object.key === key) ?? {};
    if (!copy || !readiness) return true;
    // A cluster that holds replicas itself need only have its own share ready.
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

function failoverNote({ spec }: Placement, { failoverPause }: FleetView): string {
  if (spec.failoverAfter === undefined) return '';
  if (spec.manifests.some(isStatefulSet)) return '; a Placement with a StatefulSet never fails over';
  if (failoverPause) return `; failover is paused, as ${failoverPause}`;
  return `; it fails over once its hub replica has found it down for ${spec.failoverAfter}, if another cluster fits`;
}

/** Why the hub gives up on removing a cluster's copies, if it does. `last` is a departed cluster's last object. */
export function whyLeftBehind(
  plan: Plan,
  namespace: string,
  cluster: ClusterHealth | undefined,
  last: MemberCluster | undefined,
): Omit<LeftBehind, 'name'> | undefined {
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
