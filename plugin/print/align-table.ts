import { isPlainAscii } from './format-cell.ts';
import { inChunks } from './in-chunks.ts';

// kubectl's measures, in terminal cells.
const padding = 3;
const minWidth = 6;

/** Lines up rows of inert cells, which it goes through more than once. */
export async function* alignTable(rows: Iterable<string[]>): AsyncGenerator<string> {
  // The tables of wide characters are slow to load, and few answers have any.
  const widthOf = isPlain(rows)
    ? (text: string): number => text.length
    : (await import('string-width')).default;
  const widths: number[] = [];
  for (const row of rows) {
    row.forEach(
      (cell, index) => (widths[index] = Math.max(widths[index] ?? minWidth, widthOf(cell) + padding)),
    );
  }

  function* lines(): Generator<string> {
    for (const row of rows) {
      const last = row.findLastIndex((cell) => cell !== '');
      let line = '';
      for (let index = 0; index < last; index++) {
        const cell = row[index] ?? '';
        line += cell + ' '.repeat((widths[index] ?? 0) - widthOf(cell));
      }
      yield `${line}${row[last] ?? ''}\n`;
    }
  }
  yield* inChunks(lines());
}

function isPlain(rows: Iterable<string[]>): boolean {
  for (const row of rows) if (!row.every(isPlainAscii)) return false;
  return true;
}
