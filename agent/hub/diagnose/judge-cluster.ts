import { type Check, knownReason } from '../../../shared/api/checks.ts';
import { isCloned, type MemberClusterStatus, servesData } from '../../../shared/api/member-cluster.ts';
import { failed, passed, skipped, warned } from '../../../shared/diagnose/check.ts';
import { type ClusterDiagnosis, isFailure, rootCauses } from '../../../shared/diagnose/diagnosis.ts';
import { agentSubject } from './ask-agent.ts';

type Node = NonNullable<ClusterDiagnosis['nodes']>[number];

const stateSubject = { id: 'state', hop: 'hub' } as const;
const nodesSubject = { id: 'nodes', hop: 'agent' } as const;

/** One working agent serves a cluster, so the healthiest speaks for it and the faults of the others are warnings. */
export function judgeCluster(name: string, status: MemberClusterStatus, nodes: Node[]): ClusterDiagnosis {
  const { state, since } = status;
  const [best, ...others] = nodes.toSorted((a, b) => badness(a) - badness(b));
  const clone = isCloned(status) ? failed(nodesSubject, 'ClonedCluster', status.message) : undefined;
  if (!best) return { name, state, since, checks: [clone ?? judgeSilence(status)] };
  const checks = [...best.checks, clone ?? judgeNodes(best, others)];
  return {
    name,
    state,
    since,
    checks: [...checks, judgeState(status, checks)],
    nodes: others.length > 0 ? nodes : undefined,
  };
}

function isSilent({ checks }: Node): boolean {
  return checks.some(({ reason }) => reason === 'NothingHeard');
}

function badness(node: Node): number {
  const causes = rootCauses(node.checks);
  // An agent that cannot be heard fails one check only, and tells the least.
  if (isSilent(node)) return 1000;
  const failures = causes.filter(isFailure);
  const stopsQueries = failures.some(({ id, hop }) => id !== 'new-connection' && hop !== 'heartbeat');
  return (stopsQueries ? 100 : 0) + 10 * failures.length + causes.length;
}

function judgeSilence({ state, reason, message }: MemberClusterStatus): Check {
  if (state === 'Pending' || state === 'Offline')
    return failed(agentSubject, knownReason(reason) ?? 'NothingHeard', message);
  const inherited = `no agent has reached this hub since it started or took the cluster over; the state ${state} is from before`;
  return failed(stateSubject, 'Recovering', state === 'Unknown' ? message : inherited);
}

function judgeNodes(best: Node, others: Node[]): Check {
  if (isSilent(best)) return skipped(nodesSubject, 'no agent answers');
  const known = new Set(rootCauses(best.checks).map(({ id, reason }) => id + reason));
  const problems = others.flatMap(({ name, checks }) => {
    const cause = rootCauses(checks).find(({ id, reason }) => !known.has(id + reason));
    return cause ? `${name}: ${cause.id}, ${cause.reason}: ${cause.message}` : [];
  });
  if (problems.length > 0) return warned(nodesSubject, 'NodeImpaired', problems.join('; '));
  const names = [best, ...others].map(({ name }) => name).sort();
  return passed(nodesSubject, `active on ${names.join(', ')}`);
}

/** Queries go by the hub's verdict, so checks that all pass are not yet a working cluster. */
function judgeState({ state, message }: MemberClusterStatus, checks: Check[]): Check {
  if (checks.some(isFailure)) return skipped(stateSubject, 'another check failed');
  if (state === 'Ready') return passed(stateSubject, 'the hub holds it Ready');
  const outcome = servesData(state) ? warned : failed;
  return outcome(
    stateSubject,
    'Recovering',
    `no other check fails, but the hub still holds it ${state}: ${message}`,
  );
}
