import { FedError } from '../../shared/fed-error.ts';

export interface LogLine {
  /** As the kubelet wrote it. */
  stamp: string;
  /** Since 1970. */
  nanoseconds: bigint;
  text: string;
  /** The answer ended within this line. */
  isOpen?: boolean;
}

/** A longer line is broken here, to bound memory. */
export const maxLineLength = 1 << 20;

const stampPattern = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) /;

/** The lines of a log that was asked for with timestamps, a batch for each chunk. */
export async function* splitLines(body: AsyncIterable<Uint8Array>): AsyncGenerator<LogLine[]> {
  const decoder = new TextDecoder();
  let rest = '';
  for await (const chunk of body) {
    const lines: LogLine[] = [];
    rest += decoder.decode(chunk, { stream: true });
    for (;;) {
      const end = rest.indexOf('\n');
      const isTooLong = (end < 0 ? rest.length : end) > maxLineLength;
      if (end < 0 && !isTooLong) break;
      const line = parseLine(rest.slice(0, isTooLong ? maxLineLength : end));
      lines.push(line);
      rest = isTooLong ? `${line.stamp} ${rest.slice(maxLineLength)}` : rest.slice(end + 1);
    }
    yield lines;
  }
  if (rest) yield [{ ...parseLine(rest), isOpen: true }];
}

function parseLine(line: string): LogLine {
  const [head = '', time = '', fraction = '', zone = ''] = stampPattern.exec(line) ?? [];
  const ms = Date.parse(time + zone);
  // A kubelet that has already answered 200 puts its error where the log would be.
  if (Number.isNaN(ms))
    throw new FedError('UnexpectedAnswer', `its node sent "${line.slice(0, 300)}" in place of a log line`);
  const nanoseconds = BigInt(ms) * 1_000_000n + BigInt(fraction.padEnd(9, '0'));
  return { stamp: head.trimEnd(), nanoseconds, text: line.slice(head.length) };
}
