import { type HealthState, type MemberCluster, servesData } from '../api/member-cluster.ts';
import type { OldCopy, PlacementSpec, Share } from '../api/placement.ts';
import { matchesPattern } from '../fleet/select-clusters.ts';
import type { Labels } from '../kube/label-selector.ts';
import { matchesCluster } from './matches-cluster.ts';
import { webster } from './webster.ts';
import { isStatefulSet, workloadsOf } from './workloads.ts';

export interface Candidate {
  name: string;
  uid: string;
  labels?: Labels;
  editNamespaces: string[];
  state: HealthState;
  /** It has been down for the Placement's `failoverAfter`, with no pause. */
  isOverdue?: boolean;
}

export interface Situation {
  namespace: string;
  spec: PlacementSpec;
  /** Without the clusters that are leaving. */
  fleet: Candidate[];
  binding: Share[];
  /** The spec has changed or a rebalance was asked for, so what runs may move. */
  isFresh: boolean;
}

export interface Schedule {
  /** By name. */
  binding: Share[];
  dropped: OldCopy[];
  reason: 'Scheduled' | 'NoClusterFits' | 'ReplicasUnplaced' | 'BelowMinimum';
  message: string;
}

export function candidateOf({ metadata, spec, status }: MemberCluster): Candidate {
  const { name, uid = '', labels } = metadata;
  return { name, uid, labels, editNamespaces: spec?.editNamespaces ?? [], state: status?.state ?? 'Pending' };
}

export const isDown = (state: HealthState): boolean => state === 'Offline' || state === 'APIServerDown';

const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);

/**
 * The next binding. It depends on nothing but its input, and leaves its own result alone, so any replica that takes
 * over at any moment arrives at the same one. Unless it is fresh, no cluster loses a replica except by leaving the
 * fleet or by failover.
 */
export function schedule(situation: Situation): Schedule {
  const { spec, binding, fleet } = situation;
  const wanted = workloadsOf(spec.manifests);
  const isDivided = spec.replicas?.mode === 'Divided' && Object.keys(wanted).length > 0;
  const rules = rulesFor(situation, isDivided);
  const { kept, newcomers, failed } = chooseClusters(situation, rules, isDivided);
  const chosen = [...kept, ...newcomers].sort(byName);
  const splits = Object.entries(wanted).map(([key, total]) => {
    const counts = isDivided ? divide(key, total, chosen, situation, rules) : chosen.map(() => total);
    return { key, counts };
  });
  const wantsNone = sum(Object.values(wanted)) === 0;
  const shares = chosen.flatMap((cluster, index): Share[] => {
    const workloads = Object.fromEntries(splits.map(({ key, counts }) => [key, counts[index] ?? 0]));
    const replicas = sum(Object.values(workloads));
    const isIdle = replicas === 0 && !wantsNone && !situation.isFresh && newcomers.includes(cluster);
    return isIdle ? [] : [{ name: cluster.name, uid: cluster.uid, replicas, workloads }];
  });
  const dropped = binding
    .filter(({ uid }) => !shares.some((share) => share.uid === uid))
    .map(({ name, uid }): OldCopy => {
      const cluster = fleet.find((candidate) => candidate.uid === uid);
      if (!cluster) return { name, uid, reason: 'Unjoined' };
      return { name, uid, reason: failed.includes(cluster) ? 'FailedOver' : 'Rescheduled' };
    });

  const conclude = (reason: Schedule['reason'], fact: string): Schedule => {
    const message = [fact, ...explainAbsences(situation, rules, shares)].join('; ');
    return { binding: shares, dropped, reason, message };
  };
  const unplaced = isDivided ? sum(Object.values(wanted)) - sum(shares.map(({ replicas }) => replicas)) : 0;
  const running = shares.filter(({ replicas }) => wantsNone || replicas > 0).length;
  const { min = 1 } = spec.clusters ?? {};
  const placed = `placed on ${running} ${running === 1 ? 'cluster' : 'clusters'}`;
  if (shares.length === 0) return conclude('NoClusterFits', 'no cluster fits');
  if (unplaced > 0) return conclude('ReplicasUnplaced', `no cluster can take ${unplaced} of the replicas`);
  if (running < min) return conclude('BelowMinimum', `${placed}, and the minimum is ${min}`);
  return conclude('Scheduled', placed);
}

/** The clusters that the spec asks for whatever their health. With `max`, any that fit will do, so it asks for none. */
export function wantedClusters(situation: Situation): string[] {
  const { spec, fleet } = situation;
  if (spec.clusters?.max !== undefined) return [];
  const rules = rulesFor(situation, spec.replicas?.mode === 'Divided');
  return fleet.filter((cluster) => rules.fits(cluster)).map(({ name }) => name);
}

interface Rules {
  isSelected(cluster: Candidate): boolean;
  weightOf(cluster: Candidate): number;
  /** Whether the spec lets it have copies, whatever its health. */
  fits(cluster: Candidate): boolean;
}

function rulesFor({ spec, namespace }: Situation, isDivided: boolean): Rules {
  const { clusters = {}, replicas: { weights = [] } = {} } = spec;
  const isSelected = (cluster: Candidate): boolean =>
    matchesCluster(clusters, cluster) &&
    !clusters.exclude?.some((pattern) => matchesPattern(pattern, cluster.name));
  const weightOf = (cluster: Candidate): number =>
    isDivided && weights.length > 0
      ? (weights.find((rule) => matchesCluster(rule, cluster))?.weight ?? 0)
      : 1;
  const fits = (cluster: Candidate): boolean =>
    isSelected(cluster) && cluster.editNamespaces.includes(namespace) && weightOf(cluster) > 0;
  return { isSelected, weightOf, fits };
}

function chooseClusters(
  { spec, fleet, binding, isFresh }: Situation,
  rules: Rules,
  isDivided: boolean,
): Record<'kept' | 'newcomers' | 'failed', Candidate[]> {
  const { max = Infinity, names } = spec.clusters ?? {};
  const bound = new Set(binding.map(({ uid }) => uid));
  const isBound = ({ uid }: Candidate): boolean => bound.has(uid);
  const ranked = fleet.toSorted(
    (a, b) =>
      rules.weightOf(b) - rules.weightOf(a) ||
      Number(isBound(b)) - Number(isBound(a)) ||
      Number(servesData(b.state)) - Number(servesData(a.state)) ||
      byName(a, b),
  );
  // Unreachable is not stopped, and two pods with one identity can ruin their data.
  const failsOver = spec.failoverAfter !== undefined && !spec.manifests.some(isStatefulSet);
  const hasRefuge = fleet.some((cluster) => rules.fits(cluster) && servesData(cluster.state));
  const failed = ranked.filter(
    (cluster) => failsOver && hasRefuge && isBound(cluster) && cluster.isOverdue && isDown(cluster.state),
  );
  // A cluster that should have a whole copy is bound though it is away, so that its lack shows.
  const isAwaited = ({ state }: Candidate): boolean =>
    isFresh && !isDivided && state !== 'Pending' && !(failsOver && isDown(state));
  const able = ranked.filter((cluster) => {
    // The author's rights were checked for these names, and nothing checks who writes a binding.
    if (!matchesCluster({ names }, cluster)) return false;
    if (isBound(cluster)) return !failed.includes(cluster) && (!isFresh || rules.fits(cluster));
    return rules.fits(cluster) && (servesData(cluster.state) || isAwaited(cluster));
  });
  const kept = (isFresh ? able.slice(0, max) : able).filter(isBound);
  const newcomers = able.filter((cluster) => !isBound(cluster)).slice(0, Math.max(0, max - kept.length));
  return { kept, newcomers, failed };
}

/** One workload's replicas in each chosen cluster. */
function divide(
  key: string,
  total: number,
  chosen: Candidate[],
  { binding, isFresh }: Situation,
  rules: Rules,
): number[] {
  const parties = chosen.map((cluster) => {
    if (isFresh) return { weight: rules.weightOf(cluster), held: 0 };
    const canTakeMore = rules.fits(cluster) && servesData(cluster.state);
    const held = binding.find(({ uid }) => uid === cluster.uid)?.workloads[key] ?? 0;
    return { weight: canTakeMore ? rules.weightOf(cluster) : 0, held };
  });
  return webster(total, parties);
}

/** More would bury the fact that they explain. */
const maxAbsences = 5;

function explainAbsences({ spec, fleet, namespace }: Situation, rules: Rules, shares: Share[]): string[] {
  const selected = fleet.filter((cluster) => rules.isSelected(cluster)).sort(byName);
  const unknown = spec.clusters?.names?.filter((name) => !fleet.some((cluster) => cluster.name === name));
  const reasons = [
    ...(unknown ?? []).map((name) => `${name} is not in the fleet`),
    ...selected.flatMap((cluster) => {
      const { name, uid, state, editNamespaces } = cluster;
      if (shares.some((share) => share.uid === uid)) return [];
      if (!editNamespaces.includes(namespace)) return `${name} lacks ${namespace} in its --edit-namespaces`;
      if (rules.weightOf(cluster) === 0) return `${name} has no weight`;
      return servesData(state) ? [] : `${name} is ${state}`;
    }),
  ];
  if (selected.length === 0 && reasons.length === 0) return ['the selection matches no cluster'];
  const more = reasons.length - maxAbsences;
  return more > 0 ? [...reasons.slice(0, maxAbsences), `and ${more} more`] : reasons;
}
