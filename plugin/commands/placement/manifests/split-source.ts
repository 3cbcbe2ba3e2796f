/** kubectl's reader is more lenient than YAML 1.2. This rewrites what only it accepts, and moves no text to another line. */
import { CST, Lexer } from 'yaml';

/** A part of a file that a YAML parser can read by itself. */
export interface FilePart {
  text: string;
  linesBefore: number;
  isJson: boolean;
}

/** JSON objects may follow each other with no separator, as jq prints them, so each becomes a part of its own. */
export function splitSource(file: string): FilePart[] {
  let rest = file
    .replaceAll(/\r\n?/g, '\n')
    .replace(/(?<!\n)$/, '\n')
    .replaceAll(/(?<=^|\n)---#/g, '--- #')
    // Files that were joined with `---` keep their byte order marks.
    .replaceAll(/\ufeff(?<=\n---.*\n.)/g, '');
  const parts: FilePart[] = [];
  let linesBefore = 0;
  while (/^\s*\{\s*"/.test(rest)) {
    const text = rest.slice(0, lengthOfFlow(rest));
    rest = rest.slice(text.length);
    parts.push({ text, linesBefore, isJson: true });
    linesBefore += text.split('\n').length - 1;
  }
  return [...parts, { text: respell(indentFlows(rest)), linesBefore, isJson: false }];
}

/** kubectl ignores indentation inside quotes and brackets. It has no meaning there, so adding some changes no value. */
function indentFlows(text: string): string {
  let done = '';
  let rest = text;
  for (let start = findBrokenFlow(rest); start !== undefined; start = findBrokenFlow(rest)) {
    const end = start + lengthOfFlow(rest.slice(start));
    const line = rest.slice(rest.lastIndexOf('\n', start) + 1, start);
    const indent = ' '.repeat(line.search(/[^-?: ]|$/) + 1);
    done += rest.slice(0, start) + rest.slice(start, end).replaceAll(/\n(?!---\s)/g, `\n${indent}`);
    rest = rest.slice(end);
  }
  return done + rest;
}

/** Spells out the tokens that kubectl and YAML read differently. */
function respell(text: string): string {
  let done = '';
  let from = 0;
  for (const { type, source, offset, depth } of tokensOf(text)) {
    const end = offset + source.length;
    const replace = (spelling: string, until = end): void => {
      done += text.slice(from, offset) + spelling;
      from = until;
    };
    // In brackets, a lone dash and a final colon are text: `[cat, -]`, `[echo, done:]`.
    if (depth > 0 && type === 'seq-item-ind' && /^\s*[,\]}]/.test(text.slice(end))) replace('"-"');
    else if (depth > 0 && type === null && !source.includes('\n') && /^:[,\]}]/.test(text.slice(end)))
      replace(JSON.stringify(`${source}:`), end + 1);
    else if (type === 'alias' && source.endsWith(':')) replace(`${source.slice(0, -1)} :`);
    // The header of a block may stand below its key, at the same indent.
    else if (type === 'block-scalar-header') replace(` ${source}`);
  }
  return done + text.slice(from);
}

const isClosed = (quoted: string): boolean =>
  quoted.startsWith('"')
    ? quoted.length > 1 && quoted.replaceAll(/\\[^]/g, '__').endsWith('"')
    : quoted.slice(1).replaceAll("''", '__').endsWith("'");

/** Where the first quoted text or bracketed collection starts that YAML ends early. */
function findBrokenFlow(text: string): number | undefined {
  let start = 0;
  for (const { type, source, offset, depth } of tokensOf(text)) {
    const isQuoted = type?.endsWith('quoted-scalar');
    if (isQuoted ? depth === 0 : depth === 1 && type?.endsWith('-start')) start = offset;
    if (type === 'flow-error-end' || (isQuoted && !isClosed(source))) return start;
  }
  return undefined;
}

/** Up to the end of the quoted text or bracketed collection with which `text` begins. */
function lengthOfFlow(text: string): number {
  for (const { type, source, offset, depth } of tokensOf(text))
    if (depth === 0 && /quoted-scalar$|^flow-.*-end$/.test(type ?? '')) return offset + source.length;
  return text.length;
}

/** `depth` counts the brackets that are open after the token. */
function* tokensOf(
  text: string,
): Generator<{ type: CST.TokenType | null; source: string; offset: number; depth: number }> {
  let offset = 0;
  let depth = 0;
  let isText = false;
  for (const token of new Lexer().lex(text)) {
    // The lexer announces unquoted text, which could otherwise pass for any token.
    const type: CST.TokenType | null = isText ? null : CST.tokenType(token);
    isText = type === 'scalar';
    const source = type === 'scalar' || type === 'doc-mode' || type === 'flow-error-end' ? '' : token;
    if (type === 'flow-map-start' || type === 'flow-seq-start') depth++;
    if (type === 'flow-map-end' || type === 'flow-seq-end') depth = Math.max(0, depth - 1);
    if (type === 'flow-error-end') depth = 0;
    yield { type, source, offset, depth };
    offset += source.length;
  }
}
