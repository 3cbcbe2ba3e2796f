import { type Logger, pino } from 'pino';
import { FedError } from './fed-error.ts';
import { type Clock, sleep } from './time/clock.ts';

export type { Logger };

export function createLogger(): Logger {
  return pino({
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  });
}

/** Logs an activity that repeats only when its outcome changes, so a long outage is two lines. */
export function outcomeLogger(log: Logger, activity: string): (error?: FedError) => void {
  let last: FedError | undefined;
  return (error) => {
    if (error?.code === last?.code) return;
    if (error) log.warn({ reason: error.code }, `${activity} fails: ${error.message}`);
    else log.info(`${activity} works again`);
    last = error;
  };
}

export interface Runtime {
  clock: Clock;
  log: Logger;
  /** Aborts when the process stops. */
  signal: AbortSignal;
}

const retryMs = 1000;

/** For what the process cannot go on without. An API server that is away must not make it exit. */
export async function persist<T>(
  { clock, log, signal }: Runtime,
  activity: string,
  attempt: () => Promise<T>,
): Promise<T> {
  const logOutcome = outcomeLogger(log, activity);
  for (;;) {
    signal.throwIfAborted();
    try {
      const result = await attempt();
      logOutcome();
      return result;
    } catch (error) {
      signal.throwIfAborted();
      logOutcome(FedError.from(error));
      await sleep(clock, retryMs, signal);
    }
  }
}
