import { type Check, type CheckId, type Hop, knownReason } from '../../../shared/api/checks.ts';
import { isCloned, type MemberClusterStatus, servesData } from '../../../shared/api/member-cluster.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { version } from '../../../shared/base/version.ts';
import { failed, failedWith, passed, skipped, took, warned } from '../../../shared/diagnose/check.ts';
import { type ClusterDiagnosis, inOrder, isFailure, rootCauses } from '../../../shared/diagnose/diagnosis.ts';
import { errorOf } from '../../../shared/tunnel/messages.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { Cut, Signals } from '../links/agent-link.ts';
import { evaluateCuts } from './check-tunnel.ts';

type Node = NonNullable<ClusterDiagnosis['nodes']>[number];

const stateSubject = { id: 'state', hop: 'hub' } as const;
const nodesSubject = { id: 'nodes', hop: 'agent' } as const;

/** One working agent serves a cluster, so the healthiest speaks for it and the faults of the others are warnings. */
export function evaluateCluster(name: string, status: MemberClusterStatus, nodes: Node[]): ClusterDiagnosis {
  const { state, since } = status;
  const [best, ...others] = nodes.toSorted((a, b) => badness(a) - badness(b));
  const clone = isCloned(status) ? failed(nodesSubject, 'ClonedCluster', status.message) : undefined;
  if (!best) return { name, state, since, checks: [clone ?? evaluateSilence(status)] };
  const checks = [...best.checks, clone ?? evaluateNodes(best, others)];
  return {
    name,
    state,
    since,
    checks: [...checks, evaluateState(status, checks)],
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

function evaluateSilence({ state, reason, message }: MemberClusterStatus): Check {
  if (state === 'Pending' || state === 'Offline')
    return failed(agentSubject, knownReason(reason) ?? 'NothingHeard', message);
  const inherited = `no agent has reached this hub since it started or took the cluster over; the state ${state} is from before`;
  return failed(stateSubject, 'Recovering', state === 'Unknown' ? message : inherited);
}

function evaluateNodes(best: Node, others: Node[]): Check {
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
function evaluateState({ state, message }: MemberClusterStatus, checks: Check[]): Check {
  if (checks.some(isFailure)) return skipped(stateSubject, 'another check failed');
  if (state === 'Ready') return passed(stateSubject, 'the hub holds it Ready');
  const outcome = servesData(state) ? warned : failed;
  return outcome(
    stateSubject,
    'Recovering',
    `no other check fails, but the hub still holds it ${state}: ${message}`,
  );
}

export interface Evidence extends AgentReport {
  roundTrip: Check;
  payload: Check;
  signals: Signals;
  cuts: readonly Cut[];
  agentVersion: string;
  timers: Timers;
  now: number;
}

/** The checks that only the agent can make. */
const agentsOwn: [CheckId, Hop][] = [
  ['dial-dns', 'tunnel'],
  ['dial-proxy', 'tunnel'],
  ['dial-tcp', 'tunnel'],
  ['dial-tls', 'tunnel'],
  ['dial-upgrade', 'tunnel'],
  ['dial-auth', 'tunnel'],
  ['api-read', 'api-server'],
  ['api-watch', 'api-server'],
  ['rbac', 'api-server'],
  ['clock', 'agent'],
  ['certificate', 'tunnel'],
];

/** Joins what one agent found with what the hub saw of it. Without findings, its last heartbeat stands in. */
export function evaluateAgent(evidence: Evidence): Check[] {
  const { agent, found, payload, signals, cuts, agentVersion, now } = evidence;
  const own = agentsOwn.map(([id, hop]) => {
    const check = found.find((candidate) => candidate.id === id);
    const fault = id === 'api-read' && signals.check?.fault;
    return (
      check ??
      (fault ? failedWith({ id, hop }, errorOf(fault)) : skipped({ id, hop }, 'the agent has not reported'))
    );
  });
  const heartbeat = evaluateHeartbeat(evidence);
  const versionSubject = { id: 'version', hop: 'agent' } as const;
  const checks = inOrder([
    agent,
    ...own,
    evaluateNewConnections(evidence, heartbeat),
    evaluateRoundTrip(evidence),
    payload,
    evaluateCuts(cuts, now),
    heartbeat,
    agentVersion === version
      ? passed(versionSubject, `hub and agent are both ${version}`)
      : warned(versionSubject, 'VersionSkew', `the hub is ${version}, and the agent ${agentVersion}`),
  ]);
  // Of an agent that has gone silent, nobody can tell whether its routes work.
  return agent.reason === 'NothingHeard'
    ? checks.map((check) => (check === agent ? check : skipped(check, 'the agent is silent')))
    : checks;
}

function evaluateRoundTrip({ roundTrip, found, signals: { dial } }: Evidence): Check {
  if (roundTrip.reason !== 'TunnelDown' || found.length > 0 || !dial) return roundTrip;
  return failedWith(
    roundTrip,
    errorOf({ ...dial, message: `no tunnel is open; the agent last reported: ${dial.message}` }),
  );
}

function evaluateHeartbeat({ found, signals, timers, now }: Evidence): Check {
  const subject = { id: 'heartbeat', hop: 'heartbeat' } as const;
  const fresh = found.find(({ id }) => id === 'heartbeat');
  const ageMs = now - (signals.heartbeatAt ?? signals.firstHeardAt);
  // A failed test and a beat that has not come since are a loss already; waiting for the verdict would call it blocked.
  const limitMs =
    fresh?.status === 'fail'
      ? Math.min(timers.heartbeatLostMs, timers.intervalMs + 1000)
      : timers.heartbeatLostMs;
  if (ageMs <= limitMs) {
    if (signals.heartbeatAt === undefined) return fresh ?? skipped(subject, 'the first is not due yet');
    return took(passed(subject, `the last one arrived ${formatAge(ageMs)} ago`), fresh?.durationMs ?? 0);
  }
  const silence = `none has arrived for ${formatAge(ageMs)}`;
  if (fresh?.status === 'fail') return { ...fresh, message: `${silence}: ${fresh.message}` };
  return failed(subject, 'HeartbeatLost', silence);
}

/** A route is blocked only if its open connection works. Otherwise it is down, which another check tells. */
function evaluateNewConnections({ found, roundTrip }: Evidence, heartbeat: Check): Check {
  const subject = { id: 'new-connection', hop: 'tunnel' } as const;
  const failures = found.filter(isFailure);
  const blocked = failures.find(
    ({ id, hop }) =>
      id === 'new-connection' ||
      (id.startsWith('dial-') && hop === 'tunnel' && !isFailure(roundTrip)) ||
      (id === 'heartbeat' && !isFailure(heartbeat)),
  );
  if (blocked) {
    const message = `the open connection works, but a new one fails: ${blocked.message}`;
    return took(
      failed({ ...subject, hop: blocked.hop }, 'NewConnectionsBlocked', message),
      blocked.durationMs,
    );
  }
  const tests = found.filter(({ id }) => ['dial-auth', 'heartbeat', 'new-connection'].includes(id));
  if (tests.length === 0) return skipped(subject, 'the agent has not reported');
  if (tests.some(({ status }) => status !== 'pass')) return skipped(subject, 'a route is down altogether');
  const check = passed(subject, 'tunnel, heartbeat and API server each accept a new connection');
  return took(check, Math.max(...tests.map(({ durationMs }) => durationMs)));
}

export const agentSubject = { id: 'agent', hop: 'agent' } as const;

export interface AgentReport {
  /** Whether the agent could be asked. */
  agent: Check;
  /** What it found, if so. */
  found: Check[];
}
