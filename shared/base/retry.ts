import { FedError } from './errors.ts';
import { outcomeLogger, type Runtime, sleep } from './runtime.ts';

/** Every delay is jittered, so that clients that failed together retry apart. */
export interface Backoff {
  /** The longest delay before the first retry. It doubles with each retry. */
  initialMs: number;
  maxMs: number;
  /** The share of a delay that may be taken off at random: above 0, and at most 1. The default is a half. */
  jitter?: number;
}

/** `retries` counts the earlier retries in a row, so it is 0 after the first failure. */
export function backoffMs(
  { initialMs, maxMs, jitter = 0.5 }: Backoff,
  retries: number,
  random = Math.random(),
): number {
  return Math.min(initialMs * 2 ** retries, maxMs) * (1 - jitter + jitter * random);
}

/** A retry each second delays a start little, and does not press an API server that is coming up. */
export const retryBackoff: Backoff = { initialMs: 1000, maxMs: 1000, jitter: 0.2 };

/** For what the process cannot go on without: an outage must not make it exit. Only the signal ends the retries. */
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
