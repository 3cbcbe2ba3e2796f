import { type Holder, type Place, placeTimers } from './place.ts';

export interface Situation {
  places: Place[];
  self: Holder;
  phase: 'starting' | 'active' | 'standby' | 'leaving';
  now: number;
  /** Until when it takes no offered place. */
  shunUntil: number;
  /** From 0 to 1. */
  random: number;
}

export type Move =
  | { type: 'write' | 'release'; place: Place }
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
    const until = own.seenAt + placeTimers.renewMs;
    return now >= until || own.holder?.tunnel !== self.tunnel
      ? { type: 'write', place: own }
      : { type: 'hold', until };
  }

  // Its holder is this pod before a restart, or the pod that this one replaces.
  const ownNodes = places.find(({ holder }) => holder?.node === self.node);
  if (ownNodes && phase === 'starting') return { type: 'write', place: ownNodes };

  const patienceMs = phase === 'standby' ? random * placeTimers.spreadMs : 0;
  const opensAt = ({ holder, seenAt }: Place): number => {
    if (!holder) return seenAt + patienceMs;
    const endsAt = seenAt + placeTimers.termMs;
    return (
      (holder.tunnel === 'unreachable' ? Math.min(Math.max(seenAt, shunUntil), endsAt) : endsAt) + patienceMs
    );
  };
  const candidates = ownNodes ? [ownNodes] : places;
  const open = candidates.filter((place) => opensAt(place) <= now);
  const place = open.find(({ holder }) => !holder) ?? open[0];
  return place ? { type: 'write', place } : { type: 'wait', until: Math.min(...candidates.map(opensAt)) };
}
