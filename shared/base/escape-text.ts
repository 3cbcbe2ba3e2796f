/** Control and bidirectional characters, which can move the cursor, restyle the screen or reorder a line. */
export const unsafeCharacters = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

const spellings: Record<string, string> = { '\u001b': '^[', '\r': '\\r', '\n': '\\n', '\t': '\\t' };

/** Makes text from a cluster or a user one inert line. Escape and return are spelled as kubectl spells them. */
export function escapeText(text: string): string {
  return text.replaceAll(unsafeCharacters, (character) => spellings[character] ?? unicodeEscape(character));
}

/** The `\u001b` spelling, which JSON and YAML both read. */
export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Indented JSON that is safe in a terminal. Its only raw line breaks are those between its fields. */
export function toInertJson(value: unknown): string {
  return JSON.stringify(value, undefined, 4).replaceAll(unsafeCharacters, (character) =>
    character === '\n' ? character : unicodeEscape(character),
  );
}
