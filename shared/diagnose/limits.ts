import type { Timers } from '../time/timers.ts';

/** How long an agent waits in each of its checks, which run side by side. Capped, as a person is waiting. */
export function examTimeoutMs({ newConnectionTimeoutMs }: Timers): number {
  return Math.min(newConnectionTimeoutMs, 8000);
}

/** More than the sum of the hub's own deadlines for one cluster, at any interval. */
export const hubAnswerMs = 45_000;
