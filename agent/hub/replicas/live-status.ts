import type { HealthState, LiveStatus } from '../../../shared/api/member-cluster.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { conditionsOf } from '../health/conditions.ts';
import type { FleetEntry } from '../membership/fleet-entry.ts';

interface StatusAnswer {
  status: LiveStatus;
  isProven: boolean;
}

/** The owner's verdict of this moment. One that nobody is keeping current is `Unknown`, whatever is stored. */
export async function liveStatus(
  { cluster, member }: FleetEntry,
  withHistory: boolean,
  signal: AbortSignal,
): Promise<LiveStatus> {
  try {
    return (await member.ask<StatusAnswer>('status', withHistory, signal)).status;
  } catch (error) {
    signal.throwIfAborted();
    const verdict = { state: 'Unknown', reason: 'NoOwner', message: FedError.from(error).message } as const;
    const since = new Date().toISOString();
    const conditions = conditionsOf(verdict, { heartbeat: false, tunnel: false }, [], since);
    return {
      ...cluster.status,
      ...verdict,
      since,
      conditions,
      owner: undefined,
      nodes: [],
      history: withHistory ? [...cluster.history.changes, { ...verdict, at: since }] : undefined,
    };
  }
}

/** The state to act on. It is `Unknown` if the cluster may have recovered without its owner's knowledge. */
export async function provenState({ member }: FleetEntry, signal: AbortSignal): Promise<HealthState> {
  try {
    const { status, isProven } = await member.ask<StatusAnswer>('status', false, signal);
    return isProven ? status.state : 'Unknown';
  } catch {
    signal.throwIfAborted();
    return 'Unknown';
  }
}
