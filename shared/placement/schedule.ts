import { type HealthState, type MemberCluster, servesData } from '../api/member-cluster.ts';
import {
  type ClusterMatch,
  isMissing,
  type OldCopy,
  type PlacementSpec,
  type PlacementStatus,
  type Share,
  type Unplaced,
} from '../api/placement.ts';
import { matchesPattern } from '../fleet/selection.ts';
import { labelMatcher, type Labels } from '../kube/selectors.ts';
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

interface ScheduleInput {
  namespace: string;
  spec: PlacementSpec;
  /** The members, without those that are leaving. */
  fleet: Candidate[];
  binding: Share[];
  /** The result of `failedOverIn`. These clusters stay failed over, even if this replica has yet to time their outage. */
  failedOver?: string[];
  /** The spec has changed or a rebalance was asked for, so running replicas may move. */
  isFresh: boolean;
}

export interface Schedule {
  /** Sorted by name. */
  binding: Share[];
  dropped: OldCopy[];
  /** Sorted by name. */
  unplaced: Unplaced[];
  reason: 'Scheduled' | 'NoClusterFits' | 'ReplicasUnplaced' | 'BelowMinimum';
  message: string;
}

export function candidateOf({ metadata, spec, status }: MemberCluster): Candidate {
  const { name, uid = '', labels } = metadata;
  return { name, uid, labels, editNamespaces: spec?.editNamespaces ?? [], state: status?.state ?? 'Pending' };
}

export function failedOverIn({ unplaced = [], oldCopies = [] }: PlacementStatus = {}): string[] {
  return [...unplaced, ...oldCopies].filter(({ reason }) => reason === 'FailedOver').map(({ name }) => name);
}

export const isDown = (state: HealthState): boolean => state === 'Offline' || state === 'APIServerDown';

const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);

/**
 * Computes the next binding. The function is pure and idempotent, so a hub replica that takes over at any moment
 * arrives at the same binding. Unless `isFresh` is set, a cluster loses replicas only by leaving the fleet or by failover.
 */
export function schedule(input: ScheduleInput): Schedule {
  const { spec, binding, fleet } = input;
  const wanted = workloadsOf(spec.manifests);
  const isDivided = spec.replicas?.mode === 'Divided' && Object.keys(wanted).length > 0;
  const rules = rulesFor(input, isDivided);
  const { kept, newcomers } = chooseClusters(rules);
  const chosen = [...kept, ...newcomers].sort(byName);
  const splits = Object.entries(wanted).map(([key, total]) => {
    const counts = isDivided ? divide(key, total, chosen, rules) : chosen.map(() => total);
    return { key, counts };
  });
  const wantsNone = sum(Object.values(wanted)) === 0;
  const shares = chosen.flatMap((cluster, index): Share[] => {
    const workloads = Object.fromEntries(splits.map(({ key, counts }) => [key, counts[index] ?? 0]));
    const replicas = sum(Object.values(workloads));
    const isIdle = replicas === 0 && !wantsNone && newcomers.includes(cluster);
    const isLeftOut = isIdle && !(input.isFresh && servesData(cluster.state));
    return isLeftOut ? [] : [{ name: cluster.name, uid: cluster.uid, replicas, workloads }];
  });
  const dropped = binding
    .filter(({ uid }) => !shares.some((share) => share.uid === uid))
    .map(({ name, uid }): OldCopy => {
      const cluster = fleet.find((candidate) => candidate.uid === uid);
      if (!cluster) return { name, uid, reason: 'Unjoined' };
      return { name, uid, reason: rules.hasFailedOver(cluster) ? 'FailedOver' : 'Rescheduled' };
    });

  const unassigned = isDivided ? sum(Object.values(wanted)) - sum(shares.map(({ replicas }) => replicas)) : 0;
  const unplaced = listUnplaced(rules, shares, isDivided && !wantsNone && unassigned === 0);
  const conclude = (reason: Schedule['reason'], fact: string): Schedule => {
    const message = [fact, ...explainAbsences(rules, unplaced, reason === 'Scheduled')].join('; ');
    return { binding: shares, dropped, unplaced, reason, message };
  };
  const running = shares.filter(({ replicas }) => wantsNone || replicas > 0).length;
  const { min = 1 } = spec.clusters ?? {};
  const placed = `placed on ${running} ${running === 1 ? 'cluster' : 'clusters'}`;
  if (shares.length === 0) return conclude('NoClusterFits', 'no cluster fits');
  if (unassigned > 0)
    return conclude('ReplicasUnplaced', `no cluster can take ${unassigned} of the replicas`);
  if (running < min) return conclude('BelowMinimum', `${placed}, and the minimum is ${min}`);
  return conclude('Scheduled', placed);
}

type Named = Pick<Candidate, 'name' | 'labels'>;

interface Rules extends ScheduleInput {
  isSelected(cluster: Named): boolean;
  weightOf(cluster: Named): number;
  /** Whether a name, a selector or a weight picks the cluster out. A Placement without those goes wherever it can. */
  isChosen(cluster: Named): boolean;
  /** Whether the spec lets it have copies, whatever its health. */
  fits(cluster: Candidate): boolean;
  hasFailedOver(cluster: Candidate): boolean;
}

function rulesFor(input: ScheduleInput, isDivided: boolean): Rules {
  const { spec, namespace, fleet, binding, failedOver = [] } = input;
  const { clusters = {} } = spec;
  const weights = (isDivided && spec.replicas?.weights) || [];
  const ruleFor = (cluster: Named): (ClusterMatch & { weight: number }) | undefined =>
    weights.find((rule) => matchesCluster(rule, cluster));
  const isSelected = (cluster: Named): boolean =>
    matchesCluster(clusters, cluster) && !isExcluded(spec, cluster.name);
  const weightOf = (cluster: Named): number => (weights.length > 0 ? (ruleFor(cluster)?.weight ?? 0) : 1);
  const isChosen = (cluster: Named): boolean =>
    isSelected(cluster) && (isLimited(clusters) || isLimited(ruleFor(cluster) ?? {}));
  const fits = (cluster: Candidate): boolean =>
    isSelected(cluster) && cluster.editNamespaces.includes(namespace) && weightOf(cluster) > 0;

  // An unreachable cluster may still run its pods, and two pods with one identity can corrupt their data.
  const failsOver = spec.failoverAfter !== undefined && !spec.manifests.some(isStatefulSet);
  const hasAlternative = failsOver && fleet.some((cluster) => fits(cluster) && servesData(cluster.state));
  const hasFailedOver = ({ name, uid, state, isOverdue = false }: Candidate): boolean =>
    (hasAlternative && isOverdue && isDown(state)) ||
    (failsOver &&
      !servesData(state) &&
      failedOver.includes(name) &&
      !binding.some((each) => each.uid === uid));
  return { ...input, isSelected, weightOf, isChosen, fits, hasFailedOver };
}

const isExcluded = ({ clusters }: PlacementSpec, name: string): boolean =>
  clusters?.exclude?.some((pattern) => matchesPattern(pattern, name)) === true;

function isLimited({ names = [], selector = {} }: ClusterMatch): boolean {
  const { matchLabels = {}, matchExpressions = [] } = selector;
  return names.length + Object.keys(matchLabels).length + matchExpressions.length > 0;
}

function chooseClusters(rules: Rules): Record<'kept' | 'newcomers', Candidate[]> {
  const { spec, fleet, binding, isFresh } = rules;
  const { max = Infinity, names } = spec.clusters ?? {};
  const bound = new Set(binding.map(({ uid }) => uid));
  const isBound = ({ uid }: Candidate): boolean => bound.has(uid);
  const isAvailable = (cluster: Candidate): boolean => isBound(cluster) || servesData(cluster.state);
  const ranked = fleet.toSorted(
    (a, b) =>
      Number(isAvailable(b)) - Number(isAvailable(a)) ||
      rules.weightOf(b) - rules.weightOf(a) ||
      Number(isBound(b)) - Number(isBound(a)) ||
      Number(servesData(b.state)) - Number(servesData(a.state)) ||
      byName(a, b),
  );
  const eligible = ranked.filter((cluster) => {
    // The author's rights were checked for these names only.
    if (!matchesCluster({ names }, cluster) || rules.hasFailedOver(cluster)) return false;
    // A cluster that is away is bound too, so that its share waits for it.
    if (isFresh) return rules.fits(cluster);
    return isBound(cluster) || (rules.fits(cluster) && servesData(cluster.state));
  });
  const kept = (isFresh ? eligible.slice(0, max) : eligible).filter(isBound);
  const newcomers = eligible.filter((cluster) => !isBound(cluster)).slice(0, Math.max(0, max - kept.length));
  return { kept, newcomers };
}

/** One workload's replicas in each chosen cluster. */
function divide(key: string, total: number, chosen: Candidate[], rules: Rules): number[] {
  const { binding, isFresh } = rules;
  const parties = chosen.map((cluster) => {
    if (isFresh) return { weight: rules.weightOf(cluster), held: 0 };
    const canTakeMore = rules.fits(cluster) && servesData(cluster.state);
    const held = binding.find(({ uid }) => uid === cluster.uid)?.workloads[key] ?? 0;
    return { weight: canTakeMore ? rules.weightOf(cluster) : 0, held };
  });
  return webster(total, parties);
}

/** The status lists at most this many clusters that are left out on purpose, as `max` may leave out thousands. */
const maxLeftOut = 100;

/** `isSplitWhole` says that every replica of a divided Placement has its place. */
function listUnplaced(rules: Rules, shares: Share[], isSplitWhole: boolean): Unplaced[] {
  const { spec, fleet, namespace } = rules;
  const { max = Infinity, names = [] } = spec.clusters ?? {};
  const bound = new Set(shares.map(({ name }) => name));
  const known = new Map(fleet.map((cluster) => [cluster.name, cluster]));
  const named = [...names, ...(spec.replicas?.weights ?? []).flatMap((rule) => rule.names ?? [])];

  function why(name: string): [Unplaced['reason'], string] | undefined {
    const cluster = known.get(name);
    // Nobody knows the labels of a cluster that is not in the fleet, so its name alone decides.
    const isWanted = cluster
      ? rules.isChosen(cluster) || rules.fits(cluster)
      : matchesCluster({ names }, { name }) && !isExcluded(spec, name);
    if (!isWanted || bound.has(name)) return undefined;
    if (rules.weightOf(cluster ?? { name }) === 0) return ['NoShare', 'it has no weight'];
    if (cluster && rules.hasFailedOver(cluster))
      return ['FailedOver', `it is ${cluster.state}, and has failed over`];
    if (shares.length >= max) return ['OverMax', `it is not needed, as the maximum is ${max}`];
    if (!cluster) return ['NotInFleet', 'it is not in the fleet'];
    if (!rules.fits(cluster))
      return ['NamespaceNotAllowed', `it lacks ${namespace} in its --edit-namespaces`];
    if (isSplitWhole) return ['NoShare', 'it has no share of the replicas'];
    return ['Unreachable', `it is ${cluster.state}`];
  }

  let leftOut = 0;
  return [...new Set([...known.keys(), ...named])].sort().flatMap((name) => {
    const [reason, message = ''] = why(name) ?? [];
    if (!reason) return [];
    const entry = { name, reason, message };
    return isMissing(entry) || reason === 'FailedOver' || leftOut++ < maxLeftOut ? entry : [];
  });
}

/** More reasons than this would bury the fact that they explain. */
const maxAbsences = 5;

function explainAbsences(rules: Rules, unplaced: Unplaced[], isScheduled: boolean): string[] {
  const { fleet, namespace } = rules;
  const selected = fleet.filter((cluster) => rules.isSelected(cluster)).sort(byName);
  // A Placement that chooses no clusters mentions those that lack its namespace only when too few others fit.
  const closed = selected.filter(
    (cluster) => !isScheduled && !rules.isChosen(cluster) && !cluster.editNamespaces.includes(namespace),
  );
  const reasons = [
    ...unplaced
      .filter((entry) => !isScheduled || isMissing(entry))
      .map(({ name, message }) => message.replace(/^it/, name)),
    ...closed.map(({ name }) => `${name} lacks ${namespace} in its --edit-namespaces`),
  ];
  if (selected.length === 0 && reasons.length === 0) return ['the selection matches no cluster'];
  const more = reasons.length - maxAbsences;
  return more > 0 ? [...reasons.slice(0, maxAbsences), `and ${more} more`] : reasons;
}

export function matchesCluster({ names = [], selector }: ClusterMatch, { name, labels }: Named): boolean {
  return (names.length === 0 || names.includes(name)) && (!selector || labelMatcher(selector)(labels));
}

interface Party {
  weight: number;
  /** The seats that the party already has, and keeps. */
  held: number;
}

/**
 * Hands out seats by the Webster (Sainte-Laguë) method until the parties have `total` together. A tie goes to the
 * party with fewer seats, and then to the earlier one. A party with no weight gets none.
 */
export function webster(total: number, parties: Party[]): number[] {
  const rows = headStart(total, parties);
  const open = rows.filter(({ weight }) => weight > 0);
  for (let left = total - seatsOf(rows); left > 0 && open.length > 0; left--) {
    const next = open.reduce((best, row) => {
      const lead = row.weight * (2 * best.held + 1) - best.weight * (2 * row.held + 1);
      return lead > 0 || (lead === 0 && row.held < best.held) ? row : best;
    });
    next.held++;
  }
  return rows.map(({ held }) => held);
}

const seatsOf = (parties: Party[]): number => sum(parties.map(({ held }) => held));

/** Assigns all but each party's last seat or two by bisection, so that a billion replicas take no longer than ten. */
function headStart(total: number, parties: Party[]): Party[] {
  const at = (seatsPerWeight: number, spare: number): Party[] =>
    parties.map(({ weight, held }) => ({
      weight,
      held: Math.max(held, Math.round(weight * seatsPerWeight) - spare),
    }));
  let low = 0;
  for (let step = total; step * Math.max(...parties.map(({ weight }) => weight)) > 0.25; step /= 2) {
    if (seatsOf(at(low + step, 0)) <= total) low += step;
  }
  return at(low, 1);
}
