import type { Timers } from '../../shared/time/timers.ts';

/**
 * The wait before a dial, after `failures` earlier ones in a row. It is spread from the first, so a hub that
 * restarts is not met by its whole fleet at once. The first fits between two probes, so a blip flips no state.
 */
export function backoffMs(failures: number, timers: Timers, random: number): number {
  return random * Math.min(0.8 * timers.reprobeMs * 2 ** failures, timers.maxBackoffMs);
}
