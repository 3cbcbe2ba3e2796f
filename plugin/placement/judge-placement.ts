import { servesData } from '../../shared/api/member-cluster.ts';
import { type BoundCluster, type Placement, rebalanceAnnotation } from '../../shared/api/placement.ts';
import { isUnconfirmed } from '../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { LiveFleet } from './look-at-fleet.ts';

export interface Verdict {
  state: 'Ready' | 'NotReady' | 'Pending' | 'Deleting' | 'Stale' | 'Unknown';
  /** Why it is not Ready. */
  message: string;
  /** The binding, with `stale` on every count that nobody is keeping current. */
  clusters: BoundCluster[];
}

/** A stored `Ready` counts only if it is about this spec, a hub answers, and that hub can see every bound cluster. */
export function judgePlacement({ metadata, status = {} }: Placement, live: LiveFleet): Verdict {
  // A hub that has just started answers before it has looked at every Placement again.
  const isWithdrawn = status.conditions?.some(isUnconfirmed);
  const clusters = (status.clusters ?? []).map((bound) => {
    if (live instanceof FedError || isWithdrawn) return { ...bound, stale: true };
    const state = live.find((cluster) => cluster.metadata.name === bound.name)?.status?.state;
    return bound.stale || !state || servesData(state)
      ? bound
      : { ...bound, stale: true, message: `it is ${state}` };
  });
  const verdict = (state: Verdict['state'], message: string): Verdict => ({ state, message, clusters });
  if (live instanceof FedError) return verdict('Unknown', 'no hub confirms this status');
  if (metadata.deletionTimestamp) return verdict('Deleting', 'its copies are being removed');
  if (isWithdrawn) return verdict('Unknown', 'the hub has not confirmed this status yet');
  const token = metadata.annotations?.[rebalanceAnnotation];
  const conditions = ['Scheduled', 'Applied', 'Ready'].map((type) =>
    status.conditions?.find((condition) => condition.type === type),
  );
  const cause = conditions.find((condition) => condition && condition.status !== 'True');
  const isSeen = status.observedGeneration === metadata.generation;
  if (!isSeen || (token && token !== status.rebalanced && !cause))
    return verdict('Pending', 'the hub has not acted on the latest change');
  const stale = clusters.filter((bound) => bound.stale).map(({ name }) => name);
  if (stale.length > 0) return verdict('Stale', `the hub cannot see ${stale.join(', ')}`);
  if (cause) return verdict('NotReady', cause.message || cause.reason);
  return conditions.every(Boolean)
    ? verdict('Ready', '')
    : verdict('Pending', 'the hub has not judged it yet');
}
