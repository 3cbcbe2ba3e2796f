/** A policy for exponential backoff. Every delay is jittered, so that clients that failed together retry apart. */
export interface Backoff {
  /** The longest delay before the first retry. It doubles with each retry. */
  initialMs: number;
  /** No delay is ever longer. */
  maxMs: number;
  /** The share of a delay that may be taken off at random: above 0, and at most 1. The default is a half. */
  jitter?: number;
}

/** The delay before a retry. `retries` counts the earlier ones in a row, so it is 0 after the first failure. */
export function backoffMs(
  { initialMs, maxMs, jitter = 0.5 }: Backoff,
  retries: number,
  random = Math.random(),
): number {
  return Math.min(initialMs * 2 ** retries, maxMs) * (1 - jitter + jitter * random);
}
