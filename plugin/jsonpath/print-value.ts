import { unicodeEscape } from '../../shared/escape-text.ts';
import { formatValue } from '../print/format-cell.ts';

/** A value as `kubectl -o jsonpath` prints it: a scalar bare, and a list or a map as Go writes JSON. */
export function printValue(value: unknown): string {
  if (typeof value === 'object') return printJson(value);
  return typeof value === 'number' ? formatValue(value) : printScalar(value);
}

function printScalar(value: unknown): string {
  if (typeof value === 'string') return value;
  return typeof value === 'bigint' ? value.toString() : JSON.stringify(value ?? null);
}

/** With sorted keys, and with a stack of its own, as a custom resource may nest deeper than calls can. */
function printJson(root: unknown): string {
  let json = '';
  const stack: (string | { value: unknown })[] = [{ value: root }];
  for (let next = stack.pop(); next !== undefined; next = stack.pop()) {
    if (typeof next === 'string') json += next;
    else if (typeof next.value === 'string') json += quote(next.value);
    else if (typeof next.value !== 'object' || next.value === null) json += printScalar(next.value);
    else {
      const isList = Array.isArray(next.value);
      const entries: [string, unknown][] = Object.entries(next.value);
      if (!isList) entries.sort(([a], [b]) => (a < b ? -1 : 1));
      json += isList ? '[' : '{';
      stack.push(isList ? ']' : '}');
      for (const [index, [key, value]] of [...entries.entries()].reverse()) {
        stack.push({ value }, (index > 0 ? ',' : '') + (isList ? '' : `${quote(key)}:`));
      }
    }
  }
  return json;
}

function quote(text: string): string {
  return JSON.stringify(text).replaceAll(/[<>&\u2028\u2029]/g, unicodeEscape);
}
