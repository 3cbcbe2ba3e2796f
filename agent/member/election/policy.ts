/**
 * The rules of the election, as pure functions. There are two slots, each a Lease, and their holders are the active pods.
 *
 * The rules aim at two active pods on different nodes, and err towards more: an extra tunnel is harmless, so this is not
 * a lock. Writes are conditional, so when several pods claim a slot, one wins. No pod reads a Lease's times: a term runs
 * on the observer's own clock, from when it first saw that version.
 */
import type { Backoff } from '../../../shared/base/retry.ts';

/** The names of the Leases. With two, a query has another tunnel at once when a pod or a node is lost. */
export const slotNames = ['fed-agent-1', 'fed-agent-2'];

export const electionTimers = {
  /** The time between a holder's writes. Two may fail before its term ends. */
  renewMs: 5000,
  /** A slot that has not changed for this long is open. With `spreadMs` and a dial, it is filled within 30 s. */
  termMs: 15_000,
  /** Standbys wait a random part of this before a claim, so most see the winner's write and send none. */
  spreadMs: 1000,
  /** A holder that has had no tunnel for this long offers its slot. A restart of the hub takes less. */
  offerAfterMs: 10_000,
  /** A pod that lost its slot without a tunnel leaves offered slots to the other nodes for this long. */
  cooldownMs: 60_000,
  /** A pod that leaves concludes after this long that there is no standby. */
  claimWaitMs: 1500,
  /** The longest drain: a claim and a dial, and well within the pod's grace period of 30 s. */
  drainMs: 10_000,
  /** While the Leases fail, a standby lists the first pods this often. Every node may be doing so. */
  fallbackEveryMs: 60_000,
} as const;

/**
 * The wait is 1 to 2 s, so that not every node retries at once when an API server returns. Only standbys back off
 * further, since thousands of them may be asking a server that is already in trouble.
 */
export const electionBackoff: Backoff = { initialMs: 2000, maxMs: 16_000 };

export const tunnelStates = ['dialing', 'up', 'unreachable'] as const;

export interface Holder {
  /** The ID of one run of one pod. */
  id: string;
  node: string;
  /** `unreachable` offers the slot to a standby. */
  tunnel: (typeof tunnelStates)[number];
}

export interface LeaseSlot {
  name: string;
  resourceVersion?: string;
  holder?: Holder;
  /** When this pod first saw that version, on its own monotonic clock. */
  seenAt: number;
}

export interface Situation {
  slots: LeaseSlot[];
  self: Holder;
  phase: 'starting' | 'active' | 'standby' | 'leaving';
  now: number;
  /** This pod takes no offered slot before this time. */
  cooldownUntil: number;
  /** A number from 0 to 1. */
  random: number;
}

type Move =
  | { type: 'write' | 'release'; slot: LeaseSlot }
  /** There is nothing to do before `until`, unless something changes. */
  | { type: 'hold' | 'wait'; until: number };

export function nextMove({ slots, self, phase, now, cooldownUntil, random }: Situation): Move {
  const own = slots.find(({ holder }) => holder?.id === self.id);
  if (phase === 'leaving') return own ? { type: 'release', slot: own } : { type: 'wait', until: Infinity };
  if (own) {
    const until = own.seenAt + electionTimers.renewMs;
    return now >= until || own.holder?.tunnel !== self.tunnel
      ? { type: 'write', slot: own }
      : { type: 'hold', until };
  }

  // The holder on this node is this pod before a restart, or the pod that this one replaces.
  const sameNode = slots.find(({ holder }) => holder?.node === self.node);
  if (sameNode && phase === 'starting') return { type: 'write', slot: sameNode };

  const delayMs = phase === 'standby' ? random * electionTimers.spreadMs : 0;
  const opensAt = ({ holder, seenAt }: LeaseSlot): number => {
    if (!holder) return seenAt + delayMs;
    const endsAt = seenAt + electionTimers.termMs;
    return (
      (holder.tunnel === 'unreachable' ? Math.min(Math.max(seenAt, cooldownUntil), endsAt) : endsAt) + delayMs
    );
  };
  const candidates = sameNode ? [sameNode] : slots;
  const open = candidates.filter((slot) => opensAt(slot) <= now);
  const slot = open.find(({ holder }) => !holder) ?? open[0];
  return slot ? { type: 'write', slot } : { type: 'wait', until: Math.min(...candidates.map(opensAt)) };
}

interface DrainState {
  slots: LeaseSlot[];
  id: string;
  elapsedMs: number;
  hasTunnel: boolean;
  hasStreams: boolean;
}

/** A draining pod may close its tunnel once that costs nothing, or once waiting would gain nothing. */
export function mayLeave({ slots, id, elapsedMs, hasTunnel, hasStreams }: DrainState): boolean {
  if (elapsedMs >= electionTimers.drainMs) return true;
  const holders = slots.flatMap(({ holder }) => holder ?? []);
  const others = holders.filter((holder) => holder.id !== id);
  const waited = elapsedMs >= electionTimers.claimWaitMs;
  if (!hasTunnel) return waited || others.length === holders.length;
  if (others.length < slots.length && !waited) return false;
  if (others.some(({ tunnel }) => tunnel === 'dialing')) return false;
  // The hub moves the streams only if another tunnel works.
  return !hasStreams || !others.some(({ tunnel }) => tunnel === 'up');
}
