import { hasCode } from '../../../shared/base/errors.ts';
import { LogCursor, type Seek } from './cursor.ts';
import type { LogLine } from './lines.ts';
import { bytesOf, LogEnd, NodeLog } from './node-log.ts';
import type { LogSource } from './plan.ts';
import type { LogContext, LogQuery } from './request.ts';

type Observer = (lines: LogLine[]) => void;

/** The `tailLines` with which a position is looked for, in turn. After these comes the whole log. */
const searchTails = [32, 512, 8192];
/** Each stream that began too late doubles the next one's `tailLines`, at most this often. */
const maxDoublings = 16;

const isWholeLog = ({ tailLines, sinceTime, sinceSeconds }: LogQuery): boolean =>
  (tailLines ?? sinceTime ?? sinceSeconds) === undefined;

/** Prints the lines of one run of a container, each once, over any number of requests. */
export class LogPrinter {
  readonly node: NodeLog;
  printed = 0;
  /** How many warnings it has given of lines that may be missing or repeated. */
  gaps = 0;
  /** Where printing goes on. Every answer that reaches this position brings a new cursor. */
  cursor = new LogCursor(false);
  readonly #context: LogContext;
  readonly #source: LogSource;
  /** The `tailLines` that last reached back to the cursor. */
  #tail: number | undefined;
  #doublings = 1;
  /** The last line of this run has been printed, though it has no newline. */
  #isFlushed = false;
  /** Lines before this time are left out until the first is printed. */
  #notBeforeMs = -Infinity;

  constructor(context: LogContext, source: LogSource) {
    this.#context = context;
    this.#source = source;
    this.node = new NodeLog(context, source);
  }

  /** Prints what the node selects, as kubectl would. It throws unless that was all of it. */
  async printRange(query: LogQuery): Promise<void> {
    const end = await LogEnd.find(this.node, query);
    let count = 0;
    await this.#read(query, undefined, (lines) => {
      count += lines.length;
      end.observe(lines);
    });
    // A busy log has moved on from its last line, and then a full tail is proof enough.
    if (count !== query.tailLines || this.cursor.open) await this.#confirm(end);
  }

  /** Prints a range, and leaves the cursor where a request without that range can find it. */
  async beginAt(query: LogQuery): Promise<void> {
    if (isWholeLog(query)) return await this.startOver();
    const end = await this.#findEnd();
    if (query.tailLines !== 0) await this.printRange(query);
    // The range may be empty or begin within a line, so its own cursor serves only if the log has grown since.
    const { last, mayBeFragment } = this.cursor;
    const isFragment = mayBeFragment || (this.node.isStamped && last?.stamp === '');
    const isAtEnd =
      !last || bytesOf(last) === bytesOf(end.last) || (isFragment && end.last?.text.endsWith(last.text));
    if (isAtEnd) this.cursor = end;
    if (query.sinceTime) this.#notBeforeMs = Math.floor(Date.parse(String(query.sinceTime)) / 1000) * 1000;
  }

  /** Prints from the cursor to the log's end, or throws. Returns whether the cursor's position is in that log. */
  async printRest(previous: boolean | undefined): Promise<boolean> {
    const end = await LogEnd.find(this.node, { previous });
    const isFound = await this.rejoin(previous, end.observe);
    await (isFound ? this.#confirm(end) : end.assertReached());
    return isFound;
  }

  /** Like `printRest`, with one request fewer and no proof that the answers were whole. */
  async rejoin(previous: boolean | undefined, observe?: Observer): Promise<boolean> {
    const { cursor } = this;
    const { isStamped } = this.node;
    // A short log is read whole, which takes one request whatever its lines are like.
    const tails = searchTails.filter((tail) => isStamped && (!cursor.isFromStart || tail < cursor.count));
    for (const tailLines of [...tails, undefined]) {
      this.#tail = tailLines;
      const query = { previous, tailLines };
      if (await this.#read(query, this.#seek(query), observe)) return true;
    }
    if (isStamped && !cursor.mayBeFragment) return false;
    let matches = 0;
    const match = cursor.seekByText();
    const isFound = await this.#read({ previous }, cursor.seekByText(), (lines) => {
      observe?.(lines);
      matches += lines.filter((line) => match(line) === 'last').length;
    });
    if (matches > 1)
      this.warn('may repeat lines here: the last lines that were read occur in it more than once');
    return isFound;
  }

  /** Prints lines as they come. Returns whether the stream reached the cursor, and then the node ended it. */
  async stream(onAlive: () => void): Promise<boolean> {
    // The log has grown since the last request, so this one reaches further back.
    const tailLines = this.cursor.count > 0 && this.#tail ? this.#tail * 2 ** this.#doublings : undefined;
    const query = { follow: true, tailLines };
    this.#doublings = Math.min(this.#doublings + 1, maxDoublings);
    return await this.#read(query, this.#seek(query), undefined, () => {
      this.#doublings = 1;
      onAlive();
    });
  }

  /** Leaves the present run, to read another from its first line. */
  async startOver(): Promise<void> {
    await this.flush();
    this.cursor = new LogCursor(true);
    this.#isFlushed = false;
  }

  /** Prints a last line that the container has not ended. Until now it was held, as more of it might come. */
  async flush(): Promise<void> {
    const { open } = this.cursor;
    if (!open || this.#isFlushed) return;
    this.#isFlushed = true;
    await this.#print([open]);
  }

  /** Reads without printing. A node's error after some lines is left for a request that prints them. */
  async scan(query: LogQuery): Promise<LogCursor> {
    const cursor = new LogCursor(isWholeLog(query));
    try {
      for await (const lines of this.node.read(query)) cursor.take(lines);
    } catch (error) {
      if (cursor.count === 0 || !hasCode(error, 'UnexpectedAnswer')) throw error;
    }
    return cursor;
  }

  warn(text: string): void {
    this.gaps++;
    this.#context.report(`warning: ${this.#source.label} ${text}`);
  }

  async #findEnd(): Promise<LogCursor> {
    for (const tailLines of searchTails) {
      this.#tail = tailLines;
      const cursor = await this.scan({ tailLines });
      if (this.node.isStamped && cursor.hasSeveralStamps) return cursor;
      if (!this.node.isStamped || cursor.count < tailLines) break;
    }
    this.#tail = undefined;
    return await this.scan({});
  }

  async #confirm(end: LogEnd): Promise<void> {
    await end.assertReached();
    this.cursor.open &&= end.open;
  }

  /** Returns undefined if everything in the answer is new. */
  #seek(query: LogQuery): Seek | undefined {
    const { cursor } = this;
    if (cursor.isBlank) return undefined;
    if (this.node.isStamped) return cursor.seekByStamp(isWholeLog(query));
    return cursor.isFromStart ? cursor.seekByNumber() : () => 'lost';
  }

  /** Makes one request, and prints its lines after the position that `seek` finds. Returns whether it found one. */
  async #read(query: LogQuery, seek?: Seek, observe?: Observer, onFound?: () => void): Promise<boolean> {
    const cursor = new LogCursor(isWholeLog(query));
    // A stream has no end at which to give up, so the search stops after as many lines as can precede the position.
    const maxOld = Math.max(Number(query.tailLines ?? 0), this.cursor.count);
    let found: ReturnType<Seek> = seek ? 'old' : 'new';
    const isFound = (): boolean => found === 'last' || found === 'new';
    try {
      for await (const lines of this.node.read(query, () => !isFound())) {
        observe?.(lines);
        let from = 0;
        for (const line of lines) {
          if (found !== 'old' || !seek) break;
          found = seek(line);
          if (found !== 'new') from++;
        }
        cursor.take(lines);
        if (isFound()) {
          this.cursor = cursor;
          onFound?.();
          if (from < lines.length && !cursor.open) this.#isFlushed = false;
          await this.#print(lines.slice(from, cursor.open ? -1 : undefined));
        } else if (query.follow && (found === 'lost' || cursor.count > maxOld)) break;
      }
    } catch (error) {
      // A node that ends every answer with an error must not hide that the container has restarted.
      if (isFound() || cursor.count === 0 || !hasCode(error, 'UnexpectedAnswer')) throw error;
    }
    return isFound();
  }

  async #print(batch: LogLine[]): Promise<void> {
    const isEarly = ({ stamp }: LogLine): boolean => Date.parse(stamp.trimEnd()) < this.#notBeforeMs;
    const lines = this.printed === 0 && this.node.isStamped ? batch.filter((line) => !isEarly(line)) : batch;
    if (lines.length === 0) return;
    const hasStamps = this.#context.timestamps || !this.node.isStamped;
    const textOf = ({ stamp, text, isRest }: LogLine): string => (hasStamps && !isRest ? stamp + text : text);
    this.printed += lines.length;
    const context = this.#context;
    if (context.byLine) {
      for (const line of lines) {
        const stamp = this.node.isStamped ? line.stamp : undefined;
        await context.write(this.#source, { bytes: textOf(line), isLast: line.isOpen, stamp });
      }
      return;
    }
    let bytes = '';
    for (const line of lines) bytes += textOf(line);
    await context.write(this.#source, { bytes, isLast: lines.at(-1)?.isOpen });
  }
}
