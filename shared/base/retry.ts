import { FedError } from './errors.ts';
import { outcomeLogger, type Runtime } from './runtime.ts';
import { sleep } from './time.ts';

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

/** About once a second: a start is delayed by no more, and an API server that is coming up is not pressed. */
export const retryBackoff: Backoff = { initialMs: 1000, maxMs: 1000, jitter: 0.2 };

/**
 * Retries what the process cannot go on without, since an API server that is down must not make it exit.
 * It rejects only with the signal's reason.
 */
export async function retryForever<T>(
  { clock, log, signal }: Runtime,
  activity: string,
  attempt: () => Promise<T>,
): Promise<T> {
  const logOutcome = outcomeLogger(log, activity);
  for (let retries = 0; ; retries++) {
    signal.throwIfAborted();
    try {
      const result = await attempt();
      logOutcome();
      return result;
    } catch (error) {
      signal.throwIfAborted();
      logOutcome(FedError.from(error));
      await sleep(clock, backoffMs(retryBackoff, retries), signal);
    }
  }
}
