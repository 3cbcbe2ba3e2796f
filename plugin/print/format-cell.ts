import { escapeText } from '../../shared/escape-text.ts';

/** A cell as kubectl prints it: blank for null, and cut at its first line break. Always one inert line. */
export function formatCell(cell: unknown): string {
  if (cell === null || cell === undefined) return '';
  const text = typeof cell === 'string' ? cell : formatValue(cell);
  return isPlainAscii(text) ? text : escapeText(text.replace(/[\f\n\r].*/s, '...'));
}

/** Such text needs no escapes, and is as wide as it is long. */
export function isPlainAscii(text: string): boolean {
  return !/[^ -~]/.test(text);
}

/** The default formats of Go, in which kubectl is written. */
export function formatValue(value: unknown): string {
  if (value === null) return '<nil>';
  if (Array.isArray(value)) return `[${value.map(formatValue).join(' ')}]`;
  if (typeof value === 'object') {
    const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
    return `map[${entries.map(([key, item]) => `${key}:${formatValue(item)}`).join(' ')}]`;
  }
  if (typeof value === 'number' && !Number.isSafeInteger(value)) {
    const size = Math.abs(value);
    if (size < 1e-4 || size >= 1e6) return value.toExponential().replace(/(?<=e[-+])\d$/, '0$&');
  }
  return `${value as string | number | bigint | boolean}`;
}
