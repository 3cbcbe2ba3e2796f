import type { Check, CheckId, Hop } from '../../../shared/api/checks.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { version } from '../../../shared/base/version.ts';
import { failed, failedWith, passed, skipped, took, warned } from '../../../shared/diagnose/check.ts';
import { inOrder, isFailure } from '../../../shared/diagnose/diagnosis.ts';
import { errorOf } from '../../../shared/tunnel/messages.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { Signals } from '../health/judge-health.ts';
import type { Testimony } from './ask-agent.ts';
import { type Cut, judgeCuts } from './judge-cuts.ts';

export interface Evidence extends Testimony {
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
export function judgeAgent(evidence: Evidence): Check[] {
  const { agent, found, payload, signals, cuts, agentVersion, now } = evidence;
  const own = agentsOwn.map(([id, hop]) => {
    const check = found.find((candidate) => candidate.id === id);
    const fault = id === 'api-read' && signals.check?.fault;
    return (
      check ??
      (fault ? failedWith({ id, hop }, errorOf(fault)) : skipped({ id, hop }, 'the agent has not reported'))
    );
  });
  const heartbeat = judgeHeartbeat(evidence);
  const versionSubject = { id: 'version', hop: 'agent' } as const;
  const checks = inOrder([
    agent,
    ...own,
    judgeNewConnections(evidence, heartbeat),
    judgeRoundTrip(evidence),
    payload,
    judgeCuts(cuts, now),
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

function judgeRoundTrip({ roundTrip, found, signals: { dial } }: Evidence): Check {
  if (roundTrip.reason !== 'TunnelDown' || found.length > 0 || !dial) return roundTrip;
  return failedWith(
    roundTrip,
    errorOf({ ...dial, message: `no tunnel is open; the agent last reported: ${dial.message}` }),
  );
}

function judgeHeartbeat({ found, signals, timers, now }: Evidence): Check {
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
function judgeNewConnections({ found, roundTrip }: Evidence, heartbeat: Check): Check {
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
