import { FedError } from '../../shared/fed-error.ts';

/** Enough to find the place by, and short enough for one line. */
const excerptCharacters = 24;

/** Far above any template that a person writes, and short enough to be read in a moment. */
export const maxJsonPathLength = 1 << 20;

/** A position in the text of a JSONPath. */
export class Scanner {
  readonly #text: string;
  at = 0;

  constructor(text: string) {
    if (text.length > maxJsonPathLength)
      throw new FedError('Usage', `the JSONPath is over the limit of ${maxJsonPathLength} characters`);
    this.#text = text;
  }

  get done(): boolean {
    return this.at >= this.#text.length;
  }

  /** What a sticky pattern matches here. */
  peek(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.at;
    return pattern.exec(this.#text)?.[0];
  }

  take(pattern: RegExp): string | undefined {
    const taken = this.peek(pattern);
    this.at += taken?.length ?? 0;
    return taken;
  }

  error(why: string, at = this.at): FedError {
    const excerpt = this.#text.slice(at, at + excerptCharacters);
    const where = excerpt
      ? `at character ${at + 1}, "${excerpt}"`
      : `at its end, after "${this.#text.slice(-excerptCharacters)}"`;
    return new FedError('Usage', `JSONPath ${where}: ${why}`);
  }
}
