/** Tables as kubectl prints them. A cell is inert if it has no character that a terminal would obey. */
import { escapeText } from '../../shared/base/escape-text.ts';
import { paint, type Screen, screenOf, wrap } from '../cli/screen.ts';
import { formatValue } from './jsonpath/go-format.ts';
import { inChunks } from './text.ts';
import { columnTones, type ToneOfCell } from './tones.ts';

// These are kubectl's values, in terminal cells.
const padding = 3;
const minWidth = 6;

/** A message is wrapped beside its row only if it has this many cells there, and needs at most this many lines. */
const minRoomBeside = 24;
const maxLinesBeside = 3;
const indentBelow = 2;

/** These columns say what a message is about. In a table that is too wide, such a cell goes before the message. */
const subjectHeaders = ['OBJECT', 'CLUSTERS'];

/** How a table looks on a terminal. In a pipe each row is one whole line with no colour. */
export interface Look {
  /** The header of the column with long text, `MESSAGE` unless set. On a terminal it goes last, and is wrapped. */
  wrap?: string | false;
  /** Colours for more columns than those of `columnTones`, by their headers. */
  tones?: Record<string, ToneOfCell>;
  screen?: Screen;
}

/** Lines up rows of inert cells, of which the first holds the headers. It iterates over `rows` more than once. */
export async function* alignTable(
  rows: Iterable<string[]>,
  { noHeaders = false, ...look }: Look & { noHeaders?: boolean } = {},
): AsyncGenerator<string> {
  // string-width is slow to load, and few answers have wide characters.
  const widthOf = isPlain(rows)
    ? (text: string): number => text.length
    : (await import('string-width')).default;
  const [headers] = rows;
  const widths = new ColumnWidths(widthOf, headers, look);
  function* shown(): Generator<string[]> {
    let isSkipped = noHeaders;
    for (const row of rows) {
      if (!isSkipped) yield row;
      isSkipped = false;
    }
  }
  for (const row of shown()) widths.fit(row);

  function* lines(): Generator<string> {
    for (const row of shown()) yield widths.align(row);
  }
  yield* inChunks(lines());
}

interface Arrangement {
  /** The column whose cells go before the message, or -1. */
  folded: number;
  /** How many cells each gap is narrower than kubectl's. */
  squeeze: number;
  /** Where a message beside its row starts. */
  start: number;
}

const asInPipe: Arrangement = { folded: -1, squeeze: 0, start: 0 };

/**
 * Lines up rows that may arrive one by one. Given the headers, it also colours and wraps them for a terminal: a row
 * with a `STALE` cell is faint, and none of its states has a colour, since they may no longer hold.
 */
export class ColumnWidths {
  readonly #widthOf: (text: string) => number;
  readonly #widths: number[] = [];
  readonly #headers: string[];
  readonly #screen: Screen;
  readonly #tones: (ToneOfCell | undefined)[];
  readonly #stale: number;
  readonly #wrapped: number;
  readonly #subject: number;

  constructor(widthOf: (text: string) => number, headers: string[] = [], look: Look = {}) {
    const { screen = screenOf(), wrap: wrapped = 'MESSAGE' } = look;
    const tones = new Map(Object.entries({ ...columnTones, ...look.tones }));
    this.#widthOf = widthOf;
    this.#headers = headers;
    this.#screen = screen;
    this.#tones = headers.map((header) => tones.get(header));
    this.#stale = headers.lastIndexOf('STALE');
    this.#wrapped = wrapped && screen.width < Infinity ? headers.lastIndexOf(wrapped) : -1;
    const isSubject = (header: string): boolean => header !== wrapped && subjectHeaders.includes(header);
    this.#subject = this.#wrapped < 0 ? -1 : headers.findIndex(isSubject);
  }

  fit(row: string[]): void {
    const widths = this.#widths;
    row.forEach(
      (cell, index) => (widths[index] = Math.max(widths[index] ?? minWidth, this.#widthOf(cell) + padding)),
    );
  }

  /** Pads a row, which must have been passed to `fit`. */
  align(row: string[]): string {
    const wrapped = this.#wrapped;
    const { width } = this.#screen;
    const { folded, squeeze, start } = width < Infinity ? this.#arrange() : asInPipe;
    const count = Math.max(row.length, this.#headers.length);
    let line = '';
    let gap = 0;
    for (let index = 0; index < count; index++) {
      if (index === wrapped || index === folded) continue;
      const cell = row[index] ?? '';
      if (cell !== '') {
        line += ' '.repeat(gap) + this.#paint(cell, index, row);
        gap = 0;
      }
      gap += (this.#widths[index] ?? squeeze) - squeeze - this.#widthOf(cell);
    }
    if (wrapped < 0) return `${line}\n`;
    const text = [row[folded], row[wrapped]].filter(Boolean).join(': ');
    if (text === '') return `${line}\n`;

    const room = folded < 0 ? width - start : 0;
    const beside = wrap(text, room, this.#widthOf);
    const isBeside =
      beside.length <= (room < minRoomBeside ? 1 : maxLinesBeside) &&
      beside.every((part) => this.#widthOf(part) <= room);
    const isCramped = room < Math.min(minRoomBeside, (this.#widths[wrapped] ?? 0) - padding);
    if (isCramped && this.#isHeader(row)) return `${line}\n`;
    const parts = isBeside ? beside : wrap(text, width - indentBelow, this.#widthOf);
    const newLine = `\n${' '.repeat(isBeside ? start : indentBelow)}`;
    const painted = parts.map((part) => this.#paint(part, wrapped, row)).join(newLine);
    return `${line}${isBeside ? ' '.repeat(gap) : newLine}${painted}\n`;
  }

  /** Keeps each row on one line if it can. It tries gaps of two cells, then folding the subject, then gaps of one. */
  #arrange(): Arrangement {
    for (const folded of [-1, this.#subject]) {
      for (const squeeze of folded === this.#subject ? [0, 1, 2] : [0, 1]) {
        const start = this.#startOf(folded, squeeze);
        if (start - (padding - squeeze) <= this.#screen.width) return { folded, squeeze, start };
      }
    }
    return { folded: this.#subject, squeeze: 0, start: this.#startOf(this.#subject, 0) };
  }

  #startOf(folded: number, squeeze: number): number {
    const fixed = this.#widths.filter((_, index) => index !== this.#wrapped && index !== folded);
    return fixed.reduce((sum, each) => sum + each - squeeze, 0);
  }

  #isHeader(row: string[]): boolean {
    return row.every((cell, index) => cell === this.#headers[index]);
  }

  #paint(text: string, index: number, row: string[]): string {
    if (!this.#screen.hasColour || this.#isHeader(row)) return text;
    const isFaint = index !== this.#stale && !['', '<none>'].includes(row[this.#stale] ?? '');
    return paint(text, isFaint ? 'faint' : this.#tones[index]?.(row[index] ?? '', row), this.#screen);
  }
}

/** The arrow and the ellipsis are our own marks, and take one cell. */
const mayBeWide = /[^ -~→…]/;

function isPlain(rows: Iterable<string[]>): boolean {
  for (const row of rows) if (row.some((cell) => mayBeWide.test(cell))) return false;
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
