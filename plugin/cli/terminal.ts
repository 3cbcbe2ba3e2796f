import { FedError } from '../../shared/fed-error.ts';

/** What can move the cursor, restyle the screen or reorder a line: control and bidirectional characters. */
export const unsafeCharacters = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

const spellings: Record<string, string> = { '\u001b': '^[', '\r': '\\r', '\n': '\\n', '\t': '\\t' };

/** Makes text from a cluster or a user one inert line. Escape and return are spelled as kubectl spells them. */
export function escapeText(text: string): string {
  return text.replaceAll(unsafeCharacters, (character) => spellings[character] ?? unicodeEscape(character));
}

/** The `\u001b` spelling, which JSON and YAML both read. */
export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/**
 * Writes data to stdout as it is, at the reader's pace. If the reader leaves, as `head` does, it stops and
 * returns, so that the command still reports its coverage and its exit code.
 */
export async function print(data: string | Iterable<string> | AsyncIterable<string>): Promise<void> {
  for await (const chunk of typeof data === 'string' ? [data] : data) {
    const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve) => {
      process.stdout.write(chunk, resolve);
    });
    if (error?.code === 'EPIPE') return;
    if (error) throw new FedError('BadConfig', `cannot write the output: ${error.message}`, { cause: error });
  }
}

/** Writes one escaped line to stdout. */
export function printLine(line: string): Promise<void> {
  return print(`${escapeText(line)}\n`);
}

/** Writes one escaped line to stderr, the place for coverage, progress and errors. */
export function report(line: string): void {
  process.stderr.write(`${escapeText(line)}\n`);
}
