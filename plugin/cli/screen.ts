/** What a terminal gets and a pipe does not: colour, and lines that fit. Every start loads this module. */

export interface Screen {
  /** In terminal cells. It is `Infinity` for a pipe or a file, in which nothing is wrapped or cut. */
  width: number;
  hasColour: boolean;
}

/** A pseudo-terminal that was given no size reports 0 columns. */
const defaultWidth = 80;

export function screenOf(
  stream: { isTTY?: boolean; columns?: number } = process.stdout,
  env: NodeJS.ProcessEnv = process.env,
): Screen {
  if (!stream.isTTY) return { width: Infinity, hasColour: false };
  return {
    width: [Number(env.COLUMNS), stream.columns ?? 0].find((width) => width >= 1) ?? defaultWidth,
    hasColour: !env.NO_COLOR && env.TERM !== 'dumb',
  };
}

const codes = { heading: 1, faint: 2, bad: 31, good: 32, warning: 33 } as const;

export type Tone = keyof typeof codes;

/** Colours text that is already escaped, measured and wrapped. Colour only repeats what the words say. */
export function paint(text: string, tone: Tone | undefined, screen: Screen = screenOf()): string {
  return tone && screen.hasColour && text !== '' ? `\u001b[${codes[tone]}m${text}\u001b[0m` : text;
}

/** A word with the spaces before it. A suggested command counts as one word, up to the end of its clause. */
const words = / *(?:(?<=(?:^|:|\b(?:with|run|and|or)) *)kubectl .*?(?:;(?= )|,(?= (?:and|or) )|$)|[^ ]+)/g;

/**
 * Breaks text at spaces only, and never inside a suggested command, so that a name or a command can still be
 * copied. A line is longer than `width` only if one of those is.
 */
export function wrap(text: string, width: number, widthOf = (part: string): number => part.length): string[] {
  if (widthOf(text) <= width) return text === '' ? [] : [text];
  const lines: string[] = [];
  let room = -1;
  for (const [word] of text.trimEnd().matchAll(words)) {
    room -= widthOf(word);
    if (room >= 0) lines[lines.length - 1] += word;
    else {
      const first = lines.length > 0 ? word.trimStart() : word;
      lines.push(first);
      room = width - widthOf(first);
    }
  }
  return lines;
}

/** Wraps text after `lead`, and starts its other lines in column `indent`. */
export function hang(lead: string, text: string, width: number, indent = lead.length): string[] {
  const [first = '', ...rest] = wrap(text, width - Math.max(indent, lead.length));
  return [lead + first, ...rest.map((line) => ' '.repeat(indent) + line)];
}
