import { escapeText, unsafeCharacters } from '../../../shared/base/escape-text.ts';

/**
 * One line of an answer. Its strings are Latin-1, with one character for each byte, so that any bytes survive.
 * A line may look stamped without being so: only `NodeLog` knows whether the node or the container wrote the stamp.
 */
export interface LogLine {
  /** The RFC 3339 time at its start, with the space after it. Empty if there is none. */
  stamp: string;
  /** The rest, with the newline. */
  text: string;
  /** The answer ended within this line. */
  isOpen?: boolean;
  /** It continues a line that was too long to hold, and repeats that line's stamp. */
  isRest?: boolean;
}

/** A longer line is passed on in pieces of this length, to bound memory. */
export const pieceLength = 8 << 20;
/** The last piece is at least this long, so that it still shows how the line ends. */
const minLastPieceLength = 1 << 20;

const stampPattern = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d) /y;

/** The lines of an answer, in batches that are never empty. Where the chunks end does not change the lines. */
export async function* splitLines(body: AsyncIterable<Buffer>): AsyncGenerator<LogLine[]> {
  let rest = '';
  let stampOfPieces: string | undefined;
  const toLine = (bytes: string): LogLine => {
    if (stampOfPieces !== undefined) return { stamp: stampOfPieces, text: bytes, isRest: true };
    stampPattern.lastIndex = 0;
    const end = stampPattern.test(bytes) ? stampPattern.lastIndex : 0;
    return { stamp: bytes.slice(0, end), text: bytes.slice(end) };
  };

  for await (const chunk of body) {
    const bytes = chunk.toString('latin1');
    const lines: LogLine[] = [];
    for (let start = 0; start < bytes.length;) {
      const newline = bytes.indexOf('\n', start);
      const end = newline < 0 ? bytes.length : newline + 1;
      rest += bytes.slice(start, end);
      start = end;
      while (rest.length > pieceLength + minLastPieceLength) {
        const length = characterStart(rest, pieceLength);
        const piece = toLine(rest.slice(0, length));
        lines.push(piece);
        stampOfPieces = piece.stamp;
        rest = rest.slice(length);
      }
      if (newline < 0) break;
      lines.push(toLine(rest));
      stampOfPieces = undefined;
      rest = '';
    }
    if (lines.length > 0) yield lines;
  }
  if (rest) yield [{ ...toLine(rest), isOpen: true }];
}

/** Moves an index back to the first byte of its UTF-8 character. */
function characterStart(bytes: string, index: number): number {
  for (let at = index; at > index - 4; at--) if ((bytes.charCodeAt(at) & 0xc0) !== 0x80) return at;
  return index;
}

export interface LogText {
  /** In Latin-1, with one character for each byte. */
  bytes: string;
  /** Nothing will continue it, even if it lacks a newline. */
  isLast?: boolean;
  /** With `byLine`: the node's stamp of this one line, unless the node gives none. */
  stamp?: string;
}

/** Colour codes are dropped, since escaped ones would bury the words of a log and defeat grep. */
const colourCodes = new RegExp(`${String.fromCodePoint(0x1b)}\\[[\\d;:]*m`, 'g');
const unsafeInLines = new RegExp(`[${unsafeCharacters.source}--[\\t\\n]]`, 'gv');

/** Turns the texts of several logs into one output, in which no line mixes two logs. */
export class LineFormatter {
  readonly #hasPrefix: boolean;
  readonly #isExact: boolean;
  /** The output ends within a line. `label` names the log that may continue it. */
  #open: { label?: string } | undefined;

  constructor({ prefix = true, isTerminal }: { prefix?: boolean; isTerminal: boolean }) {
    this.#hasPrefix = prefix;
    // Prefixed lines are escaped in a pipe too: it often ends at a terminal, where a return could forge a prefix.
    this.#isExact = !prefix && !isTerminal;
  }

  format(label: string, { bytes, isLast }: LogText): Buffer | string {
    const isContinued = this.#open?.label === label;
    const separator = this.#open && !isContinued ? '\n' : '';
    const isEnded = bytes.endsWith('\n');
    if (this.#isExact) {
      this.#open = isEnded ? undefined : { label: isLast ? undefined : label };
      return Buffer.from(separator + bytes, 'latin1');
    }
    this.#open = isEnded || isLast ? undefined : { label };
    const head = this.#hasPrefix ? `[${escapeText(label)}] ` : '';
    const text = Buffer.from(bytes, 'latin1')
      .toString()
      .replaceAll(colourCodes, '')
      .replaceAll('\r\n', '\n')
      .replaceAll(unsafeInLines, escapeText);
    const lines = (isEnded ? text.slice(0, -1) : text).split('\n').join(`\n${head}`);
    return `${separator}${isContinued ? '' : head}${lines}${this.#open ? '' : '\n'}`;
  }
}
