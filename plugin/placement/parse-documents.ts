import { isAlias, isScalar, isSeq, LineCounter, parseAllDocuments, type ParsedNode, type Scalar } from 'yaml';
import { refuse } from '../setup/check-input.ts';
import { plainScalar } from './plain-scalar.ts';

export interface Located<T = unknown> {
  value: T;
  /** `FILE:LINE` of a field such as `spec.ports[0].name`, or of the nearest one above it that is written. */
  where(field?: string): string;
}

/** More than a Placement can store, so only aliases of aliases reach it. */
const maxValues = 500_000;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The YAML or JSON documents of a file, with the values that kubectl would read. Empty ones are left out. */
export function parseDocuments(text: string, file: string): Located[] {
  let source = text.replaceAll(/\r\n?/g, '\n');
  // JSON objects may follow each other with no separator, as jq prints them.
  if (source.trimStart().startsWith('{')) source = source.replaceAll(/(?<=\}\s*\n)\{/g, '--- {');
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  const options = { schema: 'failsafe', lineCounter, prettyErrors: false, logLevel: 'silent' } as const;
  // `<<` may repeat. Of any other key, one value would be lost.
  const uniqueKeys = (a: ParsedNode, b: ParsedNode): boolean =>
    isScalar(a) && isScalar(b) && a.value === b.value && a.value !== '<<';
  return parseAllDocuments(source, { ...options, uniqueKeys }).flatMap(({ errors: [error], contents }) => {
    if (error) refuse(`${at(error.pos[0])}: not valid YAML or JSON: ${error.message}`);
    const document = convert(contents, at);
    return document.value === null ? [] : [document];
  });
}

function convert(root: ParsedNode | null, at: (offset: number) => string): Located {
  const offsets = new Map<string, number>();
  const anchors = new Map<string, { value: unknown; size: number }>();
  let size = 0;

  function valueOf(node: ParsedNode | null, field: string): unknown {
    if (!node) return null;
    const [offset] = node.range;
    if (!offsets.has(field)) offsets.set(field, offset);
    if (isAlias(node)) {
      const anchor = anchors.get(node.source);
      if (!anchor)
        refuse(`${at(offset)}: no anchor &${node.source} comes before; quote text that starts with *`);
      size += anchor.size;
      if (size > maxValues)
        refuse(`${at(offset)}: the aliases expand to over ${maxValues} values; use fewer`);
      return anchor.value;
    }
    const before = size++;
    let value: unknown;
    if (isScalar(node)) value = scalarOf(node);
    else if (isSeq(node)) value = node.items.map((item, index) => valueOf(item, `${field}[${index}]`));
    else value = Object.fromEntries(node.items.flatMap((pair) => entriesOf(pair.key, pair.value, field)));
    if (Number.isNaN(value)) refuse(`${at(offset)}: Kubernetes has no such number; quote it if it is text`);
    if (node.anchor) anchors.set(node.anchor, { value, size: size - before });
    return value;
  }

  function entriesOf(keyNode: ParsedNode, node: ParsedNode | null, parent: string): [string, unknown][] {
    const [offset] = keyNode.range;
    const key = valueOf(keyNode, parent);
    if (key === '<<' && isScalar(keyNode) && keyNode.type === 'PLAIN') {
      // As in kubectl, the first of several merged maps wins, and a merge overrides the keys before it.
      const maps = [valueOf(node, parent)].flat().reverse();
      if (!maps.every(isRecord)) refuse(`${at(offset)}: << merges only maps; give it an alias of one`);
      return maps.flatMap((map) => Object.entries(map));
    }
    if (
      typeof key !== 'string' &&
      typeof key !== 'number' &&
      typeof key !== 'bigint' &&
      typeof key !== 'boolean'
    )
      refuse(`${at(offset)}: a key must be text; quote it, or render the template first`);
    const field = parent ? `${parent}.${key}` : String(key);
    offsets.set(field, offset);
    return [[String(key), valueOf(node, field)]];
  }

  function where(field = ''): string {
    const offset = offsets.get(field);
    if (offset !== undefined || field === '') return at(offset ?? 0);
    return where(field.slice(0, Math.max(0, field.lastIndexOf('.'), field.lastIndexOf('['))));
  }
  return { value: valueOf(root, ''), where };
}

function scalarOf({ source, type, tag }: Scalar.Parsed): unknown {
  if (tag === 'tag:yaml.org,2002:binary') return Buffer.from(source, 'base64').toString();
  const isTyped = tag ? /^tag:yaml\.org,2002:(int|float|bool|null)$/.test(tag) : type === 'PLAIN';
  return isTyped ? plainScalar(source) : source;
}
