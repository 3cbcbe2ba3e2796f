import { escapeText, unicodeEscape, unsafeCharacters } from '../../shared/base/escape-text.ts';
import { stringifyJson, withSortedKeys } from '../../shared/base/json.ts';
import { print } from '../cli/results.ts';
import { inChunks } from './text.ts';
import { mapping, sequence } from './yaml.ts';

/** Writes a v1 List piece by piece, since a fleet's may be longer than a string can be. */
export interface ListSyntax {
  /** One item, with its keys sorted as kubectl sorts them. */
  item: (object: object) => string;
  /** The whole List. `fields` is called after the last item, and gives the fields that follow the items. */
  list(items: Iterable<string>, fields: () => object): Iterable<string>;
}

export const listFields = { kind: 'List', metadata: { resourceVersion: '' } };

/** Prints a v1 List that is small enough to hold whole. `fields` follow its items. */
export async function printList(format: 'json' | 'yaml', items: object[], fields: object): Promise<void> {
  const syntax = format === 'json' ? jsonList : yamlList;
  await print(syntax.list(items.map(syntax.item), () => fields));
}

export const jsonList: ListSyntax = {
  // Wrapping the object in two arrays gives it the indentation of an item.
  item: (object) => toJson([[withSortedKeys(object)]]).slice('[\n    ['.length, -'\n    ]\n]'.length),
  list: (items, fields) => inChunks(jsonPieces(items, fields)),
};

export const yamlList: ListSyntax = {
  item: (object) => sequence([object], ''),
  list: (items, fields) => inChunks(yamlPieces(items, fields)),
};

/** Puts a List around printed items. One element of `items` may hold several, joined with commas. */
export function* jsonPieces<Item>(items: Iterable<Item>, fields: () => object): Generator<string | Item> {
  yield '{\n    "apiVersion": "v1",\n    "items": [';
  let count = 0;
  for (const item of items) {
    if (count++ > 0) yield ',';
    yield item;
  }
  yield `${count > 0 ? '\n    ' : ''}],${toJson({ ...listFields, ...fields() }).slice(1)}\n`;
}

function* yamlPieces(items: Iterable<string>, fields: () => object): Generator<string> {
  yield 'apiVersion: v1\nitems:';
  let count = 0;
  for (const item of items) yield count++ > 0 ? item : `\n${item}`;
  yield `${count > 0 ? '' : ' []\n'}${mapping(listFields, '')}${mapping(fields(), '')}`;
}

export function indentJson(value: unknown, depth: number): string {
  return toJson(withSortedKeys(value)).replaceAll('\n', `\n${' '.repeat(4 * depth)}`);
}

/** JSON escapes only the first 32 control characters, and a terminal obeys others too. */
function toJson(value: unknown): string {
  return stringifyJson(value, 4).replaceAll(/[^\n -~]+/g, (text) =>
    text.replaceAll(unsafeCharacters, unicodeEscape),
  );
}

/** One record of a watch: a line of JSON, or a document of YAML. */
export function formatRecord(format: string, record: object): string {
  return format === 'json' ? `${escapeText(stringifyJson(record))}\n` : `---\n${mapping(record, '')}`;
}
