import { type DestinationStream, type Logger, pino } from 'pino';

/** This many lines show the start of an outage, its changing causes and its end. */
const burst = 6;
/** At worst, a reader of the log learns this late how a flapping activity ended. */
const windowMs = 60_000;

interface RepeatLimit {
  /** `write` is called now, later or never. `suppressed` counts the lines of that key that it stands in for. */
  offer(key: string, write: (suppressed: number) => void): void;
  flush(): void;
}

/**
 * Writes JSON lines, and rate-limits repeats. Lines count as repeats if they have the same `activity` field, or else
 * the same message and `cluster`. A line with a `state` is always written: the health timers bound how often a
 * state changes, and the log is the only complete record of those changes. So is every `audit` line.
 */
export function createLogger(limit = processLimit(), destination?: DestinationStream): Logger {
  return pino(
    {
      hooks: {
        logMethod([first, second], write) {
          const fields: { activity?: unknown; cluster?: unknown; state?: unknown; audit?: unknown } =
            typeof first === 'object' ? { ...first } : {};
          const message = typeof first === 'string' ? first : second;
          if (fields.state || fields.audit) return write.call(this, fields, message);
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

/** Passes the first few lines of each key in a window, and the last one at its end, so the log ends up current. */
export function limitRepeats(clock: { after(ms: number, call: () => void): unknown }): RepeatLimit {
  const windows = new Map<string, { lines: number; held?: (suppressed: number) => void }>();
  function close(key: string): void {
    const window = windows.get(key);
    windows.delete(key);
    window?.held?.(window.lines - burst - 1);
  }
  return {
    offer(key, write) {
      const window = windows.get(key) ?? { lines: 0 };
      if (window.lines === 0) clock.after(windowMs, () => close(key));
      windows.set(key, window);
      if (++window.lines <= burst) write(0);
      else window.held = write;
    },
    flush() {
      for (const key of windows.keys()) close(key);
    },
  };
}

/** This limit's timers do not keep the process alive, and the lines that it holds back are written at exit. */
function processLimit(): RepeatLimit {
  const limit = limitRepeats({ after: (ms, call) => setTimeout(call, ms).unref() });
  process.once('exit', () => limit.flush());
  return limit;
}
