/** Parses YAML and JSON to the values that kubectl would read, and records the line of every field for messages. */
import { isDeepStrictEqual } from 'node:util';
import {
  isAlias,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  type ParsedNode,
  type Scalar,
  visit,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { hasCode } from '../../../../shared/base/errors.ts';
import { isRecord } from '../../../../shared/kube/live-object.ts';
import { refuse } from '../../../cli/input.ts';
import { type Faults, type Located, maxBytes, maxDepth, sizeLimit } from './check.ts';
import { type FilePart, splitSource } from './split-source.ts';

type Value = string | number | bigint | boolean | object | null;

interface Context {
  source: FilePart;
  at: (offset: number) => string;
  /** How many bytes the aliases of the whole file stand for so far. */
  expanded: { bytes: number };
}

/** Empty documents are left out, and bad ones become faults. */
export function parseDocuments(text: string, file: string, faults: Faults): Located[] {
  const expanded = { bytes: 0 };
  return splitSource(text).flatMap((source) => {
    const lineCounter = new LineCounter();
    const at = (offset: number): string => `${file}:${source.linesBefore + lineCounter.linePos(offset).line}`;
    const options = { lineCounter, prettyErrors: false, uniqueKeys: false, resolveKnownTags: false };
    const parsed = parseAllDocuments(source.text, { ...options, schema: 'failsafe', logLevel: 'silent' });
    return parsed.flatMap(({ errors, contents }) => {
      if (expanded.bytes > maxBytes) return [];
      try {
        const error = errors.find((each) => !isTolerated(each, source));
        if (error?.code === 'RESOURCE_EXHAUSTION') refuseDepth(at(error.pos[0]));
        if (error) refuse(`${at(offsetOf(error, contents))}: not valid YAML or JSON: ${error.message}`);
        const document = convert(contents, { source, at, expanded });
        return document.value === null ? [] : [document];
      } catch (error) {
        if (!hasCode(error, 'Usage')) throw error;
        faults.push(error.message);
        return [];
      }
    });
  });
}

/** kubectl reads these two: `\'` between double quotes, and a comment with no space before it. */
function isTolerated({ code, pos: [offset] }: YAMLError, { text }: FilePart): boolean {
  if (code === 'BAD_DQ_ESCAPE') return text.startsWith("\\'", offset);
  return code === 'MISSING_CHAR' && text[offset] === '#';
}

/** A quote that is never closed is noticed at the end of the document, far from where it opens. */
function offsetOf({ code, pos: [offset] }: YAMLError, contents: ParsedNode | null): number {
  let start = offset;
  if (code === 'MISSING_CHAR') {
    visit(contents, {
      Scalar(_, { type, range }) {
        if (type?.startsWith('QUOTE') && range?.[1] === offset) start = range[0];
      },
    });
  }
  return start;
}

function refuseDepth(place: string): never {
  refuse(`${place}: the values are nested deeper than the limit of ${maxDepth} levels`);
}

function convert(root: ParsedNode | null, { source, at, expanded }: Context): Located {
  const offsets = new Map<string, number>();
  const anchors = new Map<string, { value: Value; bytes: number; levels: number }>();
  let bytes = 0;
  let deepest = 0;

  function valueOf(node: ParsedNode | null, field: string, depth: number): Value {
    if (!node) return null;
    const [offset] = node.range;
    if (!offsets.has(field)) offsets.set(field, offset);
    if (isAlias(node)) return expand(node.source, offset, depth);
    if (depth > maxDepth) refuseDepth(at(offset));
    const before = { bytes, deepest };
    deepest = depth;
    let value: Value;
    if (isScalar(node)) value = scalarOf(node, source);
    else if (isSeq(node))
      value = node.items.map((item, index) => valueOf(item, `${field}[${index}]`, depth + 1));
    else value = mapOf(node, field, depth + 1);
    if (Number.isNaN(value)) refuse(`${at(offset)}: Kubernetes has no such number; quote it if it is text`);
    bytes += 2 + (typeof value === 'string' ? value.length : 0);
    if (node.anchor)
      anchors.set(node.anchor, { value, bytes: bytes - before.bytes, levels: deepest - depth });
    deepest = Math.max(deepest, before.deepest);
    return value;
  }

  function expand(name: string, offset: number, depth: number): Value {
    const anchor = anchors.get(name);
    if (!anchor) refuse(`${at(offset)}: no anchor &${name} comes before; quote text that starts with *`);
    bytes += anchor.bytes;
    expanded.bytes += anchor.bytes;
    if (expanded.bytes > maxBytes)
      refuse(`${at(offset)}: the aliases expand to more than the ${sizeLimit} that a Placement holds`);
    deepest = Math.max(deepest, depth + anchor.levels);
    if (deepest > maxDepth) refuseDepth(at(offset));
    return anchor.value;
  }

  function mapOf({ items }: YAMLMap.Parsed, parent: string, depth: number): Record<string, unknown> {
    const written = new Map<string, unknown>();
    const entries = items.flatMap(({ key: keyNode, value: node }): [string, unknown][] => {
      const [offset] = keyNode.range;
      const key = valueOf(keyNode, parent, depth);
      if (key === '<<' && isScalar(keyNode) && isMerge(keyNode)) {
        // As in kubectl, the first of several merged maps wins, and a merge overrides the keys before it.
        const maps = [valueOf(node, parent, depth)].flat().reverse();
        if (!maps.every(isRecord)) refuse(`${at(offset)}: << merges only maps; give it an alias of one`);
        return maps.flatMap((map) => Object.entries(map));
      }
      if (typeof key === 'object')
        refuse(`${at(offset)}: a key must be text; quote it, or render the template first`);
      const name = keyText(key, isScalar(keyNode) ? keyNode.source : String(key));
      const field = parent ? `${parent}.${name}` : name;
      const first = offsets.get(field) ?? offset;
      offsets.set(field, offset);
      const value = valueOf(node, field, depth);
      // kubectl would silently drop the first value.
      if (written.has(name) && !isDeepStrictEqual(written.get(name), value))
        refuse(`${at(offset)}: the key "${name}" has another value at ${at(first)}; keep one of them`);
      written.set(name, value);
      return [[name, value]];
    });
    return Object.fromEntries(entries);
  }

  function where(field = ''): string {
    const offset = offsets.get(field);
    if (offset !== undefined || field === '') return at(offset ?? 0);
    return where(field.slice(0, Math.max(0, field.lastIndexOf('.'), field.lastIndexOf('['))));
  }
  return { value: valueOf(root, '', 0), where };
}

const isMerge = ({ type, tag }: Scalar.Parsed): boolean =>
  tag ? tag === 'tag:yaml.org,2002:merge' : type === 'PLAIN';

function scalarOf(node: Scalar.Parsed, source: FilePart): Value {
  const { type, tag } = node;
  const text = source.isJson ? node.source : textOf(node, source.text.slice(node.range[0], node.range[1]));
  if (tag === 'tag:yaml.org,2002:binary') return Buffer.from(text, 'base64').toString();
  const isTyped = tag ? /^tag:yaml\.org,2002:(int|float|bool|null)$/.test(tag) : type === 'PLAIN';
  return isTyped ? plainScalar(text) : text;
}

/** `written` is the scalar as the file has it, with its quotes or its header. */
function textOf({ source: text, type }: Scalar.Parsed, written: string): string {
  if (type === 'QUOTE_DOUBLE' && written.includes("\\'")) {
    const plain = written.replaceAll(/\\[^]/g, (escape) => (escape === "\\'" ? "'" : escape));
    if (plain !== written) return String(parseAllDocuments(plain, { schema: 'failsafe' })[0]?.contents);
  }
  // kubectl, Helm and kustomize take these two separators for line breaks, and indent the text that follows them.
  if (!/[\u2028\u2029]/.test(written)) return text;
  if (!type?.startsWith('BLOCK')) return text.replaceAll(/(?<=[\u2028\u2029])[ \t]+/g, '');
  const indentOf = (lines: string): number => /\n( *)[^ \n]/.exec(lines)?.[1]?.length ?? 0;
  const margin = indentOf(written) - indentOf(`\n${text}`);
  return text.replaceAll(new RegExp(`(?<=[\\u2028\\u2029]) {${Math.max(0, margin)}}`, 'g'), '');
}

const isTrue = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const isFalse = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const integer = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const float = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/**
 * What an unquoted YAML scalar means to kubectl. That is neither version of YAML: `no` and `0644` are as in 1.1,
 * while dates and `1:30` stay text. An integer that a double would round is a `bigint`.
 */
function plainScalar(text: string): Value {
  if (/^(|~|null|Null|NULL)$/.test(text)) return null;
  if (isTrue.test(text) || isFalse.test(text)) return isTrue.test(text);
  if (/^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/.test(text)) return NaN;
  if (!/^([-+\d]|\.\d)/.test(text)) return text;
  const bare = text.replaceAll('_', '');
  const [, sign, digits] = integer.exec(bare) ?? [];
  if (digits !== undefined) {
    const value = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
    return Number.isSafeInteger(Number(value)) || BigInt.asIntN(64, value) !== value ? Number(value) : value;
  }
  return float.test(bare) && Number.isFinite(Number(bare)) ? Number(bare) : text;
}

/** The text that kubectl makes of a key. It prints a float as Go's `%g` does, to the precision of 32 bits. */
function keyText(key: string | number | bigint | boolean, written: string): string {
  if (typeof key !== 'number' || integer.test(written.replaceAll('_', ''))) return String(key);
  const single = Math.fround(key);
  const candidates = Array.from({ length: 9 }, (_, index) => Number(single.toPrecision(index + 1)));
  const shortest = candidates.find((each) => Math.fround(each) === single) ?? single;
  const size = Math.abs(shortest);
  if (size === 0 || (size >= 1e-4 && size < 1e6)) return String(shortest);
  return shortest.toExponential().replace(/(?<=e[-+])\d$/, '0$&');
}
