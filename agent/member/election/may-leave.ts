import { type Place, placeTimers } from './place.ts';

export interface Departure {
  places: Place[];
  id: string;
  /** Since the drain began. */
  elapsedMs: number;
  hasTunnel: boolean;
  hasStreams: boolean;
}

/** Whether a pod that drains may close its tunnel: when that costs nothing, or waiting would gain nothing. */
export function mayLeave({ places, id, elapsedMs, hasTunnel, hasStreams }: Departure): boolean {
  if (elapsedMs >= placeTimers.drainMs) return true;
  const holders = places.flatMap(({ holder }) => holder ?? []);
  const others = holders.filter((holder) => holder.id !== id);
  const waited = elapsedMs >= placeTimers.claimWaitMs;
  if (!hasTunnel) return waited || others.length === holders.length;
  if (others.length < places.length && !waited) return false;
  if (others.some(({ tunnel }) => tunnel === 'dialing')) return false;
  // The hub moves the streams only if another tunnel works.
  return !hasStreams || !others.some(({ tunnel }) => tunnel === 'up');
}
