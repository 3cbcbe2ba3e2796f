import { parseDuration } from '../base/duration.ts';

/** A stored `interval` setting in milliseconds. */
export function intervalMsOf(setting: string | undefined): number {
  if (!setting) return defaultIntervalMs;
  return Math.min(Math.max(parseDuration(setting, 'interval'), minIntervalMs), maxIntervalMs);
}

export const defaultIntervalMs = 2500;

export const minIntervalMs = 1000;

export const maxIntervalMs = 3_600_000;
