import { FedError } from '../../shared/base/errors.ts';
import { escapeText } from '../../shared/base/escape-text.ts';

/** Text in pieces, as strings or UTF-8 bytes. Each piece is written before the next is asked for. */
export type Output = Iterable<string | Buffer> | AsyncIterable<string | Buffer>;

/**
 * Writes data to stdout as it is, at the reader's pace. If the reader leaves, as `head` does, it stops and
 * returns false, so that the command still reports its coverage and its exit code.
 */
export async function print(data: string | Output): Promise<boolean> {
  for await (const chunk of typeof data === 'string' ? [data] : data) {
    const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve) => {
      process.stdout.write(chunk, resolve);
    });
    if (error?.code === 'EPIPE') return false;
    if (error) throw new FedError('BadConfig', `cannot write the output: ${error.message}`, { cause: error });
  }
  return true;
}

export async function printLine(line: string): Promise<void> {
  await print(`${escapeText(line)}\n`);
}

/** Writes one escaped line to stderr, the place for coverage, progress and errors. */
export function report(line: string): void {
  process.stderr.write(`${escapeText(line)}\n`);
}
