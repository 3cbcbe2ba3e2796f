import type { Scanner } from './scanner.ts';

const letters: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** A string with Go's escapes, whose opening quote has been taken. */
export function parseString(scanner: Scanner, quote: string): string {
  const start = scanner.at - 1;
  // Bytes, as `\xc3\xa9` is one character.
  const parts: Buffer[] = [];
  for (let next = scanner.take(/[^\n]/uy); next !== quote; next = scanner.take(/[^\n]/uy)) {
    if (next === undefined) throw scanner.error(`this string has no closing ${quote}`, start);
    parts.push(next === '\\' ? parseEscape(scanner) : Buffer.from(next));
  }
  return Buffer.concat(parts).toString();
}

function parseEscape(scanner: Scanner): Buffer {
  const letter = scanner.take(/[abfnrtv\\"']/y);
  if (letter) return Buffer.from(letters[letter] ?? letter);
  const octal = scanner.take(/[0-3][0-7]{2}/y);
  if (octal) return Buffer.of(parseInt(octal, 8));
  const hex = scanner.take(/x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}/y);
  if (!hex) throw scanner.error('unknown escape; write a backslash as \\\\', scanner.at - 1);
  const code = parseInt(hex.slice(1), 16);
  return hex.startsWith('x') ? Buffer.of(code) : Buffer.from(String.fromCodePoint(code));
}
