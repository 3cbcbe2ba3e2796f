import { escapeText, unsafeCharacters } from '../../../shared/base/escape-text.ts';

export interface LineStyle {
  prefix?: boolean;
  isTerminal: boolean;
}

/** A part of one log, ready to print. */
export interface LogText {
  /** In Latin-1, with one character for each byte. */
  bytes: string;
  /** Nothing will continue it, even if it lacks a newline. */
  isLast?: boolean;
}

/** Spelled out, these would bury the words of a coloured log and defeat grep. */
const colourCodes = new RegExp(`${String.fromCodePoint(0x1b)}\\[[\\d;:]*m`, 'g');
const unsafeInLines = new RegExp(`[${unsafeCharacters.source}--[\\t\\n]]`, 'gv');

/** Turns the texts of several logs into one output, in which no line mixes two logs. */
export class LineFormatter {
  readonly #hasPrefix: boolean;
  readonly #isExact: boolean;
  /** The output ends within a line. `label` names the log that may continue it. */
  #open: { label?: string } | undefined;

  constructor({ prefix = true, isTerminal }: LineStyle) {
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
