import { FedError } from '../../../shared/base/errors.ts';
import { bytesOf, type NodeLog, sampleLines } from './node-log.ts';
import type { LogQuery } from './request-log.ts';
import type { LogLine } from './split-lines.ts';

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
  #reached: 'no' | 'likely' | 'yes';

  static async find(node: NodeLog, query: LogQuery): Promise<LogEnd> {
    return new LogEnd(node, query, await node.lastLine(query));
  }

  private constructor(node: NodeLog, query: LogQuery, last: LogLine | undefined) {
    this.#node = node;
    this.#query = query;
    this.#last = last;
    this.#reached = last ? 'no' : 'yes';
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

  /** Throws unless the answer got as far as the last line. */
  async assertReached(): Promise<void> {
    if (this.#reached === 'yes') return;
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
