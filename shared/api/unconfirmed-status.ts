/**
 * A stored status outlives the replica that wrote it, so good news is withdrawn once nothing confirms it. Bad news
 * stays, since no check can pass on it and its `since` says when the outage began.
 */
import { buildCondition, type Condition } from '../kube/objects.ts';
import {
  headlineOf,
  maxHistory,
  type MemberClusterStatus,
  servesData,
  type StateChange,
} from './member-cluster.ts';

/** With `maxHistory`, this keeps a status under about 15 kB. */
const maxMessageLength = 240;
const unconfirmedReasons = ['NoHub', 'NoOwner', 'NotHeardYet', 'HubOverloaded'] as const;

export interface Unconfirmed {
  reason: (typeof unconfirmedReasons)[number];
  message: string;
}

export function isUnconfirmed({ reason }: { reason: string }): boolean {
  return unconfirmedReasons.some((known) => known === reason);
}

/** Whether its `Unknown` stands in for a `Ready` or `Degraded`, and says nothing about the cluster itself. */
export function isWithdrawn(status: MemberClusterStatus | undefined): boolean {
  return status?.state === 'Unknown' && isUnconfirmed(status);
}

/** The status with the last confirmed state in place of a withdrawal. A replica routes and schedules by that state. */
export function lastConfirmed(status: MemberClusterStatus): MemberClusterStatus {
  const last = isWithdrawn(status) ? status.history?.findLast(({ state }) => servesData(state)) : undefined;
  return last ? { ...status, state: last.state, reason: last.reason, message: last.message } : status;
}

/** Returns the status to store from the wall time `atMs` on. */
export function withdrawStatus(
  status: MemberClusterStatus,
  cause: Unconfirmed,
  atMs: number,
): MemberClusterStatus {
  // `Pending` stays true, since a cluster cannot connect while no hub sees it.
  if (status.state === 'Pending') return status;
  const { history = [], conditions } = status;
  const withdrawal = { state: 'Unknown', ...cause } as const;
  const change = changeAfter(history.at(-1), withdrawal, atMs);
  const now = new Date(atMs).toISOString();
  const isGoodNews = servesData(status.state) || isWithdrawn(status);
  const unknown = { reason: withdrawal.state, message: cause.message };
  return {
    ...status,
    ...(isGoodNews && { ...withdrawal, since: isWithdrawn(status) ? status.since : now }),
    conditions: conditions?.map((condition) =>
      isGoodNews || condition.status === 'True' ? withdrawCondition(condition, unknown, now) : condition,
    ),
    history: change ? [...history, change].slice(-maxHistory) : history,
  };
}

export function withdrawCondition<Type extends string>(
  condition: Condition<Type>,
  cause: Pick<Condition, 'reason' | 'message'>,
  now: string,
): Condition<Type> {
  return buildCondition({ ...condition, ...cause, status: 'Unknown' }, [condition], now);
}

/** The history's next entry, if this is a change. `atMs` is moved past the newest entry if a clock has gone back. */
export function changeAfter(
  newest: StateChange | undefined,
  { state, reason, message }: Omit<StateChange, 'at'>,
  atMs: number,
): StateChange | undefined {
  // The reason of an outage may differ with every retry, and would push everything else out.
  const isSame = newest && headlineOf(newest) === headlineOf({ state, reason });
  if (isSame && (state !== 'Degraded' || reason === newest.reason)) return undefined;
  const at = new Date(Math.max(atMs, newest ? Date.parse(newest.at) + 1 : 0)).toISOString();
  const short = message.length > maxMessageLength ? `${message.slice(0, maxMessageLength - 1)}…` : message;
  return { at, state, reason, message: short };
}
