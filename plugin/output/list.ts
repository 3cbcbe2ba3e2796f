import { unicodeEscape, unsafeCharacters } from '../../shared/base/escape-text.ts';
import { stringifyJson } from '../../shared/base/json.ts';
import { print } from '../cli/terminal.ts';
import { inChunks } from './text.ts';
import { mapping, sequence } from './yaml.ts';

/** Writes a v1 List piece by piece, since a fleet's may be longer than a string can be. */
export interface ListSyntax {
  /** One item, with its keys sorted as kubectl sorts them. */
  item(object: object): string;
  /** The whole List. `fields` is called after the last item, and gives the fields that follow the items. */
  list(pages: Iterable<string[]>, fields: () => object): Iterable<string>;
}

/** What kubectl puts after a List's items. */
export const listFields = { kind: 'List', metadata: { resourceVersion: '' } };

/** Prints a v1 List that is small enough to hold whole. `fields` follow its items. */
export function printList(format: 'json' | 'yaml', items: object[], fields: object): Promise<void> {
  const syntax = format === 'json' ? jsonList : yamlList;
  return print(syntax.list([items.map((item) => syntax.item(item))], () => fields));
}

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

/**
 * YAML in kubectl's layout that reads back the same as version 1.1 and 1.2. A string is left bare only when it
 * is known to be safe. It is written here because the `yaml` package takes many seconds for 10,000 pods.
 */
export const yamlList: ListSyntax = {
  item: (object) => sequence([object], ''),
  list: (pages, fields) => inChunks(yamlPieces(pages, fields)),
};

function* yamlPieces(pages: Iterable<string[]>, fields: () => object): Generator<string> {
  yield 'apiVersion: v1\nitems:';
  let count = 0;
  for (const items of pages) {
    for (const item of items) yield count++ > 0 ? item : `\n${item}`;
  }
  yield `${count > 0 ? '' : ' []\n'}${mapping(listFields, '')}${mapping(fields(), '')}`;
}
