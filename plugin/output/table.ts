/** Tables as kubectl prints them. A cell is inert if it has no character that a terminal would obey. */
import { escapeText } from '../../shared/base/escape-text.ts';
import { formatValue } from './jsonpath/go-format.ts';
import { inChunks } from './text.ts';

// These are kubectl's values, in terminal cells.
const padding = 3;
const minWidth = 6;

/** Lines up rows of inert cells. It iterates over `rows` more than once. */
export async function* alignTable(rows: Iterable<string[]>): AsyncGenerator<string> {
  // string-width is slow to load, and few answers have wide characters.
  const widthOf = isPlain(rows)
    ? (text: string): number => text.length
    : (await import('string-width')).default;
  const widths = new ColumnWidths(widthOf);
  for (const row of rows) widths.fit(row);

  function* lines(): Generator<string> {
    for (const row of rows) yield widths.align(row);
  }
  yield* inChunks(lines());
}

export class ColumnWidths {
  readonly #widthOf: (text: string) => number;
  readonly #widths: number[] = [];

  constructor(widthOf: (text: string) => number) {
    this.#widthOf = widthOf;
  }

  fit(row: string[]): void {
    const widths = this.#widths;
    row.forEach(
      (cell, index) => (widths[index] = Math.max(widths[index] ?? minWidth, this.#widthOf(cell) + padding)),
    );
  }

  /** Pads a row, which must have been passed to `fit`. */
  align(row: string[]): string {
    const last = row.findLastIndex((cell) => cell !== '');
    let line = '';
    for (let index = 0; index < last; index++) {
      const cell = row[index] ?? '';
      line += cell + ' '.repeat((this.#widths[index] ?? 0) - this.#widthOf(cell));
    }
    return `${line}${row[last] ?? ''}\n`;
  }
}

function isPlain(rows: Iterable<string[]>): boolean {
  for (const row of rows) if (!row.every(isPlainAscii)) return false;
  return true;
}

/** A cell as kubectl prints it: blank for null, and cut at its first line break. The result is inert. */
export function formatCell(cell: unknown): string {
  if (cell === null || cell === undefined) return '';
  const text = typeof cell === 'string' ? cell : formatValue(cell);
  return isPlainAscii(text) ? text : escapeText(text.replace(/[\f\n\r].*/s, '...'));
}

/** Such text needs no escapes, and is as wide as it is long. */
export function isPlainAscii(text: string): boolean {
  return !/[^ -~]/.test(text);
}
