import type { Clock } from '../../../shared/base/runtime.ts';
import type { Rows, Update } from '../../client/fleet/cluster-view.ts';
import type { Goal } from './goal.ts';
import type { Standings } from './standing.ts';

/** One wait, for objects or for clusters. */
export interface Task {
  goal: Goal;
  minClusters?: number;
  /** With 0, the fleet is read once. */
  timeoutMs: number;
  /** How long one cluster may make no progress in one read. */
  silenceMs: number;
  /** The clusters are contexts, which neither join nor leave. */
  isDirect: boolean;
  clock: Clock;
  onProgress(standings: Standings): void;
  /** Tells of an outage as it begins or ends. */
  report(update: Exclude<Update, Rows>): void;
}
