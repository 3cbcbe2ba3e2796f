/**
 * Reads a log as a kubelet serves it. A kubelet writes its own errors into the log, a virtual node may ignore
 * `timestamps`, and an answer that was cut can look whole. This module tells those cases from the container's lines.
 */
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { LogLine } from './lines.ts';
import type { LogSource } from './plan.ts';
import { type LogContext, type LogQuery, requestLog } from './request.ts';

/** The kubelet's own errors. Where a missing stamp does not reveal them, they are recognised by their text. */
const kubeletErrors = [
  'unable to retrieve container logs',
  'failed to (?:try resolving symlinks in path|watch directory) "',
  'failed to (?:open|read|reset seek in|seek \\d+ in|tail \\d+ lines of) log file "',
  'failed to (?:get parse function|create fsnotify watcher): ',
  'unexpected stream type "',
].join('|');
const readErrorPattern = new RegExp(kubeletErrors);
const errorLinePattern = new RegExp(`^(?:${kubeletErrors})`);
/** Only a kubelet that follows a log asks its runtime, and containers print these words too. */
const followErrorPattern = new RegExp(`${kubeletErrors}|rpc error: code = `);

/** This many bytes of a log's first line are compared to see whether the node stamps it. */
const headLength = 200;
/** No error of a node is longer. */
const maxErrorLength = 4096;
export const sampleLines = 32;

export class NodeLog {
  /** Whether the node obeys `timestamps`. It is settled before `read` gives its first line. */
  isStamped = true;
  #isSure = false;
  readonly #context: LogContext;
  readonly #source: LogSource;

  constructor(context: LogContext, source: LogSource) {
    this.#context = context;
    this.#source = source;
  }

  /**
   * A kubelet that has answered 200 writes its error where the log would go on. This gives the lines before
   * such an error, and then throws `UnexpectedAnswer`.
   */
  async *read(query: LogQuery, isCatchingUp?: () => boolean): AsyncGenerator<LogLine[]> {
    // This line may be the node's error. It is held until the next line, or the end of the answer, decides that.
    let held: LogLine | undefined;
    let isFirst = true;
    for await (const lines of requestLog(this.#context, this.#source, query, isCatchingUp)) {
      if (isFirst) await this.#learnStamping(query, lines);
      isFirst = false;
      if (held) lines.unshift(held);
      const last = lines.at(-1);
      const isSuspect = last?.stamp === '' && (this.isStamped || errorLinePattern.test(last.text));
      held = last?.isOpen || isSuspect ? lines.pop() : undefined;
      if (lines.length > 0) yield lines;
    }
    if (!held) return;
    const [line, error] = await this.#separateError(held, query);
    if (line) yield [line];
    if (error) throw new FedError('UnexpectedAnswer', `its node sent "${error}" in place of a log line`);
  }

  /** The log's last line, which may be only the last stored piece of one. */
  async lastLine(query: LogQuery): Promise<LogLine | undefined> {
    const last = { ...query, tailLines: 1 };
    const [lines, plain] = await Promise.all([
      this.sample(last),
      this.#isSure ? [] : this.sample({ ...last, timestamps: false }),
    ]);
    if (lines.length === 0) return undefined;
    // This settles it for most logs, and saves the two requests of `#learnStamping`.
    if (lines[0]?.stamp && lines[0].text === bytesOf(plain[0])) this.#settle(true);
    await this.#learnStamping(query, lines);
    return this.isStamped ? lines.findLast(({ stamp }) => stamp) : lines.at(-1);
  }

  /** The last lines of an answer, without a known error. */
  async sample(query: LogQuery): Promise<LogLine[]> {
    let lines: LogLine[] = [];
    for await (const batch of requestLog(this.#context, this.#source, query))
      lines = [...lines, ...batch].slice(-sampleLines);
    const last = lines.pop();
    const line = last && cutKnownError(last, query)[0];
    return line ? [...lines, line] : lines;
  }

  /**
   * Virtual nodes ignore `timestamps`, and a container's lines may begin with times of its own. Only asking
   * for the same line with and without shows whether the node wrote the times.
   */
  async #learnStamping({ previous }: LogQuery, lines: LogLine[]): Promise<void> {
    if (this.#isSure) return;
    // The guess stands for this answer if the log is gone or replaced before it can be compared.
    this.isStamped = lines.some(({ stamp }) => stamp);
    try {
      const stamped = await this.#firstLine({ previous, timestamps: true });
      const plain = await this.#firstLine({ previous, timestamps: false });
      const head = bytesOf(plain).slice(0, headLength);
      if (stamped?.stamp && stamped.text.slice(0, headLength) === head) this.#settle(true);
      else if (!stamped || bytesOf(stamped).slice(0, headLength) !== head) return;
      else if (await this.#mayBeError(stamped, previous)) this.isStamped = true;
      else this.#settle(false);
    } catch (error) {
      if (!hasCode(error, 'NotFound', 'BadRequest')) throw error;
    }
  }

  /** An error in place of the whole log looks like one unfinished line, but `limitBytes` does not shorten it. */
  async #mayBeError(line: LogLine, previous: LogQuery[string]): Promise<boolean> {
    if (!line.isOpen || line.stamp || line.text.length > maxErrorLength) return false;
    return bytesOf(await this.#firstLine({ previous, limitBytes: 1 })).length !== 1;
  }

  #settle(isStamped: boolean): void {
    this.isStamped = isStamped;
    this.#isSure = true;
  }

  async #firstLine(query: LogQuery): Promise<LogLine | undefined> {
    const head = { limitBytes: 2 * headLength, ...query };
    for await (const [line] of requestLog(this.#context, this.#source, head))
      return line && cutKnownError(line, query)[0];
    return undefined;
  }

  async #separateError(line: LogLine, query: LogQuery): Promise<[LogLine | undefined, string?]> {
    const known = cutKnownError(line, query);
    if (known[1] || !this.isStamped || line.stamp) return known;
    // A `since` that falls between the stored pieces of a line leaves the rest of it without a stamp.
    if (query.sinceTime !== undefined || query.sinceSeconds !== undefined) {
      const lines = await this.sample({ previous: query.previous, tailLines: sampleLines });
      const isInLog = ({ stamp, text }: LogLine): boolean =>
        stamp !== '' && (text.includes(line.text) || line.text.endsWith(text));
      if (lines.some(isInLog)) return [line];
    }
    const isCutStamp = line.isOpen && /^\d[\d:.TZ+-]*$/.test(line.text);
    return [undefined, isCutStamp ? undefined : quote(line.text)];
  }
}

export const bytesOf = (line: LogLine | undefined): string => (line ? line.stamp + line.text : '');

/** A kubelet starts its error wherever the log stopped, also within a line, and adds no newline. */
function cutKnownError(line: LogLine, { follow }: LogQuery): [LogLine | undefined, string?] {
  if (!line.isOpen && line.stamp) return [line];
  const openPattern = follow ? followErrorPattern : readErrorPattern;
  const at = line.text.search(line.isOpen ? openPattern : errorLinePattern);
  if (at < 0) return [line];
  return [at > 0 ? { ...line, text: line.text.slice(0, at) } : undefined, quote(line.text.slice(at))];
}

function quote(bytes: string): string {
  return Buffer.from(bytes.slice(0, 300), 'latin1').toString().replace(/\n$/, '') || ' ';
}

/**
 * Where a log ended at one moment. An API server that loses its kubelet ends the answer as if it were whole,
 * so the last line is asked for first, and an answer counts only if it gets that far.
 */
export class LogEnd {
  /** The unfinished last line as far as it is confirmed, since an answer may add a node's error to it. */
  open: LogLine | undefined;
  readonly #node: NodeLog;
  readonly #query: LogQuery;
  readonly #last: LogLine | undefined;
  /** `likely` is a line that ends as the last one does, which proves enough if that is only a piece. */
  #reached: 'no' | 'likely' | 'yes' = 'no';

  static async find(node: NodeLog, query: LogQuery): Promise<LogEnd> {
    return new LogEnd(node, query, await node.lastLine(query));
  }

  private constructor(node: NodeLog, query: LogQuery, last: LogLine | undefined) {
    this.#node = node;
    this.#query = query;
    this.#last = last;
  }

  /** Takes the lines of an answer that was asked for after `find`. */
  readonly observe = (lines: LogLine[]): void => {
    const last = this.#last;
    if (!last) return;
    for (const line of lines) {
      if (last.isOpen) this.#observeOpen(line, last);
      // The rest of a line has no stamp if `since` left its start out.
      else if (
        line.text === last.text &&
        (line.stamp === last.stamp || (this.#node.isStamped && !line.stamp))
      )
        this.#reached = 'yes';
      else if (this.#reached === 'no' && line.text.endsWith(last.text)) this.#reached = 'likely';
    }
  };

  async assertReached(): Promise<void> {
    if (!this.#last || this.#reached === 'yes') return;
    if (this.#reached === 'likely') {
      const [, ...whole] = await this.#node.sample({ ...this.#query, tailLines: sampleLines });
      if (!whole.some((line) => bytesOf(line) === bytesOf(this.#last))) return;
    }
    throw new FedError('ConnectionLost', 'the answer ended before the last line');
  }

  #observeOpen(line: LogLine, last: LogLine): void {
    const at = line.text.lastIndexOf(last.text);
    if (at < 0) return;
    if (at === 0 && line.stamp === last.stamp && line.stamp !== '') this.#reached = 'yes';
    else if (this.#reached === 'no') this.#reached = 'likely';
    if (!line.isOpen) return;
    this.open = { ...line, text: line.text.slice(0, at + last.text.length) };
    if (bytesOf(line) === bytesOf(last)) this.#reached = 'yes';
  }
}
