import { unicodeEscape } from '../../../shared/base/escape-text.ts';

/** A value as `kubectl -o jsonpath` prints it: a scalar bare, and a list or a map as Go writes JSON. */
export function printValue(value: unknown): string {
  return typeof value === 'object' || value === undefined ? printJson(value) : formatValue(value);
}

/** Sorts keys. It does not recurse, because a custom resource may nest deeper than the call stack allows. */
export function printJson(root: unknown, indent = ''): string {
  let json = '';
  const stack: (string | { value: unknown; margin: string })[] = [{ value: root, margin: indent && '\n' }];
  for (let next = stack.pop(); next !== undefined; next = stack.pop()) {
    if (typeof next === 'string') json += next;
    else if (typeof next.value === 'string') json += quote(next.value);
    else if (typeof next.value === 'bigint') json += next.value.toString();
    else if (typeof next.value !== 'object' || next.value === null)
      json += JSON.stringify(next.value ?? null);
    else {
      const isList = Array.isArray(next.value);
      const entries: [string, unknown][] = Object.entries(next.value);
      if (!isList) entries.sort(([a], [b]) => (a < b ? -1 : 1));
      json += isList ? '[' : '{';
      stack.push((entries.length > 0 ? next.margin : '') + (isList ? ']' : '}'));
      const margin = next.margin + indent;
      for (const [index, [key, value]] of [...entries.entries()].reverse()) {
        const label = isList ? '' : `${quote(key)}:${indent && ' '}`;
        stack.push({ value, margin }, (index > 0 ? ',' : '') + margin + label);
      }
    }
  }
  return json;
}

function quote(text: string): string {
  return JSON.stringify(text).replaceAll(/[<>&\u2028\u2029]/g, unicodeEscape);
}

/** Go's `%v`, which kubectl uses for the cells of a table. */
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
