import type { Logger } from 'pino';
import { type Backoff, backoffMs } from './backoff.ts';
import { type Clock, sleep } from './clock.ts';
import { FedError } from './errors.ts';

export type { Logger };

/** What every long-running part of the hub or the agent is given. */
export interface Runtime {
  clock: Clock;
  log: Logger;
  /** Aborts when the process stops, or the part that was given it must. */
  signal: AbortSignal;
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

/** Logs a repeated activity only when its outcome changes, so that a long outage takes two lines. */
export function outcomeLogger(log: Logger, activity: string): (error?: FedError) => void {
  let last: FedError | undefined;
  return (error) => {
    if (error?.code === last?.code) return;
    if (error) log.warn({ activity, reason: error.code }, `${activity} fails: ${error.message}`);
    else log.info({ activity }, `${activity} works again`);
    last = error;
  };
}
