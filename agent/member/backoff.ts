import { mismatchRetryMs, type Timers } from '../../shared/tunnel/timers.ts';

/**
 * The wait before a dial, after `failures` earlier ones in a row. It is spread from the first, so a hub that
 * restarts is not met by its whole fleet at once. The first fits between two probes, so a blip flips no state.
 */
export function backoffMs(failures: number, timers: Timers, random: number): number {
  return random * Math.min(0.4 * timers.reprobeMs * 2 ** failures, timers.maxBackoffMs);
}

/** The wait after a `VersionMismatch`. It is spread, since an upgrade of the hub refuses a whole fleet at once. */
export function mismatchBackoffMs(timers: Timers, random: number): number {
  return Math.max(mismatchRetryMs * (1 + random / 4), timers.intervalMs);
}
