import type { LogText } from './lines.ts';
import type { LogSource } from './plan.ts';

/** How much memory the lines may take. Each counts as its text and `lineOverhead`. */
export const maxTimelineBytes = 256 << 20;
const lineOverhead = 150;

interface Line {
  source: LogSource;
  text: LogText;
  /** Whole seconds as milliseconds, and the fraction apart, since one number cannot hold nanoseconds. */
  ms: number;
  fraction: number;
}

/** Holds the lines of several logs, which arrive one log after another, to give them back in the order of time. */
export class Timeline {
  /** The logs whose nodes give no times. Their lines come last. */
  readonly untimed = new Set<string>();
  readonly #lines: Line[] = [];
  #room: number;

  constructor(maxBytes = maxTimelineBytes) {
    this.#room = maxBytes;
  }

  get isFull(): boolean {
    return this.#room < 0;
  }

  add(source: LogSource, text: LogText): void {
    this.#room -= text.bytes.length + lineOverhead;
    const [, seconds, fraction = '0', zone] = /^(.{19})(\.\d+)?(\S+) $/.exec(text.stamp ?? '') ?? [];
    const line = { source, text, ms: Date.parse(`${seconds}${zone}`), fraction: Number(fraction) };
    const last = this.#lines.at(-1);
    if (text.stamp === undefined) {
      this.untimed.add(source.label);
      line.ms = Number.MAX_VALUE;
    } else if (last?.source === source && !(compare(last, line) <= 0)) {
      // A log keeps its own order, though stdout and stderr are stamped apart and a clock can be set back.
      [line.ms, line.fraction] = [last.ms, last.fraction];
    } else line.ms ||= 0;
    this.#lines.push(line);
  }

  sorted(): Pick<Line, 'source' | 'text'>[] {
    return this.#lines.sort(compare);
  }
}

function compare(a: Line, b: Line): number {
  return a.ms === b.ms ? a.fraction - b.fraction : a.ms - b.ms;
}
