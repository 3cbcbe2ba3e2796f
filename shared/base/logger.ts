import type { Clock } from './clock.ts';

/** Enough to show the start of an outage, its changing causes and its end. */
const burst = 6;
/** At worst, a reader of the log learns this late how a flapping activity ended. */
const windowMs = 60_000;

export interface RepeatLimit {
  /** `write` is called now, later or never. `suppressed` counts the lines of that key that it stands in for. */
  offer(key: string, write: (suppressed: number) => void): void;
  /** Writes what is held back. */
  flush(): void;
}

/** Lets a few lines of each key through in a window, and the last at its end, so the log ends on what is true. */
export function limitRepeats(clock: Pick<Clock, 'after'>): RepeatLimit {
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
