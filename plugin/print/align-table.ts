import { isPlainAscii } from './format-cell.ts';
import { inChunks } from './in-chunks.ts';

// kubectl's measures, in terminal cells.
const padding = 3;
const minWidth = 6;

/** Lines up rows of inert cells, the first of which is the header. */
export async function* alignTable(rows: string[][]): AsyncGenerator<string> {
  // The tables of wide characters are slow to load, and few answers have any.
  const isPlain = rows.every((row) => row.every(isPlainAscii));
  const widthOf = isPlain ? (text: string): number => text.length : (await import('string-width')).default;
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
