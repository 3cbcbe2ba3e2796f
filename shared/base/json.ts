/**
 * JSON that keeps 64-bit integers, which custom resources hold and `JSON.parse` would round. They become
 * `bigint`. The exact parser is many times slower, so it reads only text that may have one.
 */
import { isInteger, parse, stringify } from 'lossless-json';
import { unicodeEscape } from './escape-text.ts';

/** The pattern begins with 16 separate digits, which lets the regular expression engine skip ahead. */
const longInteger = new RegExp(String.raw`${'\\d'.repeat(16)}(?<=[:,[]\s*-?\d{16})`);

export function parseJson(text: string): unknown {
  if (!longInteger.test(text)) return JSON.parse(text);
  return parse(text, undefined, (digits) => {
    const number = Number(digits);
    return isInteger(digits) && !Number.isSafeInteger(number) ? BigInt(digits) : number;
  });
}

/** Returns undefined for text that is not JSON. It rounds long integers, as `JSON.parse` does. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    // The value holds a bigint.
    return stringify(value, undefined, indent) ?? 'null';
  }
}

/** Server-side apply reads a body as YAML, which refuses these characters raw or takes them for line breaks. */
export function stringifyBody(value: unknown): string {
  return stringifyJson(value).replaceAll(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, unicodeEscape);
}

/** A deep copy, whose maps are stringified in the order of their keys. */
export function withSortedKeys(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withSortedKeys);
  const sorted: Record<string, unknown> = {};
  for (const key of Object.keys(value).sort()) {
    const item = withSortedKeys((value as Record<string, unknown>)[key]);
    // Assigning this key would set the prototype, and lose the field.
    if (key === '__proto__') Object.defineProperty(sorted, key, { value: item, enumerable: true });
    else sorted[key] = item;
  }
  return sorted;
}
