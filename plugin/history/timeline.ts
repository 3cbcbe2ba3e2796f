import { maxHistory, type StateChange } from '../../shared/api/member-cluster.ts';

export interface Span extends StateChange {
  /** Absent while the state lasts. */
  until?: string;
}

export interface Timeline {
  name: string;
  /** Oldest first, from the state that held at the start of the period. */
  changes: Span[];
  /** The hub may have dropped changes of the period. */
  truncated: boolean;
}

export function timelineOf(name: string, history: StateChange[], fromMs: number): Timeline {
  const changes = history
    .map((change, index) => ({ ...change, until: history[index + 1]?.at }))
    .filter(({ until }) => until === undefined || Date.parse(until) > fromMs);
  const [oldest] = history;
  const truncated = history.length >= maxHistory && oldest !== undefined && Date.parse(oldest.at) > fromMs;
  return { name, changes, truncated };
}
