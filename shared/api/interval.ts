import { parseDuration } from '../time/duration.ts';
import { defaultIntervalMs, maxIntervalMs, minIntervalMs } from '../time/timers.ts';

/** A stored `interval` setting in milliseconds. */
export function intervalMsOf(setting: string | undefined): number {
  if (!setting) return defaultIntervalMs;
  return Math.min(Math.max(parseDuration(setting, 'interval'), minIntervalMs), maxIntervalMs);
}
