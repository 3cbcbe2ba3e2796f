import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { LogSource } from './find-logs.ts';
import { LogCursor, type Replay } from './log-cursor.ts';
import type { LogRange } from './plan-logs.ts';
import { type LogAccess, type LogQuery, requestLog } from './request-log.ts';
import type { LogLine } from './split-lines.ts';

export interface LogContext extends LogAccess {
  range: LogRange;
  /** The moment, on the clock, from which `range` counts back. */
  startedAt: number;
  write(source: LogSource, lines: LogLine[]): Promise<void>;
  report(line: string): void;
}

/** `none` could not be read at all. `part` was cut, or may have a gap. */
export type Outcome = 'whole' | 'part' | 'none';

/** A log that is cut more often than this is given up. */
const maxResumes = 5;
/** Runtimes store a line in pieces of at least this length, and `tailLines` counts those. */
const minPieceLength = 2048;

/** Prints one log over any number of requests, each line once. */
export class LogReader {
  /** How many lines it has printed. */
  printed = 0;
  /** How many it has announced. */
  gaps = 0;
  readonly #context: LogContext;
  readonly #source: LogSource;
  readonly #cursor = new LogCursor();
  #isTailRead = false;

  constructor(context: LogContext, source: LogSource) {
    this.#context = context;
    this.#source = source;
  }

  /** Prints the log up to its present end, or throws. */
  async readToEnd(): Promise<void> {
    for (let resumes = 0; ; resumes++) {
      const before = this.printed;
      try {
        return await this.#readOnce(this.#position());
      } catch (error) {
        const isWorthResuming = this.printed > before || (resumes === 0 && hasCode(error, 'ConnectionLost'));
        if (!isWorthResuming || resumes === maxResumes) throw error;
      }
    }
  }

  /** Prints what is new until the stream ends, which does not mean that the log has. */
  async follow(onAlive: () => void): Promise<void> {
    await this.#begin();
    await this.#print({ ...this.#position(), follow: true }, (lines) => {
      if (lines.length > 0) onAlive();
      return lines.filter(({ isOpen }) => !isOpen);
    });
    onAlive();
  }

  /** Prints the rest of a followed log that will not grow. */
  async finish(): Promise<void> {
    await this.#begin();
    await this.#readOnce(this.#position());
  }

  /** The tail is read apart: from a stream, one could not tell an empty log from one that was cut at once. */
  async #begin(): Promise<void> {
    const position = this.#position();
    if (position.tailLines === undefined) return;
    await this.#readOnce(this.#elapsedSeconds() > 0 ? await this.#lateStart() : position, 'held');
  }

  /** `openLine` is what becomes of a last line that the container has not ended. */
  async #readOnce(query: LogQuery, openLine: 'printed' | 'held' = 'printed'): Promise<void> {
    // An API server that loses its kubelet ends the answer as if it were whole, so the last line is asked for first.
    let last: LogLine | undefined;
    for await (const lines of this.#request({ ...query, tailLines: 1 })) last = lines.at(-1) ?? last;
    if (query.tailLines === 0) {
      if (last) this.#cursor.take(last);
    } else {
      let isWhole = last === undefined;
      const replay = await this.#print(query, (lines) =>
        lines.filter((line) => {
          const isLast = last !== undefined && endsAs(line, last);
          isWhole ||= isLast || (last !== undefined && line.nanoseconds > last.nanoseconds);
          return !line.isOpen || (openLine === 'printed' && isLast);
        }),
      );
      if (!isWhole) throw new FedError('ConnectionLost', 'the answer ended before the last line');
      if (!replay.isJoined) this.#announceGap();
    }
    this.#isTailRead = true;
  }

  /** For a log that is reached late: its tail, unless it has grown by more than that since the start. */
  async #lateStart(): Promise<LogQuery> {
    const { tail = 0 } = this.#context.range;
    const sinceStart = { sinceSeconds: this.#elapsedSeconds() + 1 };
    let count = 0;
    for await (const lines of this.#request({ ...sinceStart, tailLines: tail + 1 })) count += lines.length;
    return count > tail ? sinceStart : this.#position();
  }

  #position(): LogQuery {
    const { tail, sinceMs, sinceTime, previous } = this.#context.range;
    const resumeAt = this.#cursor.sinceTime;
    if (resumeAt !== undefined) return { previous, sinceTime: resumeAt };
    const sinceSeconds = sinceMs && Math.ceil(sinceMs / 1000) + this.#elapsedSeconds();
    return { previous, sinceTime, sinceSeconds, tailLines: this.#isTailRead ? undefined : tail };
  }

  #elapsedSeconds(): number {
    return Math.floor((this.#context.clock.now() - this.#context.startedAt) / 1000);
  }

  async #print(query: LogQuery, choose: (lines: LogLine[]) => LogLine[]): Promise<Replay> {
    const replay = this.#cursor.replay();
    for await (const batch of this.#request(query)) {
      const lines = choose(batch).filter((line) => replay.isNew(line));
      if (lines.length === 0) continue;
      if (!replay.isJoined) {
        if (query.previous) this.#announceGap();
        else await this.#finishPrevious();
      }
      replay.isJoined = true;
      for (const line of lines) this.#cursor.take(line);
      this.printed += lines.length;
      await this.#context.write(this.#source, lines);
    }
    return replay;
  }

  /** The place that was reached is not in the log. After a restart it is in the previous one. */
  async #finishPrevious(): Promise<void> {
    const { gaps } = this;
    try {
      await this.#readOnce({ ...this.#position(), previous: true });
    } catch (error) {
      if (!hasCode(error, 'BadRequest', 'NotFound', 'UnexpectedAnswer')) throw error;
      this.#announceGap();
    }
    if (this.gaps === gaps) this.#context.report(`note: ${this.#source.label} restarted`);
  }

  #announceGap(): void {
    this.gaps++;
    const cause = 'its node no longer has the last line that was read';
    this.#context.report(`warning: ${this.#source.label} may have a gap here: ${cause}`);
  }

  #request(query: LogQuery): AsyncGenerator<LogLine[]> {
    return requestLog(this.#context, this.#source, query);
  }
}

function endsAs(line: LogLine, last: LogLine): boolean {
  if (line.nanoseconds === last.nanoseconds && line.text === last.text) return true;
  if (last.isOpen && line.nanoseconds === last.nanoseconds) return line.text.startsWith(last.text);
  return line.text.length >= last.text.length + minPieceLength && line.text.endsWith(last.text);
}
