import { type DestinationStream, type Logger, pino } from 'pino';
import { type Clock, sleep } from './clock.ts';
import { FedError } from './errors.ts';
import { limitRepeats, type RepeatLimit } from './logger.ts';

export type { Logger };

/** Its timers keep no process alive, and what it holds back is written at the exit. */
function processLimit(): RepeatLimit {
  const limit = limitRepeats({
    after(ms, call) {
      const timer = setTimeout(call, ms).unref();
      return () => clearTimeout(timer);
    },
  });
  process.once('exit', () => limit.flush());
  return limit;
}

/**
 * JSON lines, with repeats rate-limited. Lines repeat each other if they have the same `activity` field, whatever
 * they say of it, or else the same message and `cluster`. A change of `state` is always written: the
 * health timers bound those, and this is their only whole record.
 */
export function createLogger(limit = processLimit(), destination?: DestinationStream): Logger {
  return pino(
    {
      hooks: {
        logMethod([first, second], write) {
          const fields: { activity?: unknown; cluster?: unknown; state?: unknown } =
            typeof first === 'object' ? { ...first } : {};
          const message = typeof first === 'string' ? first : second;
          if (fields.state) return write.call(this, fields, message);
          limit.offer(JSON.stringify(fields.activity ?? [fields.cluster, message]), (suppressed) =>
            write.call(this, { ...fields, suppressed: suppressed || undefined }, message),
          );
        },
      },
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    destination,
  );
}

/** Logs an activity that repeats only when its outcome changes, so a long outage is two lines. */
export function outcomeLogger(log: Logger, activity: string): (error?: FedError) => void {
  let last: FedError | undefined;
  return (error) => {
    if (error?.code === last?.code) return;
    if (error) log.warn({ activity, reason: error.code }, `${activity} fails: ${error.message}`);
    else log.info({ activity }, `${activity} works again`);
    last = error;
  };
}

export interface Runtime {
  clock: Clock;
  log: Logger;
  /** Aborts when the process stops. */
  signal: AbortSignal;
}

/** A start is delayed by at most this, and an API server that is coming up is not pressed. */
const retryMs = 1000;

/** For what the process cannot go on without. An API server that is away must not make it exit. */
export async function retryForever<T>(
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
