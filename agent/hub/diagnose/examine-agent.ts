import type { Check } from '../../../shared/api/checks.ts';
import { type Clock, sleep } from '../../../shared/base/clock.ts';
import { Scope } from '../../../shared/base/scope.ts';
import { failed, skipped, warned } from '../../../shared/diagnose/check.ts';
import { isFailure } from '../../../shared/diagnose/diagnosis.ts';
import type { AgentLink } from '../health/agent-link.ts';
import type { Cluster } from '../health/cluster.ts';
import { agentSubject, askThroughHeartbeat, askThroughTunnel } from './ask-agent.ts';
import { checkTunnel, payloadSubject, roundTripSubject } from './check-tunnel.ts';
import { type Evidence, judgeAgent } from './judge-agent.ts';

/** An agent's longest backoff at the default interval. */
export const redialWaitMs = 4000;

/** Tests one agent's tunnel, and has it test the rest: through the tunnel if that works, else through its heartbeat. */
export async function examineAgent(
  cluster: Cluster,
  link: AgentLink,
  clock: Clock,
  signal: AbortSignal,
): Promise<Check[]> {
  const { tunnel } = link;
  let tunnelChecks = await checkTunnel(tunnel, clock, signal);
  let testimony =
    tunnel && !tunnelChecks.some(isFailure) ? await askThroughTunnel(link, tunnel, clock, signal) : undefined;
  if (!testimony || (isFailure(testimony.agent) && tunnel?.closed.aborted))
    testimony = await askThroughHeartbeat(link, clock, signal);

  // A tunnel that was caught between a cut and the next dial is not down.
  const canDial = testimony.found.some(({ id, status }) => id === 'dial-auth' && status === 'pass');
  if (canDial && tunnelChecks.some(({ reason }) => reason === 'TunnelDown')) {
    using wait = new Scope(signal);
    cluster.changes.listen(() => link.tunnel && wait.abort(), wait.signal);
    if (!link.tunnel) await sleep(clock, redialWaitMs, wait.signal);
    tunnelChecks = await checkTunnel(link.tunnel, clock, signal);
  }
  const [roundTrip, payload] = tunnelChecks;
  return judgeAgent({ ...standing(link, clock), ...testimony, roundTrip, payload });
}

/** What the hub knows of an agent without sending it anything. */
export function recallAgent(link: AgentLink, clock: Clock): Check[] {
  const { probe } = link.signals;
  const why = 'the hub is busy with other diagnoses, so this is only what it knew already';
  const roundTrip =
    !link.tunnel || (probe?.ok === false && !probe.answered)
      ? failed(roundTripSubject, 'TunnelDown', 'probes through the tunnel fail')
      : skipped(roundTripSubject, 'not examined');
  const agent = warned(agentSubject, 'NotExamined', why);
  return judgeAgent({
    ...standing(link, clock),
    agent,
    found: [],
    roundTrip,
    payload: skipped(payloadSubject, 'not examined'),
  });
}

function standing(
  { signals, cuts, claims, timers }: AgentLink,
  clock: Clock,
): Pick<Evidence, 'signals' | 'cuts' | 'agentVersion' | 'timers' | 'now'> {
  return { signals, cuts, agentVersion: claims.version, timers, now: clock.now() };
}
