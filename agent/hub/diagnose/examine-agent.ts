import type { Check } from '../../../shared/api/checks.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Scope, sleep } from '../../../shared/base/runtime.ts';
import { failed, passed, runCheck, skipped, took, warned } from '../../../shared/diagnose/checks.ts';
import { agentCheckTimeoutMs, isFailure } from '../../../shared/diagnose/diagnosis.ts';
import { diagnoseAnswerSchema, parseMessage } from '../../../shared/tunnel/messages.ts';
import type { ClusterHealth } from '../health/index.ts';
import type { AgentView, LinkHost, Route } from '../links/index.ts';
import { payloadSubject, roundTripSubject } from './check-tunnel.ts';
import { type AgentReport, agentSubject, evaluateAgent } from './evaluate.ts';

/** This is an agent's longest backoff at the default interval. */
const redialWaitMs = 4000;
/** A user is kept waiting for a heartbeat for at most this long. */
const maxHeartbeatWaitMs = 5000;
/** Each deadline allows this much for a message's transit, and for a busy agent. */
const slackMs = 2500;

/** What an examination needs of the hub. */
export interface Examiner {
  host: LinkHost;
  clock: Clock;
  signal: AbortSignal;
  /** Tests a tunnel from the replica that holds it, so that the way between replicas does not count. */
  checkRoute(cluster: ClusterHealth, route: Route | undefined): Promise<[Check, Check]>;
}

/** Tests one agent's tunnel, and has it test the rest: through the tunnel if that works, else through its heartbeat. */
export async function examineAgent(
  cluster: ClusterHealth,
  view: AgentView,
  examiner: Examiner,
): Promise<Check[]> {
  const { clock } = examiner;
  const [route] = view.routes;
  let tunnelChecks = await examiner.checkRoute(cluster, route);
  let report =
    route && !tunnelChecks.some(isFailure) ? await askThroughTunnel(cluster, route, examiner) : undefined;
  if (!report || (isFailure(report.agent) && route !== view.routes[0]))
    report = await askThroughHeartbeat(view, examiner);

  // A tunnel that was caught between a cut and the next dial is not down.
  const canDial = report.found.some(({ id, status }) => id === 'dial-auth' && status === 'pass');
  if (canDial && tunnelChecks.some(({ reason }) => reason === 'TunnelDown')) {
    await waitForRedial(cluster, () => view.routes.some((newer) => newer !== route), examiner);
    tunnelChecks = await examiner.checkRoute(cluster, view.routes[0]);
  }
  const [roundTrip, payload] = tunnelChecks;
  return evaluateAgent({ view, now: clock.now(), ...report, roundTrip, payload });
}

/** Builds an agent's checks from its known signals, without sending it anything. */
export function describeAgent(view: AgentView, clock: Clock): Check[] {
  const { probe } = view.signals;
  const why = 'the hub is busy with other diagnoses, so this is only what it knew already';
  const roundTrip =
    view.routes.length === 0 || (probe?.ok === false && !probe.answered)
      ? failed(roundTripSubject, 'TunnelDown', 'probes through the tunnel fail')
      : skipped(roundTripSubject, 'not examined');
  const agent = warned(agentSubject, 'NotExamined', why);
  const payload = skipped(payloadSubject, 'not examined');
  return evaluateAgent({ view, now: clock.now(), agent, found: [], roundTrip, payload });
}

export async function waitForRedial(
  cluster: ClusterHealth,
  isBack: () => boolean,
  { clock, signal }: Examiner,
): Promise<void> {
  if (isBack()) return;
  using wait = new Scope(signal);
  cluster.changes.listen(() => isBack() && wait.abort(), wait.signal);
  await sleep(clock, redialWaitMs, wait.signal);
}

async function askThroughTunnel(
  { links }: ClusterHealth,
  route: Route,
  { host, clock, signal }: Examiner,
): Promise<AgentReport> {
  const view = route.agent;
  let found: Check[] = [];
  const limits = { clock, timeoutMs: agentCheckTimeoutMs(view.timers) + slackMs, signal };
  const agent = await runCheck(agentSubject, "the request for the agent's checks", limits, async (limit) => {
    using stream = host.open(links, route, { type: 'diagnose' }, limit);
    for await (const record of decodeRecords(stream)) {
      found = parseMessage(diagnoseAnswerSchema, record).checks;
      return `the agent on ${view.claims.node} reports through the tunnel`;
    }
    throw new FedError('ProtocolError', 'the agent sent no checks');
  });
  return { agent: agent.status === 'fail' ? took(noReport(agent.message), agent.durationMs) : agent, found };
}

async function askThroughHeartbeat(view: AgentView, { host, clock, signal }: Examiner): Promise<AgentReport> {
  const { timers, claims, signals } = view;
  const startedAt = clock.now();
  const who = `the agent on ${claims.node}`;
  const dueInMs = (signals.heartbeatAt ?? signals.firstHeardAt) + timers.intervalMs - startedAt;
  if (dueInMs > maxHeartbeatWaitMs) {
    const message = `${who} can be asked only in the reply to its next heartbeat, which is due in ${formatAge(dueInMs)}`;
    return { agent: warned(agentSubject, 'HeartbeatFarOff', message), found: [] };
  }
  let isCollected = false;
  using scope = new Scope(signal).setDeadline(clock, Math.max(dueInMs, 0) + slackMs, () => 'no heartbeat');
  function onCollected(): void {
    isCollected = true;
    scope.setDeadline(clock, agentCheckTimeoutMs(timers) + slackMs, () => 'no report');
  }
  const found = await host.heartbeatRequests
    .ask(claims, 'diagnose', scope.signal, onCollected)
    .catch(() => undefined);
  signal.throwIfAborted();
  let agent = passed(agentSubject, `${who} reports through its heartbeat`);
  if (!found && isCollected) agent = noReport(`${who} was asked in a heartbeat's reply, and sent no checks`);
  else if (!found)
    agent = failed(agentSubject, 'NothingHeard', `${who} answers on neither tunnel nor heartbeat`);
  return { agent: took(agent, clock.now() - startedAt), found: found?.checks ?? [] };
}

function noReport(message: string): Check {
  return failed(agentSubject, 'NoReport', message);
}
