import { type Check, type CheckId, type Hop, knownReason, type Reason } from '../../../shared/api/checks.ts';
import {
  type Health,
  isCloned,
  type MemberClusterStatus,
  servesData,
} from '../../../shared/api/member-cluster.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { version } from '../../../shared/base/version.ts';
import { failed, failedWith, passed, skipped, took, warned } from '../../../shared/diagnose/checks.ts';
import { type ClusterDiagnosis, inOrder, isFailure, rootCauses } from '../../../shared/diagnose/diagnosis.ts';
import { errorOf } from '../../../shared/tunnel/messages.ts';
import { isSilent } from '../health/index.ts';
import type { AgentView } from '../links/index.ts';
import { evaluateCuts } from './check-tunnel.ts';

type Node = NonNullable<ClusterDiagnosis['nodes']>[number];

export const agentSubject = { id: 'agent', hop: 'agent' } as const;
const stateSubject = { id: 'state', hop: 'hub' } as const;
const nodesSubject = { id: 'nodes', hop: 'agent' } as const;

/** One working agent serves a cluster, so the healthiest speaks for it and the faults of the others are warnings. */
export function evaluateCluster(name: string, status: MemberClusterStatus, nodes: Node[]): ClusterDiagnosis {
  const { state, since } = status;
  const [best, ...others] = nodes.toSorted((a, b) => badness(a) - badness(b));
  const clone = isCloned(status) ? failed(nodesSubject, 'ClonedCluster', status.message) : undefined;
  if (!best) return { name, state, since, checks: [clone ?? evaluateSilence(status)] };
  const checks = [...best.checks, clone ?? evaluateNodes(best, others)];
  checks.push(evaluateState(status, checks));
  return { name, state, since, checks, nodes: others.length > 0 ? nodes : undefined };
}

/** The outcomes that a process causes by itself when it is short of CPU. */
const lateReasons = new Set<Reason | ''>([
  'Timeout',
  'NothingHeard',
  'NoReport',
  'HeartbeatLost',
  'PayloadStalled',
  'SlowLink',
  'Recovering',
]);

/** Names the trouble of the hub or the agent in place of the checks that it may have made late. */
export function blameOurselves(diagnosis: ClusterDiagnosis, { reason, message }: Health): ClusterDiagnosis {
  const isElsewhere = reason === 'ReplicaUnheard' && hasUnseenTunnel(diagnosis);
  const isLate = (check: Check): boolean =>
    lateReasons.has(check.reason) || (isElsewhere && check.reason === 'TunnelDown');
  const late = diagnosis.checks.filter(isLate);
  if (late.length === 0) return diagnosis;
  const outcome = late.some(isFailure) ? failed : warned;
  const cause = outcome(
    { id: 'state', hop: reason === 'AgentOverloaded' ? 'agent' : 'hub' },
    knownReason(reason) ?? 'Recovering',
    message,
  );
  const others = diagnosis.checks
    .filter(({ id }) => id !== cause.id)
    .map((check) => (isLate(check) ? skipped(check, `inconclusive: ${check.message}`) : check));
  return { ...diagnosis, checks: [...others, cause] };
}

/** Fails a diagnosis that found nothing, where the replica that takes the user's reads cannot reach the tunnel. */
export function blameRoute(diagnosis: ClusterDiagnosis, cause: Health | undefined): ClusterDiagnosis {
  if (cause?.reason !== 'ReplicaUnheard' || diagnosis.checks.some(isFailure)) return diagnosis;
  const others = diagnosis.checks.filter(({ id }) => id !== stateSubject.id);
  return { ...diagnosis, checks: [...others, failed(stateSubject, 'ReplicaUnheard', cause.message)] };
}

/** Whether the hub sees no tunnel, although the agent can dial one. */
export function hasUnseenTunnel({ checks }: Pick<Node, 'checks'>): boolean {
  const canDial = checks.some(({ id, status }) => id === 'dial-auth' && status === 'pass');
  return canDial && checks.some(({ reason }) => reason === 'TunnelDown');
}

export function hasSilentAgent({ checks }: Pick<Node, 'checks'>): boolean {
  return checks.some(({ reason }) => reason === 'NothingHeard');
}

function badness(node: Node): number {
  const causes = rootCauses(node.checks);
  // A silent agent fails only one check, but tells us the least.
  if (hasSilentAgent(node)) return 1000;
  const failures = causes.filter(isFailure);
  const stopsQueries = failures.some(({ id, hop }) => id !== 'new-connection' && hop !== 'heartbeat');
  return (stopsQueries ? 100 : 0) + 10 * failures.length + causes.length;
}

function evaluateSilence({ state, reason, message }: MemberClusterStatus): Check {
  if (isSilent({ state })) return failed(agentSubject, knownReason(reason) ?? 'NothingHeard', message);
  const inherited = `no agent has reached this hub since a replica started or stopped; the state ${state} is from before`;
  if (state !== 'Unknown') return failed(stateSubject, 'Recovering', inherited);
  return failed(stateSubject, knownReason(reason) ?? 'Recovering', message);
}

function evaluateNodes(best: Node, others: Node[]): Check {
  if (hasSilentAgent(best)) return skipped(nodesSubject, 'no agent answers');
  const known = new Set(rootCauses(best.checks).map(({ id, reason }) => id + reason));
  const problems = others.flatMap(({ name, checks }) => {
    const cause = rootCauses(checks).find(({ id, reason }) => !known.has(id + reason));
    return cause ? `${name}: ${cause.id}, ${cause.reason}: ${cause.message}` : [];
  });
  if (problems.length > 0) return warned(nodesSubject, 'NodeImpaired', problems.join('; '));
  const names = [best, ...others].map(({ name }) => name).sort();
  return passed(nodesSubject, `active on ${names.join(', ')}`);
}

/** Queries depend on the cluster's state, so passing checks alone do not make a working cluster. */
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

export interface AgentReport {
  /** Whether the agent could be asked. */
  agent: Check;
  /** The checks that it made, if so. */
  found: Check[];
}

interface Evidence extends AgentReport {
  roundTrip: Check;
  payload: Check;
  view: AgentView;
  now: number;
}

/** The checks that only the agent can make. */
const agentChecks: [Hop, CheckId[]][] = [
  ['tunnel', ['dial-dns', 'dial-proxy', 'dial-tcp', 'dial-tls', 'dial-upgrade', 'dial-auth', 'certificate']],
  ['api-server', ['api-read', 'api-watch', 'rbac']],
  ['agent', ['clock']],
];

/** Joins what one agent found with what the hub saw of it. Without findings, its last heartbeat stands in. */
export function evaluateAgent(evidence: Evidence): Check[] {
  const { agent, found, payload, view, now } = evidence;
  const { signals, cuts, claims } = view;
  const subjects = agentChecks.flatMap(([hop, ids]) => ids.map((id) => ({ id, hop })));
  const own = subjects.map((subject) => {
    const check = found.find(({ id }) => id === subject.id);
    if (check) return check;
    const fault = subject.id === 'api-read' && signals.check?.fault;
    return fault ? failedWith(subject, errorOf(fault)) : skipped(subject, 'the agent has not reported');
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
    claims.version === version
      ? passed(versionSubject, `hub and agent are both ${version}`)
      : warned(versionSubject, 'VersionSkew', `the hub is ${version}, and the agent ${claims.version}`),
  ]);
  // If the agent is silent, nobody can tell whether its routes work.
  return agent.reason === 'NothingHeard'
    ? checks.map((check) => (check === agent ? check : skipped(check, 'the agent is silent')))
    : checks;
}

function evaluateRoundTrip({ roundTrip, found, view }: Evidence): Check {
  const { dial } = view.signals;
  if (roundTrip.reason !== 'TunnelDown' || found.length > 0 || !dial) return roundTrip;
  return failedWith(
    roundTrip,
    errorOf({ ...dial, message: `no tunnel is open; the agent last reported: ${dial.message}` }),
  );
}

function evaluateHeartbeat({ found, view: { signals, timers }, now }: Evidence): Check {
  const subject = { id: 'heartbeat', hop: 'heartbeat' } as const;
  const fresh = found.find(({ id }) => id === 'heartbeat');
  const ageMs = now - (signals.heartbeatAt ?? signals.firstHeardAt);
  // After a failed test, one missed heartbeat counts as lost. The usual limit would report it as blocked.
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

/** A route is blocked only if its open connection works. Otherwise it is down, which another check reports. */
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
