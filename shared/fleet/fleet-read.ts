import type { Clock } from '../base/clock.ts';
import type { ApiResource } from '../member/catalogue.ts';
import type { FleetEvent } from './fleet-event.ts';
import type { Gate } from './gate.ts';
import type { FleetQuery } from './query.ts';

/** What the clusters' shares of one request have in common. */
export interface FleetRead {
  query: FleetQuery;
  gate: Gate;
  clock: Clock;
  signal: AbortSignal;
  send(event: FleetEvent): Promise<void>;
  /** What the typed name stands for in the selected clusters, as far as is known. */
  meaningsElsewhere(typed: string): ApiResource[];
}
