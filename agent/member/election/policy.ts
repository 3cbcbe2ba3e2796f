/** Two, so that a query has another tunnel at once when a pod or a node is lost. Each is a Lease of that name. */
export const slotNames = ['fed-agent-1', 'fed-agent-2'];

export const electionTimers = {
  /** Between a holder's writes. Two may fail before its term ends. */
  renewMs: 5000,
  /** A place that has not changed for this long is open. With `spreadMs` and a dial, it is filled within 30 s. */
  termMs: 15_000,
  /** Standbys wait a random part of this before a claim, so most see the winner's write and send none. */
  spreadMs: 1000,
  /** A holder that has had no tunnel for this long offers its place. Longer than a restart of the hub. */
  offerAfterMs: 10_000,
  /** A pod that lost its place without a tunnel leaves offered places to the other nodes for this long. */
  shunMs: 60_000,
  /** A pod that leaves concludes after this long that there is no standby. */
  claimWaitMs: 1500,
  /** The longest drain: a claim and a dial, and well within the pod's grace period of 30 s. */
  drainMs: 10_000,
} as const;

export const tunnelStates = ['dialing', 'up', 'unreachable'] as const;

export interface Holder {
  /** One run of one pod. */
  id: string;
  node: string;
  /** `unreachable` offers the place to a standby. */
  tunnel: (typeof tunnelStates)[number];
}

/** The right to be active. */
export interface LeaseSlot {
  name: string;
  /** Absent until its Lease is made. */
  resourceVersion?: string;
  holder?: Holder;
  /** When this pod first saw that version, on its own monotonic clock. The Lease's times are never read. */
  seenAt: number;
}

export interface Situation {
  places: LeaseSlot[];
  self: Holder;
  phase: 'starting' | 'active' | 'standby' | 'leaving';
  now: number;
  /** Until when it takes no offered place. */
  shunUntil: number;
  /** From 0 to 1. */
  random: number;
}

export type Move =
  | { type: 'write' | 'release'; place: LeaseSlot }
  /** Nothing is to be done before `until`, unless something changes. */
  | { type: 'hold' | 'wait'; until: number };

/**
 * One step of the election. It aims at two active pods on different nodes, and errs towards more: an extra
 * tunnel is harmless, so this is no lock. Writes are conditional, so of several pods that claim a place one wins.
 */
export function nextMove({ places, self, phase, now, shunUntil, random }: Situation): Move {
  const own = places.find(({ holder }) => holder?.id === self.id);
  if (phase === 'leaving') return own ? { type: 'release', place: own } : { type: 'wait', until: Infinity };
  if (own) {
    const until = own.seenAt + electionTimers.renewMs;
    return now >= until || own.holder?.tunnel !== self.tunnel
      ? { type: 'write', place: own }
      : { type: 'hold', until };
  }

  // Its holder is this pod before a restart, or the pod that this one replaces.
  const ownNodes = places.find(({ holder }) => holder?.node === self.node);
  if (ownNodes && phase === 'starting') return { type: 'write', place: ownNodes };

  const patienceMs = phase === 'standby' ? random * electionTimers.spreadMs : 0;
  const opensAt = ({ holder, seenAt }: LeaseSlot): number => {
    if (!holder) return seenAt + patienceMs;
    const endsAt = seenAt + electionTimers.termMs;
    return (
      (holder.tunnel === 'unreachable' ? Math.min(Math.max(seenAt, shunUntil), endsAt) : endsAt) + patienceMs
    );
  };
  const candidates = ownNodes ? [ownNodes] : places;
  const open = candidates.filter((place) => opensAt(place) <= now);
  const place = open.find(({ holder }) => !holder) ?? open[0];
  return place ? { type: 'write', place } : { type: 'wait', until: Math.min(...candidates.map(opensAt)) };
}

export interface Departure {
  places: LeaseSlot[];
  id: string;
  /** Since the drain began. */
  elapsedMs: number;
  hasTunnel: boolean;
  hasStreams: boolean;
}

/** Whether a pod that drains may close its tunnel: when that costs nothing, or waiting would gain nothing. */
export function mayLeave({ places, id, elapsedMs, hasTunnel, hasStreams }: Departure): boolean {
  if (elapsedMs >= electionTimers.drainMs) return true;
  const holders = places.flatMap(({ holder }) => holder ?? []);
  const others = holders.filter((holder) => holder.id !== id);
  const waited = elapsedMs >= electionTimers.claimWaitMs;
  if (!hasTunnel) return waited || others.length === holders.length;
  if (others.length < places.length && !waited) return false;
  if (others.some(({ tunnel }) => tunnel === 'dialing')) return false;
  // The hub moves the streams only if another tunnel works.
  return !hasStreams || !others.some(({ tunnel }) => tunnel === 'up');
}
