/** From objects to where each cluster stands, and from the clusters to the result. All of it is pure. */
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { Readiness } from '../../../shared/kube/live-object.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { maxMessageLength } from '../../../shared/kube/readiness.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { qualifiedName, standsFor } from '../../../shared/member/resolve-resource.ts';
import type { ClusterState, Finding } from '../../cli/results.ts';
import type { Goal } from './goal.ts';

export interface Standing extends Pick<ClusterCoverage, 'name' | 'sameAs'> {
  /** `Failed` needs somebody to act, and `Unknown` could not be read. */
  state: 'Satisfied' | 'Waiting' | 'Failed' | 'Unknown';
  reason: string;
  message: string;
  /** The failure may be left over from before a rollback. */
  mayClear?: boolean;
}

export interface Standings {
  standings: Standing[];
  hidden: number;
}

/** One live read of the fleet. */
export interface Survey extends Standings {
  coverage: ClusterState[];
  findings: Finding[];
  /** Why the query may not be the one that the user meant. */
  flaw?: string;
}

/** All that is kept of an object. */
export interface Item {
  key: string;
  resource: ApiResource;
  name: string;
  label: string;
  result: Readiness;
}

/** What a cluster is asked for. A target without names stands for whatever the selectors match. */
export interface Asked {
  targets: { resource: string; names: string[] }[];
  /** Such as ` in the namespace shop`. */
  where: string;
}

export function itemOf(object: KubeObject, resource: ApiResource, goal: Goal, showsNamespace: boolean): Item {
  const { name, namespace } = object.metadata;
  const label = `${resource.kind.toLowerCase()}/${name}${showsNamespace && namespace ? ` in ${namespace}` : ''}`;
  const key = `${qualifiedName(resource)}/${namespace}/${name}`;
  return { key, resource, name, label, result: goal.check(object) };
}

export function standingOf(
  name: string,
  { items, unserved }: { items: Item[]; unserved: string[] },
  { targets, where }: Asked,
  { isDeletion }: Goal,
): Standing {
  const waiting = (reason: string, message: string): Standing => ({
    name,
    state: 'Waiting',
    reason,
    message,
  });
  const unmet = items.filter(({ result }) => result.state !== 'ready');
  const worst = unmet.find(({ result }) => result.state === 'failed') ?? unmet[0];
  if (worst) {
    const more = unmet.length > 1 ? ` (and ${unmet.length - 1} more)` : '';
    return standingFrom(name, worst.result, `${worst.label}${more}: `);
  }
  if (isDeletion) return { name, state: 'Satisfied', reason: 'Absent', message: `none exists${where}` };
  if (unserved.length > 0) return waiting('NotServed', `it does not serve ${unserved.join(', ')}`);
  for (const { resource: typed, names } of targets) {
    const absent = names.find(
      (wanted) => !items.some((item) => item.name === wanted && standsFor(typed, item.resource)),
    );
    if (absent) return waiting('NotFound', `${typed}/${absent} does not exist${where}`);
  }
  const [first] = items;
  if (!first) return waiting('NotFound', `nothing matches${where}`);
  if (items.length === 1) return standingFrom(name, first.result, `${first.label}: `);
  return {
    name,
    state: 'Satisfied',
    reason: 'AllSatisfied',
    message: `all ${items.length} objects satisfy it`,
  };
}

const states = { ready: 'Satisfied', failed: 'Failed', inProgress: 'Waiting', unknown: 'Waiting' } as const;

export function standingFrom(name: string, result: Readiness, prefix = ''): Standing {
  const { state, reason, message, failedAt } = result;
  const text = message.length > maxMessageLength ? `${message.slice(0, maxMessageLength)}...` : message;
  return { name, state: states[state], reason, message: prefix + text, mayClear: failedAt !== undefined };
}

export function unknownStanding({ name, reason = '', message = '' }: Omit<ClusterState, 'state'>): Standing {
  return { name, state: 'Unknown', reason, message };
}

export interface Decision {
  result: 'Satisfied' | 'Unsatisfied' | 'Unproven';
  /** Waiting would not change the result. */
  isFinal: boolean;
  satisfied: number;
  required: number;
}

/** Without `minClusters` every selected cluster is required, also a hidden one. */
export function decide(
  { standings, hidden, flaw }: Standings & { flaw?: string },
  minClusters?: number,
): Decision {
  // Two contexts that may reach one cluster count once towards a minimum.
  const count = (...wanted: Standing['state'][]): number =>
    new Set(
      standings
        .filter(({ state }) => wanted.includes(state))
        .map(({ name, sameAs }) => (minClusters === undefined ? name : (sameAs ?? name))),
    ).size;
  const required = minClusters ?? Math.max(standings.length + hidden, 1);
  const satisfied = count('Satisfied');
  const counts = { satisfied, required };
  if (satisfied >= required) return { result: flaw ? 'Unproven' : 'Satisfied', isFinal: true, ...counts };
  const hopeful = count('Satisfied', 'Waiting', 'Unknown');
  if (count('Satisfied', 'Unknown') + hidden < required)
    return { result: 'Unsatisfied', isFinal: hopeful + hidden < required, ...counts };
  // If only hidden clusters are left, there is nothing more to learn.
  return { result: 'Unproven', isFinal: hopeful === satisfied, ...counts };
}
