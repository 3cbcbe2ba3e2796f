import type { HealthState } from '../api/member-cluster.ts';
import { type Check, checkIds } from './check.ts';

export interface ClusterDiagnosis {
  name: string;
  state: HealthState;
  /** When the cluster entered that state. */
  since?: string;
  /** Each id at most once. With several agents they are the healthiest one's, since queries take that one. */
  checks: Check[];
  /** Each active agent's own checks, where there are several. */
  nodes?: { name: string; checks: Check[] }[];
}

/** The hub's answer at `pluginPath/diagnose`. */
export interface FleetDiagnosis {
  clusters: ClusterDiagnosis[];
  /** Selected clusters that the user may not see. */
  hidden: number;
}

export function inOrder(checks: Check[]): Check[] {
  return checks.toSorted((a, b) => checkIds.indexOf(a.id) - checkIds.indexOf(b.id));
}

export function isFailure({ status }: Check): boolean {
  return status === 'fail';
}

/** The first failure on each hop, and then the warnings. The other failures follow from those. */
export function rootCauses(checks: Check[]): Check[] {
  const failures = checks.filter(isFailure);
  const roots = failures.filter((check) => failures.find(({ hop }) => hop === check.hop) === check);
  return [...roots, ...checks.filter(({ status }) => status === 'warn')];
}
