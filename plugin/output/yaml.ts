import { unicodeEscape, unsafeCharacters } from '../../shared/base/escape-text.ts';
import { parseJson, stringifyJson } from '../../shared/base/json.ts';

/** One object. It goes through JSON first, which drops the fields that are undefined. */
export const formatYaml = (object: object): string => mapping(parseJson(stringifyJson(object)) as object, '');

/** A reader looks no further than 1,024 characters for the colon, unless the key is announced. */
const maxImplicitKey = 1000;

// In both, the caller has indented the first line.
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
/** Every base, base 60, exponents and dates. Tested without underscores, which readers skip. */
const numeric = /^-?(?:[\d:,]*(?:\.\d*)?(?:e[-+]?\d+)?$|0[box]|\d{4}-\d\d?-\d)/i;

function inline(text: string): string {
  const isBare =
    bare.test(text) && !syntax.test(text) && !keyword.test(text) && !numeric.test(text.replaceAll('_', ''));
  return isBare ? text : escape(JSON.stringify(text));
}

/** What a terminal would obey, and what YAML does not allow in a document. */
function escape(text: string): string {
  return text
    .replaceAll(unsafeCharacters, unicodeEscape)
    .replaceAll(/[\p{Cs}\ufeff\ufffe\uffff]/gu, unicodeEscape);
}
