import { type Health, isCloned, servesData } from '../../../shared/api/member-cluster.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import type { Fault } from '../../../shared/tunnel/messages.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { Signals } from '../links/index.ts';

export interface Grace {
  /** Silence counts only from this time, which may be in the future. */
  until: number;
  /** The state of a cluster that cannot be read meanwhile. */
  cause: Health;
}

export interface Evidence {
  agents: Signals[];
  previous: Health;
  now: number;
  /** When a read last worked through any tunnel. */
  workedAt: number;
  grace: Grace;
  timers: Timers;
}

const agentOverloaded: Health = {
  state: 'Unknown',
  reason: 'AgentOverloaded',
  message: 'its agent is short of CPU, and does not answer in time',
};

/** Where the signals prove nothing, this returns `previous` itself, and callers compare by identity. */
export function evaluateHealth(evidence: Evidence): Health {
  const { previous, now, workedAt, timers } = evidence;
  const found = evaluateSignals(evidence);
  const excuse = excuseOf(evidence);
  if (!excuse || found?.state === 'Ready') return found ?? previous;
  // The fault may be ours, so a cluster gets no new blame. Silence cannot even confirm the old.
  if (found?.state === previous.state && !isSilent(found)) return found;
  if (servesData(previous.state)) return now - workedAt < timers.detectionMs ? previous : excuse;
  const isOutdated = previous.state === 'Unknown' ? !isCloned(previous) : found?.state === 'Degraded';
  return isOutdated ? excuse : previous;
}

/** Returns why bad signals may say nothing about the cluster. */
function excuseOf(evidence: Evidence): Health | undefined {
  const { now, grace, timers } = evidence;
  return isInGrace(grace, now, timers) ? grace.cause : starvationOf(evidence);
}

export function starvationOf({
  agents,
  now,
  timers,
}: Pick<Evidence, 'agents' | 'now' | 'timers'>): Health | undefined {
  const isStarved = agents.some(({ starvedUntil: until = -Infinity }) => isInGrace({ until }, now, timers));
  return isStarved ? agentOverloaded : undefined;
}

/** Agents need the detection time to show themselves on each of their paths. */
export function isInGrace({ until }: Pick<Grace, 'until'>, now: number, timers: Timers): boolean {
  return now - until < timers.detectionMs;
}

/** Returns what the signals show if they can be taken at their word, or nothing if they are not conclusive yet. */
function evaluateSignals({ agents, previous, now, timers }: Evidence): Health | undefined {
  const isRecent = (at: number): boolean => now - at < timers.detectionMs;
  const live = agents.filter(({ heardAt }) => isRecent(heardAt));
  const working = live.filter(({ probe }) => probe?.ok && isRecent(probe.workedAt));
  // The gap is measured up to the probe, so that losing both paths at once is not first taken for losing one.
  const heartbeatLost = ({ probe, heartbeatAt, firstHeardAt }: Signals): boolean =>
    probe?.ok === true && probe.at - (heartbeatAt ?? firstHeardAt) > timers.heartbeatLostMs;
  const beating = working.filter((agent) => agent.heartbeatAt !== undefined && !heartbeatLost(agent));

  if (beating.some(({ blocked }) => !blocked)) {
    return {
      state: 'Ready',
      reason: 'Ready',
      message: 'reads through the tunnel succeed, and heartbeats arrive',
    };
  }
  const hasFailed = ({ probe }: Signals): boolean => probe?.ok === false && probe.failures >= 2;
  if (live.some((agent) => !working.includes(agent) && !hasFailed(agent))) return undefined;
  const blocked = beating[0]?.blocked;
  if (blocked) return { state: 'Degraded', reason: 'NewConnectionsBlocked', message: blocked.message };
  if (working.length > 0) {
    if (!working.every(heartbeatLost)) return undefined;
    return {
      state: 'Degraded',
      reason: 'HeartbeatLost',
      message: 'the tunnel works, but no heartbeat arrives',
    };
  }
  if (live.length > 0) return evaluateFailure(live);
  if (previous.state === 'Pending') return undefined;
  return {
    state: 'Offline',
    reason: 'NothingHeard',
    message: `no heartbeat and no tunnel for over ${formatSeconds(timers.detectionMs)}`,
  };
}

/** When every probe fails, only the agents' own reads since then tell whether tunnel or API server is at fault. */
function evaluateFailure(agents: Signals[]): Health | undefined {
  const failing = agents.flatMap(({ probe, ...agent }) => (probe?.ok === false ? [{ ...agent, probe }] : []));
  const since = Math.max(...failing.map(({ probe }) => probe.firstFailedAt));
  let apiFault: Fault | undefined;
  for (const { probe, check, dial } of failing) {
    if (probe.answered) apiFault = probe.fault;
    else if (!check || check.at <= since) continue;
    else if (check.fault) apiFault ??= check.fault;
    else {
      const { code, message } = dial ?? probe.fault;
      return {
        state: 'TunnelDown',
        reason: code,
        message: `the cluster is up, but its tunnel is not: ${message}`,
      };
    }
  }
  return (
    apiFault && {
      state: 'APIServerDown',
      reason: apiFault.code,
      message: `its agent cannot read its API server: ${apiFault.message}`,
    }
  );
}

export function isSilent({ state }: Pick<Health, 'state'>): boolean {
  return state === 'Pending' || state === 'Offline';
}

/** Whether signals that are no news can be left unevaluated until `nextChangeAt`, which keeps idle clusters cheap. */
export function isSettled({ state }: Health, { agents, now, timers }: Evidence): boolean {
  const isPrompt = ({ heartbeatAt = -Infinity, probe }: Signals): boolean =>
    now - heartbeatAt < timers.heartbeatLostMs &&
    probe?.ok === true &&
    now - probe.workedAt < timers.detectionMs;
  return state === 'Ready' && agents.length > 0 && agents.every(isPrompt);
}

/** Returns the next time at which the same signals may give another result, or infinity. */
export function nextChangeAt({ agents, now, workedAt, grace, timers }: Evidence): number {
  const { detectionMs, heartbeatLostMs, reprobeMs } = timers;
  const times = agents.flatMap(({ heardAt, heartbeatAt = -Infinity, probe, starvedUntil = -Infinity }) => [
    heartbeatAt + heartbeatLostMs,
    !probe ? -Infinity : probe.ok ? probe.workedAt + detectionMs : probe.firstFailedAt + reprobeMs,
    ...[heardAt, heartbeatAt, starvedUntil].map((at) => at + detectionMs),
  ]);
  times.push(workedAt + detectionMs, grace.until + detectionMs);
  // The millisecond makes sure that the limit has passed, whatever the rounding.
  return Math.min(...times.map((at) => at + 1).filter((at) => at > now));
}
