import type { FleetWatchEvent } from '../../shared/fleet/fleet-watch-event.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { watchFleet } from '../../shared/fleet/watch-fleet.ts';
import type { Clock } from '../../shared/time/clock.ts';
import type { ContextMember } from './context-member.ts';
import { openGate } from './list-contexts.ts';

/** Follows every context, each on its own clock, until the reader stops. */
export function watchContexts(
  contexts: ContextMember[],
  query: FleetQuery,
  clock: Clock,
): AsyncIterable<FleetWatchEvent> {
  for (const member of contexts) member.isWatched = true;
  const members = contexts.map((member) => ({ member, id: member.name, exact: true, clock: member.clock }));
  return watchFleet({
    members: () => members,
    query,
    gate: openGate,
    clock,
    signal: new AbortController().signal,
  });
}
