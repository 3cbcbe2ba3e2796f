import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import type {
  BoundCluster,
  LeftBehind,
  OldCopy,
  Placement,
  PlacementStatus,
  Share,
} from '../../../shared/api/placement.ts';
import { isDown } from '../../../shared/placement/schedule.ts';
import { groupKindOf, isStatefulSet } from '../../../shared/placement/workloads.ts';
import { conditionsOf } from './conditions.ts';
import type { Outpost, Sight, Step } from './outpost.ts';
import type { Plan } from './plan-binding.ts';
import { whyLeftBehind } from './why-left-behind.ts';

/** Keeps the status small in a fleet whose clusters come and go for years. */
const maxLeftBehind = 100;

export interface Surroundings {
  /** By the cluster's UID. Absent once its key is revoked. */
  outpost(uid: string): Outpost | undefined;
  departed(uid: string): MemberCluster | undefined;
  failoverPause: string | undefined;
}

export interface Survey {
  status: PlacementStatus;
  /** To be done once the status is stored. */
  work: { outpost: Outpost; steps: Step[] }[];
  abandoned: (LeftBehind & { uid: string })[];
  /** Some member's answer is about to come, and no other member's has disproved a stored Ready. */
  isSettling: boolean;
}

/** Holds the plan against what the members have. */
export function survey(placement: Placement, plan: Plan, around: Surroundings): Survey {
  const { metadata, spec, status: before = {} } = placement;
  const { mode, revision, admission, rebalanced, scheduledGeneration } = plan;
  const work: Survey['work'] = [];
  const sights = new Map<string, Sight>();
  const look = (outpost: Outpost, uid: string, share?: Share): Sight => {
    const sight = outpost.look(placement, revision, plan.kinds, share);
    sights.set(uid, sight);
    return sight;
  };

  const unready = new Set<string>();
  const clusters = plan.binding.map((share): BoundCluster => {
    const last = before.clusters?.find(({ uid }) => uid === share.uid);
    const known = {
      ...share,
      readyReplicas: last?.readyReplicas ?? 0,
      applied: last?.applied === true && revision === before.revision,
    };
    const outpost = mode === 'placing' ? around.outpost(share.uid) : undefined;
    if (!outpost) return { ...known, stale: true, message: 'it is left as it is' };
    const sight = look(outpost, share.uid, share);
    const { state, message, readyReplicas, ready, steps } = sight;
    work.push({ outpost, steps });
    if (state === 'stale') {
      const note = isDown(outpost.site.entry.cluster.status.state) ? failoverNote(placement, around) : '';
      return { ...known, stale: true, message: `${message}${note}` };
    }
    const lagging = sight.lagging ?? Object.keys(share.workloads).find((key) => !ready.has(key));
    if (lagging) unready.add(share.name);
    const note = share.holding && 'it keeps its old replicas until their replacements are ready';
    const waitsFor = message ?? (lagging ? `${lagging} is not ready` : note);
    return { ...share, readyReplicas, applied: state === 'done', message: waitsFor };
  });

  const isReplaced =
    mode === 'deleting' ||
    (plan.reason === 'Scheduled' &&
      unready.size === 0 &&
      clusters.every(({ applied, stale }) => applied && !stale));
  const abandoned: Survey['abandoned'] = [];
  const oldCopies = plan.oldCopies.flatMap((old): OldCopy[] => {
    const { name, uid } = old;
    const outpost = around.outpost(uid);
    const why = whyLeftBehind(
      plan,
      metadata.namespace ?? '',
      outpost?.site.entry.cluster,
      around.departed(uid),
    );
    if (why) abandoned.push({ name, uid, ...why });
    if (why || !outpost) return [];
    if (mode === 'frozen') return [{ ...old, message: 'it is left as it is' }];
    const { state, message, steps } = look(outpost, uid);
    if (state === 'done') return [];
    if (!isReplaced) {
      sights.delete(uid);
      return [{ ...old, message: 'it keeps its copies until their replacements are ready' }];
    }
    work.push({ outpost, steps });
    return [{ ...old, message }];
  });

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
    oldCopies.length + leftBehind.length === 0 &&
    clusters.every(({ applied }) => applied);
  const kinds = plan.kinds.filter(
    (kind) => !isPruned || spec.manifests.some((manifest) => groupKindOf(manifest) === groupKindOf(kind)),
  );
  const status: PlacementStatus = {
    revision,
    admission,
    rebalanced,
    scheduledGeneration,
    clusters,
    oldCopies,
    leftBehind,
    kinds,
    observedGeneration: metadata.generation,
    conditions: conditionsOf(plan, clusters, unready, before.conditions),
  };

  const released = mode === 'placing' && revision === before.revision && releaseHolds(plan.binding, sights);
  if (released) return survey(placement, { ...plan, binding: released, revision: revision + 1 }, around);
  const wasReady = before.conditions?.some((each) => each.type === 'Ready' && each.status === 'True');
  const isReadyNoMore =
    wasReady && [...sights.values()].some(({ state, lagging }) => state === 'stuck' || lagging);
  const isSettling = !isReadyNoMore && [...sights.values()].some(({ state }) => state === 'settling');
  return { status, work, abandoned, isSettling };
}

/** The binding without the holds whose replacements are ready, if there are any. */
function releaseHolds(binding: Share[], sights: Map<string, Sight>): Share[] | undefined {
  // One that holds replicas itself need only have its own share ready.
  const isLacking = ({ uid, workloads, holding }: Share, key: string): boolean =>
    holding?.[key] === undefined
      ? !sights.get(uid)?.ready.has(key)
      : (sights.get(uid)?.readyCounts.get(key) ?? 0) < (workloads[key] ?? 0);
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
