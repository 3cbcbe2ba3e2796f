import {
  type ClusterCondition,
  headlineOf,
  type Health,
  type MemberClusterStatus,
  servesData,
} from '../../../shared/api/member-cluster.ts';
import { buildCondition, timeNow } from '../../../shared/kube/objects.ts';
import type { LinkTable } from '../links/index.ts';
import { isSilent } from './evaluate.ts';

interface Facts {
  links: LinkTable;
  owner?: string;
  hasHeartbeat?: boolean;
  isConfirmed?: boolean;
  /** The wall time at which the state began, if it is new. */
  sinceMs?: number;
}

/** Builds the status that shows a cluster's health. What the signals do not tell is kept from `before`. */
export function statusOf(
  health: Health,
  before: MemberClusterStatus | undefined,
  { links, owner, hasHeartbeat = false, isConfirmed, sinceMs }: Facts,
): MemberClusterStatus {
  const { state } = health;
  const refusal = isSilent(health) ? links.refusal : undefined;
  const shown = {
    state,
    reason: refusal?.code ?? health.reason,
    message: refusal?.message ?? health.message,
  };
  const { agents } = links;
  const newest = agents.at(-1);
  const hasTunnel = agents.some(({ signals: { probe } }) => probe?.ok === true || probe?.answered === true);
  const now = timeNow();
  const isAsBefore = !isConfirmed && before?.state === state && before.reason === shown.reason;
  return {
    ...shown,
    since:
      before && headlineOf(before) === headlineOf(shown)
        ? before.since
        : new Date(sinceMs ?? now).toISOString(),
    kubernetesVersion: newest?.report?.kubernetesVersion ?? before?.kubernetesVersion,
    owner,
    agentVersion: newest?.claims.version ?? before?.agentVersion,
    conditions: isAsBefore
      ? before.conditions
      : conditionsOf(shown, { heartbeat: hasHeartbeat, tunnel: hasTunnel }, before?.conditions ?? [], now),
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
