import type { ErrorCode } from '../base/errors.ts';
import type { ApiResource } from '../member/catalogue.ts';
import type { ListEvent } from '../member/member.ts';
import type { Ambiguity } from '../member/resolve-resource.ts';
import type { ClusterCoverage } from './coverage.ts';

/** What a cluster does not have. Of a stale one, that is only what it did not have then. */
export interface Gaps {
  /** Resources, as typed, that it does not serve. */
  unserved: string[];
  /** Named objects, as `resource/name` with the resource as typed. */
  absent: string[];
  ambiguous?: Ambiguity[];
  /** Whether the query's namespace exists. It is known only with `verify`, and only if the member tells. */
  hasNamespace?: boolean;
}

/** A fleet's answer as it streams. Clusters interleave, and each cluster's events are in order. */
export type FleetEvent =
  /** Begins the pages of one list, or of one named object. `target` is an index into the query's targets. */
  | { type: 'part'; cluster: string; target: number; resource: ApiResource }
  | (Exclude<ListEvent, { type: 'progress' }> & { cluster: string })
  /** The cluster's parts so far do not count. Remembered ones may follow. */
  | { type: 'void'; cluster: string }
  /** A cluster's last event. Its parts count unless it is missing. */
  | { type: 'done'; coverage: ClusterCoverage; gaps: Gaps }
  /** Sent at least every `waitingEveryMs`, so silence means that the connection is dead. */
  | { type: 'waiting'; clusters: string[] }
  /** The whole request has failed. */
  | { type: 'error'; code: ErrorCode; message: string }
  /** Without it, the answer was cut. `clusters` counts the `done` events. */
  | { type: 'end'; clusters: number; hidden: number };

export const waitingEveryMs = 500;
