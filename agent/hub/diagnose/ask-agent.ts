import type { Check } from '../../../shared/api/checks.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { decodeRecords } from '../../../shared/base/records.ts';
import { abortable, Scope } from '../../../shared/base/scope.ts';
import { failed, passed, runCheck, warned } from '../../../shared/diagnose/check.ts';
import { agentCheckTimeoutMs } from '../../../shared/diagnose/diagnosis.ts';
import { diagnoseAnswerSchema, parseMessage } from '../../../shared/tunnel/messages.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import type { AgentLink } from '../health/agent-link.ts';

/** The longest that a person is kept waiting for a heartbeat. */
const maxHeartbeatWaitMs = 5000;
/** For a message's way, and for a busy agent. */
const slackMs = 2500;

export const agentSubject = { id: 'agent', hop: 'agent' } as const;

export interface Testimony {
  /** Whether the agent could be asked. */
  agent: Check;
  /** What it found, if so. */
  found: Check[];
}

export async function askThroughTunnel(
  link: AgentLink,
  tunnel: Tunnel,
  clock: Clock,
  signal: AbortSignal,
): Promise<Testimony> {
  let found: Check[] = [];
  const patience = { clock, timeoutMs: agentCheckTimeoutMs(link.timers) + slackMs, signal };
  const agent = await runCheck(
    agentSubject,
    "the request for the agent's checks",
    patience,
    async (limit) => {
      using stream = tunnel.open({ type: 'diagnose' }, limit);
      for await (const record of decodeRecords(stream)) {
        found = parseMessage(diagnoseAnswerSchema, record).checks;
        return `the agent on ${link.claims.node} reports through the tunnel`;
      }
      throw new FedError('ProtocolError', 'the agent sent no checks');
    },
  );
  return {
    agent:
      agent.status === 'fail'
        ? { ...agent, ...noReport(agent.message), durationMs: agent.durationMs }
        : agent,
    found,
  };
}

export async function askThroughHeartbeat(
  link: AgentLink,
  clock: Clock,
  signal: AbortSignal,
): Promise<Testimony> {
  const { timers, claims, signals } = link;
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
  const found = await abortable(link.mailbox.ask(onCollected, scope.signal), scope.signal).then(
    ({ checks }) => checks,
    () => undefined,
  );
  signal.throwIfAborted();
  let agent = passed(agentSubject, `${who} reports through its heartbeat`);
  if (!found && isCollected) agent = noReport(`${who} was asked in a heartbeat's reply, and sent no checks`);
  else if (!found)
    agent = failed(agentSubject, 'NothingHeard', `${who} answers on neither tunnel nor heartbeat`);
  return { agent: { ...agent, durationMs: Math.round(clock.now() - startedAt) }, found: found ?? [] };
}

function noReport(message: string): Check {
  return failed(agentSubject, 'NoReport', message);
}
