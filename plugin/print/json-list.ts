import { unicodeEscape, unsafeCharacters } from '../../shared/escape-text.ts';
import { stringifyJson } from '../../shared/json.ts';
import { inChunks } from './in-chunks.ts';
import { listFields, type ListSyntax } from './list-syntax.ts';

export const jsonList: ListSyntax = {
  // Two levels of arrays indent it as an item.
  item: (object) => toJson([[withSortedKeys(object)]]).slice('[\n    ['.length, -'\n    ]\n]'.length),
  list: (pages, fields) => inChunks(jsonPieces(flat(pages), fields)),
};

/** A List around its items, each of which may be several with commas between them. */
export function* jsonPieces<Item>(items: Iterable<Item>, fields: () => object): Generator<string | Item> {
  yield '{\n    "apiVersion": "v1",\n    "items": [';
  let count = 0;
  for (const item of items) {
    if (count++ > 0) yield ',';
    yield item;
  }
  yield `${count > 0 ? '\n    ' : ''}],${toJson({ ...listFields, ...fields() }).slice(1)}\n`;
}

/** A value as it is printed `depth` levels inside a List. */
export function indentJson(value: unknown, depth: number): string {
  return toJson(withSortedKeys(value)).replaceAll('\n', `\n${' '.repeat(4 * depth)}`);
}

function* flat(pages: Iterable<string[]>): Generator<string> {
  for (const items of pages) yield* items;
}

/** JSON escapes only the first 32 control characters, and a terminal obeys others too. */
function toJson(value: unknown): string {
  return stringifyJson(value, 4).replaceAll(/[^\n -~]+/g, (text) =>
    text.replaceAll(unsafeCharacters, unicodeEscape),
  );
}

function withSortedKeys(value: unknown): unknown {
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
