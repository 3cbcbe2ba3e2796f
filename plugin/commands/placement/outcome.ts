/**
 * Whether every chosen cluster has its copy. `apply`, `rebalance`, `resume` and `placements` all take their coverage
 * from here, so none of them can exit 0 where another would not.
 */
import {
  type BoundCluster,
  isFrozen,
  isMissing,
  isPaused,
  type Placement,
  type Unplaced,
} from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { findCondition } from '../../../shared/kube/objects.ts';
import type { ClusterState, Finding, Outcome } from '../../cli/results.ts';
import type { ControlPlane } from '../../client/hub/control-plane.ts';
import {
  askVisibleFleet,
  listCandidates,
  type LiveFleet,
  outageOf,
  predictSchedule,
} from '../../client/live-fleet.ts';
import { commandFor } from '../../client/placements.ts';
import { countOf, listSome } from '../../output/text.ts';
import { newerCopies, type Snapshot, snapshotOf } from './health.ts';

export function outcomeOfChange(snapshot: Snapshot): Required<Outcome> {
  const { placement, live, health } = snapshot;
  if (live instanceof FedError) return withNoHub(live);
  const shortfall = health.state === 'Paused' ? health.message : shortfallOf(snapshot);
  const failed = health.clusters.filter(({ applied, needsAction }) => applied && needsAction);
  const { coverage, findings } = placedOn('placed', coverageOf(snapshot), placement);
  if (health.isCurrent) {
    findings.push(...leftOut(health.unplaced));
    const old = (placement.status?.oldCopies ?? []).filter(({ kept }) => !kept);
    if (old.length > 0) findings.push({ kind: 'note', message: `old copies remain in ${describeEach(old)}` });
    if (failed.length > 0) findings.push({ kind: 'warning', message: describeEach(failed) });
  }
  if (shortfall !== undefined) {
    const fact = health.state === 'Paused' ? 'is paused' : 'is not placed as asked';
    findings.push(...unproven(`Placement ${placement.metadata.name} ${fact}: ${shortfall}`));
  }
  return { coverage, findings };
}

/** What the hub would make of a Placement that the API server has returned from a dry run. */
export async function previewChange(plane: ControlPlane, placement: Placement): Promise<Outcome> {
  const { live, hidden } = await askVisibleFleet(plane);
  if (live instanceof FedError) return withNoHub(live);
  const snapshot = snapshotOf(placement, live);
  // Nothing would change, so the status says more than the scheduler can, such as what a member has refused.
  if (snapshot.health.isCurrent) return outcomeOfChange(snapshot);

  const fleet = await listCandidates(plane, live);
  const { binding, unplaced, reason, message } = predictSchedule(placement, fleet, { isFresh: true });
  const bound = binding.map(({ name }): ClusterState => {
    const outage = outageOf(name, live);
    return outage ? { name, state: 'missing', ...outage } : { name, state: 'fresh' };
  });
  const missing = missingOf(unplaced).map((each) =>
    each.reason === 'NotInFleet' && hidden > 0
      ? { ...each, message: `${each.message}, or is hidden from you` }
      : each,
  );
  const { coverage, findings } = placedOn('would be placed', [...bound, ...missing]);
  const frozen = findCondition(placement, 'Scheduled');
  const doubts = unproven(
    reason !== 'Scheduled' && `it would not be placed as asked: ${message}`,
    isPaused(placement) && describePause(placement),
    // A new spec can end a freeze for any other reason.
    (frozen?.reason === 'PolicyMissing' || frozen?.reason === 'Uninstalling') && frozen.message,
    hidden > 0 &&
      !placement.spec.clusters?.names?.length &&
      `this preview leaves out ${countOf(hidden, 'cluster')} that you may not see`,
  );
  findings.push(...leftOut(unplaced), ...doubts);
  return { coverage, findings };
}

/** Each cluster that should have a copy. The list is empty if the status does not say, and `shortfallOf` then says why. */
export function coverageOf({ live, health }: Snapshot): ClusterState[] {
  if (!health.isCurrent || isFrozen(health.reason)) return [];
  return [...health.clusters.map((bound) => stateOf(bound, live)), ...missingOf(health.unplaced)];
}

function stateOf(bound: BoundCluster, live: LiveFleet): ClusterState {
  const { name, applied, stale, message, newerRevision } = bound;
  if (stale) {
    const reason = outageOf(name, live)?.reason ?? 'Unknown';
    return { name, state: applied ? 'stale' : 'missing', reason, message };
  }
  if (newerRevision !== undefined) return { name, state: 'missing', reason: 'NewerCopies', message };
  return applied ? { name, state: 'fresh' } : { name, state: 'missing', reason: 'NotApplied', message };
}

export const missingOf = (unplaced: Unplaced[]): ClusterState[] =>
  unplaced.filter(isMissing).map((each) => ({ ...each, state: 'missing' }));

/** Why the Placement as a whole is not placed as its spec says, if no one cluster accounts for it. */
export function shortfallOf({ placement, health }: Snapshot): string | undefined {
  if (health.state === 'Deleting') return undefined;
  if (!health.isCurrent) return health.message;
  if (placement.metadata.deletionTimestamp) return undefined;
  const scheduled = findCondition(placement, 'Scheduled');
  if (scheduled?.reason === 'Paused') {
    // A pause keeps the binding, and hides why that may be empty.
    if (health.clusters.length === 0) return `it has no cluster, and ${health.message}`;
  } else if (scheduled?.status !== 'True') return scheduled?.message ?? health.message;
  // The coverage already reports the bound clusters that have newer copies.
  const newer = newerCopies(placement).filter((name) => !health.clusters.some((each) => each.name === name));
  const next = `apply your current manifests, or roll back with: ${commandFor('rebalance', placement)}`;
  return newer.length > 0
    ? `the old copies in ${listSome(newer)} are newer than its spec; ${next}`
    : undefined;
}

export function describeEach([first, ...others]: { name: string; message?: string }[]): string {
  const rest = others.length > 0 ? `; also ${listSome(others.map(({ name }) => name))}` : '';
  return `${first?.name}: ${first?.message ?? 'it needs attention'}${rest}`;
}

function placedOn(verb: string, clusters: ClusterState[], stored?: Placement): Required<Outcome> {
  if (clusters.length === 0) return { coverage: 'none', findings: [] };
  const summary = `${verb} on ${countFresh(clusters)}`;
  const details = stored && commandFor('placements', stored);
  return {
    coverage: { clusters, hidden: 0, action: 'place', summary, details },
    findings: clusters.every(isFresh) ? [{ kind: 'info', message: summary }] : [],
  };
}

export const isFresh = ({ state }: ClusterState): boolean => state === 'fresh';

export const countFresh = (clusters: ClusterState[]): string =>
  `${clusters.filter(isFresh).length} of ${countOf(clusters.length, 'cluster')}`;

export const describePause = (placement: Placement): string =>
  `it is paused, so nothing is written until you run: ${commandFor('resume', placement)}`;

function leftOut(unplaced: Unplaced[]): Finding[] {
  const names = unplaced.filter((each) => !isMissing(each)).map(({ name, reason }) => `${name} (${reason})`);
  return names.length > 0 ? [{ kind: 'note', message: `left out on purpose: ${listSome(names)}` }] : [];
}

export function withNoHub({ message }: FedError): Required<Outcome> {
  return { coverage: 'none', findings: unproven(`only a running hub carries it out, and ${message}`) };
}

export function unproven(...doubts: (string | false)[]): Finding[] {
  return doubts.filter((doubt) => doubt !== false).map((message) => ({ kind: 'unproven', message }));
}
