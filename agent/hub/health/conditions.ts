import { type Condition, headlineOf, servesData } from '../../../shared/api/member-cluster.ts';
import type { Verdict } from './judge-health.ts';

/** The two paths, which the state alone does not settle while the API server is down. */
export interface Paths {
  heartbeat: boolean;
  tunnel: boolean;
}

/** The standard conditions, for `kubectl wait`. */
export function conditionsOf(
  verdict: Verdict,
  paths: Paths,
  previous: Condition[],
  now: string,
): Condition[] {
  const { state, reason, message } = verdict;
  const silent = state === 'Pending' || state === 'Offline';
  const apiDown = state === 'APIServerDown';
  const isUnknown = state === 'Unknown';
  const facts: [Condition['type'], boolean | undefined, string][] = [
    ['Ready', state === 'Ready', message],
    ['Heartbeat', apiDown ? paths.heartbeat : !silent && reason !== 'HeartbeatLost', 'heartbeats arrive'],
    ['Tunnel', apiDown ? paths.tunnel : servesData(state), 'the tunnel carries requests'],
    ['APIServer', silent ? undefined : !apiDown, 'the API server answers reads'],
  ];
  return facts.map(([type, judged, fact]) => {
    const holds = isUnknown ? undefined : judged;
    const status = holds === undefined ? 'Unknown' : holds ? 'True' : 'False';
    const before = previous.find((condition) => condition.type === type && condition.status === status);
    return {
      type,
      status,
      reason: holds ? 'Working' : headlineOf(verdict),
      message: holds ? fact : message,
      lastTransitionTime: before?.lastTransitionTime ?? now,
    };
  });
}
