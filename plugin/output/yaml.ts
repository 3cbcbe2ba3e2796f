/**
 * YAML in kubectl's layout that reads back the same as version 1.1 and 1.2. A string is left bare only when it
 * is known to be safe. It is written here because the `yaml` package takes many seconds for 10,000 pods.
 */
import { unicodeEscape, unsafeCharacters } from '../../shared/base/escape-text.ts';
import { parseJson, stringifyJson } from '../../shared/base/json.ts';

/** The object goes through JSON first, which drops the fields that are undefined. */
export const formatYaml = (object: object): string => mapping(parseJson(stringifyJson(object)) as object, '');

/** A parser looks for the colon within 1,024 characters, so a longer key must be marked with `?`. */
const maxImplicitKey = 1000;

/** The caller has indented the first line, here and in `sequence`. */
export function mapping(object: object, indent: string): string {
  let text = '';
  for (const key of Object.keys(object).sort()) {
    const value = (object as Record<string, unknown>)[key];
    if (value === undefined) continue;
    const name = inline(key);
    text += `${text && indent}${name.length > maxImplicitKey ? `? ${name}\n${indent}` : name}:`;
    const inner = `${indent}  `;
    if (!isBlock(value)) text += ` ${scalar(value, inner)}\n`;
    else if (Array.isArray(value)) text += `\n${indent}${sequence(value, indent)}`;
    else text += `\n${inner}${mapping(value, inner)}`;
  }
  return text;
}

export function sequence(values: unknown[], indent: string): string {
  const inner = `${indent}  `;
  let text = '';
  for (const value of values) {
    text += `${text && indent}- `;
    if (!isBlock(value)) text += `${scalar(value, inner)}\n`;
    else text += Array.isArray(value) ? sequence(value, inner) : mapping(value, inner);
  }
  return text;
}

function isBlock(value: unknown): value is object {
  return typeof value === 'object' && value !== null && Object.keys(value).length > 0;
}

function scalar(value: unknown, indent: string): string {
  if (typeof value === 'string') return literal(value, indent) ?? inline(value);
  if (typeof value === 'bigint') return value.toString();
  // Version 1.1 reads an exponent only after a decimal point.
  return JSON.stringify(value).replace(/^(-?\d)e/, '$1.0e');
}

/** Lines of text, such as a ConfigMap's file, as a block. Undefined when a block would not keep them exactly. */
function literal(text: string, indent: string): string | undefined {
  if (!text.includes('\n') || /^\s| \n| $|\n\n$/.test(text)) return undefined;
  const lines = text.replace(/\n$/, '').split('\n');
  if (lines.some((line) => escape(line) !== line)) return undefined;
  return [text.endsWith('\n') ? '|' : '|-', ...lines.map((line) => line && indent + line)].join('\n');
}

const bare = /^(?:[\w/]|--?[a-z])[ -~]*$/i;
const syntax = /: | #|[ :]$/;
const keyword = /^(?:y|n|yes|no|on|off|true|false|null)$/i;
/** Numbers in any base (60 too), exponents and dates. Parsers skip underscores, so it is tested without them. */
const numeric = /^-?(?:[\d:,]*(?:\.\d*)?(?:e[-+]?\d+)?$|0[box]|\d{4}-\d\d?-\d)/i;

function inline(text: string): string {
  const isBare =
    bare.test(text) && !syntax.test(text) && !keyword.test(text) && !numeric.test(text.replaceAll('_', ''));
  return isBare ? text : escape(JSON.stringify(text));
}

/** Escapes the characters that a terminal would obey, and those that YAML does not allow in a document. */
function escape(text: string): string {
  return text
    .replaceAll(unsafeCharacters, unicodeEscape)
    .replaceAll(/[\p{Cs}\ufeff\ufffe\uffff]/gu, unicodeEscape);
}
