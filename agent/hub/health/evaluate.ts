import {
  type ClusterCondition,
  headlineOf,
  type Health,
  type MemberClusterStatus,
  servesData,
} from '../../../shared/api/member-cluster.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { buildCondition } from '../../../shared/kube/objects.ts';
import type { Fault } from '../../../shared/tunnel/messages.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { Signals } from '../links/index.ts';

export interface Evidence {
  agents: Signals[];
  previous: Health;
  now: number;
  /** The grace period lasts for one detection time from here. This may be in the future. */
  graceFrom: number;
  /** When agents should have found their new routes, after the last change of the replicas. */
  reroutedAt: number;
  timers: Timers;
  /** The name of a replica that we cannot reach, and that the agents may be connected to. */
  unreachableReplica?: string;
}

/** Where the signals prove nothing, this returns `previous` itself, and callers compare by identity. */
export function evaluateHealth(evidence: Evidence): Health {
  const { agents, previous, now, reroutedAt, timers, unreachableReplica } = evidence;
  const live = agents.filter(({ heardAt }) => now - heardAt < timers.detectionMs);
  const working = live.flatMap((agent) => (agent.probe?.ok ? [{ ...agent, probedAt: agent.probe.at }] : []));
  // The gap is measured up to the probe, so that losing both paths at once is not first taken for losing one.
  const heartbeatLost = (agent: (typeof working)[number]): boolean =>
    agent.probedAt - (agent.heartbeatAt ?? agent.firstHeardAt) > timers.heartbeatLostMs;
  const beating = working.filter((agent) => agent.heartbeatAt !== undefined && !heartbeatLost(agent));

  if (beating.some(({ blocked }) => !blocked)) {
    return {
      state: 'Ready',
      reason: 'Ready',
      message: 'reads through the tunnel succeed, and heartbeats arrive',
    };
  }
  if (live.some(({ probe }) => !probe || (!probe.ok && probe.failures < 2))) return previous;
  // The tunnel works, and while agents are rerouted the other failures may be the hub's own fault.
  if (working.length > 0 && previous.state === 'Ready' && now - reroutedAt < timers.dialTimeoutMs)
    return previous;
  const blocked = beating[0]?.blocked;
  if (blocked) return { state: 'Degraded', reason: 'NewConnectionsBlocked', message: blocked.message };
  if (working.length > 0) {
    if (!working.every(heartbeatLost) || (isInGrace(evidence) && previous.state === 'Ready')) return previous;
    return {
      state: 'Degraded',
      reason: 'HeartbeatLost',
      message: 'the tunnel works, but no heartbeat arrives',
    };
  }

  if (isInGrace(evidence)) return previous;
  if (live.length > 0) return evaluateFailure(live) ?? previous;
  if (previous.state === 'Pending') return previous;
  if (unreachableReplica !== undefined && previous.state !== 'Offline') {
    return {
      state: 'Unknown',
      reason: 'ReplicaUnheard',
      message: `nothing is heard of it, but neither of hub replica ${unreachableReplica}`,
    };
  }
  return {
    state: 'Offline',
    reason: 'NothingHeard',
    message: `no heartbeat and no tunnel for over ${formatSeconds(timers.detectionMs)}`,
  };
}

/** Returns when the cluster was lost, if the signals say that it is and only the grace period keeps its state. */
export function lostDuringGraceAt(evidence: Evidence): number | undefined {
  if (!isInGrace(evidence)) return undefined;
  const { agents, now, timers } = evidence;
  const lostAt = agents.map(({ heardAt, probe }) => {
    if (probe?.ok === false && probe.failures >= 2) return Math.min(heardAt, probe.firstFailedAt);
    return now - heardAt >= timers.detectionMs ? heardAt : undefined;
  });
  if (lostAt.length === 0) return now;
  return lostAt.every((at) => at !== undefined) ? Math.max(...lostAt) : undefined;
}

/** Agents need the detection time to find a hub that has just started, on each of their paths. */
function isInGrace({ now, graceFrom, timers }: Evidence): boolean {
  return now - graceFrom < timers.detectionMs;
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

export function unknownStatus(health: Health, since: string): MemberClusterStatus {
  return {
    ...health,
    since,
    conditions: conditionsOf(health, { heartbeat: false, tunnel: false }, [], since),
  };
}

/** Builds the conditions for `kubectl wait`. While the API server is down, only `paths` shows what still works. */
export function conditionsOf(
  health: Health,
  paths: { heartbeat: boolean; tunnel: boolean },
  previous: ClusterCondition[],
  now: string,
): ClusterCondition[] {
  const { state, reason, message } = health;
  const silent = isSilent(health);
  const apiDown = state === 'APIServerDown';
  const isUnknown = state === 'Unknown';
  const facts: [ClusterCondition['type'], boolean | undefined, string][] = [
    ['Ready', state === 'Ready', message],
    ['Heartbeat', apiDown ? paths.heartbeat : !silent && reason !== 'HeartbeatLost', 'heartbeats arrive'],
    ['Tunnel', apiDown ? paths.tunnel : servesData(state), 'the tunnel carries requests'],
    ['APIServer', silent ? undefined : !apiDown, 'the API server answers reads'],
  ];
  return facts.map(([type, known, fact]) => {
    const holds = isUnknown ? undefined : known;
    const status = holds === undefined ? 'Unknown' : holds ? 'True' : 'False';
    const why = holds ? { reason: 'Working', message: fact } : { reason: headlineOf(health), message };
    return buildCondition({ type, status, ...why }, previous, now);
  });
}
