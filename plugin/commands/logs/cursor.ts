/**
 * A position in a log, and the ways to find it again in a later answer.
 *
 * The position is known by the lines before it, never by a time. A kubelet applies `sinceTime` to each stored piece
 * of a line, stdout and stderr are stamped out of order, and a node's clock can be set back, so an answer that
 * is resumed by time can lack lines anywhere. An answer to `tailLines` is always an unbroken end of the log.
 */
import { createHash } from 'node:crypto';
import type { LogLine } from './lines.ts';

/**
 * A `Seek` is given an answer's lines in order. `last` is the line just before the position, `new` is the first after it,
 * and `lost` says that this answer cannot show the position.
 */
export type Seek = (line: LogLine) => 'old' | 'last' | 'new' | 'lost';

/** A cursor remembers between this many lines and twice as many. */
const memoryLines = 256;
/** Lines that share the last one's stamp are remembered up to this many, since equal ones must be counted. */
const maxLinesPerStamp = 1 << 16;
const maxKeyLength = 4096;
/** How many equal lines in a row identify a position that has neither a stamp nor a line number. */
const matchLines = 8;
/** How much of an unfinished line is compared. Its end may be a node's error. */
const openMatchLength = 16;

function keyOf({ stamp, text }: LogLine): string {
  return (
    stamp + (text.length > maxKeyLength ? createHash('sha256').update(text, 'latin1').digest('hex') : text)
  );
}

/** The end of the lines that one answer has brought so far. */
export class LogCursor {
  /** The answer began at the log's first line, so `count` is a line number. */
  readonly isFromStart: boolean;
  count = 0;
  last: LogLine | undefined;
  /** The unfinished line after the position. */
  open: LogLine | undefined;
  #firstStamp: string | undefined;
  #recent: string[] = [];

  constructor(isFromStart: boolean) {
    this.isFromStart = isFromStart;
  }

  /** A limited answer that has brought no whole line says nothing about where in the log it is. */
  get hasPosition(): boolean {
    return this.isFromStart || this.count > 0;
  }

  /** If so, the answer began before the lines that share the last one's stamp, and the cursor has counted them all. */
  get hasSeveralStamps(): boolean {
    return this.#firstStamp !== this.last?.stamp;
  }

  /** An answer to `tailLines` or `sinceTime` may begin with only the end of a line. */
  get mayBeFragment(): boolean {
    return !this.isFromStart && this.count === 1;
  }

  /** Nothing has been seen that could tell one run of a container from the next. */
  get isBlank(): boolean {
    return this.count === 0 && this.open === undefined;
  }

  take(lines: LogLine[]): void {
    for (const line of lines) {
      if (line.isOpen) {
        this.open = line;
        continue;
      }
      if (this.#recent.length >= 2 * (line.stamp === this.last?.stamp ? maxLinesPerStamp : memoryLines))
        this.#recent = this.#recent.slice(-memoryLines);
      this.#recent.push(keyOf(line));
      this.#firstStamp ??= line.stamp;
      this.last = line;
      this.count++;
    }
  }

  /** This works only for lines that the node has stamped. */
  seekByStamp(isFromStart: boolean): Seek {
    const { last } = this;
    if (!last) return this.seekByNumber();
    const key = keyOf(last);
    let copies = this.#recent.filter((each) => each === key).length;
    let isFirst = !isFromStart;
    return (line) => {
      // Equal lines cannot be counted in an answer that may begin among them.
      if (isFirst && line.stamp === last.stamp) return 'lost';
      isFirst = false;
      return line.stamp === last.stamp && keyOf(line) === key && --copies === 0 ? 'last' : 'old';
    };
  }

  /** This needs an answer that begins at the log's first line, as this cursor's did. */
  seekByNumber(): Seek {
    const { count, open } = this;
    if (count === 0) {
      const start = open ? open.stamp + open.text.slice(0, openMatchLength) : '';
      return ({ stamp, text }) => ((stamp + text).startsWith(start) ? 'new' : 'lost');
    }
    const recent = this.#recent;
    let index = recent.length - count - 1;
    return (line) => {
      if (++index < 0) return 'old';
      if (keyOf(line) !== recent[index]) return 'lost';
      return index === recent.length - 1 ? 'last' : 'old';
    };
  }

  /** This is the last resort, because it returns `last` at every match, and there can be several. */
  seekByText(): Seek {
    const { last } = this;
    if (last && this.mayBeFragment) return ({ text }) => (text.endsWith(last.text) ? 'last' : 'old');
    const wanted = this.#recent.slice(-matchLines);
    const seen: string[] = [];
    return (line) => {
      if (seen.push(keyOf(line)) > wanted.length) seen.shift();
      return wanted.length > 0 && wanted.every((key, index) => key === seen[index]) ? 'last' : 'old';
    };
  }
}
