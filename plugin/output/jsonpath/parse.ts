import { FedError } from '../../../shared/base/errors.ts';

const operators = ['==', '!=', '<', '<=', '>', '>='] as const;
type Operator = (typeof operators)[number];

/** One move from a list of values to the next. `at` is its offset in the source, for errors. */
export type PathStep =
  | { type: 'field'; name: string }
  | { type: 'children' }
  | { type: 'descend' }
  | { type: 'literal'; value: string | number | bigint | boolean }
  | { type: 'index'; at: number; index: number }
  | { type: 'slice'; at: number; start: number; end: number | undefined; stride: number }
  | { type: 'union'; branches: PathStep[][] }
  | { type: 'filter'; at: number; left: PathStep[]; test?: { operator: Operator; right: PathStep[] } };

/** Where an expression stands decides what ends a field's name: `a=b` is a name, except in a filter. */
const names = {
  action: /(?:\\.|[^\s.,[\]$@{}\\])*/y,
  filter: /(?:\\.|[^\s.,[\]$@{}\\!<>=)])*/y,
  quoted: /(?:\\.|[^\n.'\\])*/y,
};

type Place = 'action' | 'filter';

/** Reads as many steps as it can. The caller decides whether what follows is an error. */
export function parseSteps(scanner: Scanner, place: Place = 'action'): PathStep[] {
  const steps: PathStep[] = [];
  for (;;) {
    // kubectl reads both `$` and `@` as the current value, also inside a range.
    scanner.take(/[ $@]*/y);
    if (steps.at(-1)?.type === 'descend' && scanner.peek(/\.\./y)) throw scanner.error('.. cannot follow ..');
    const next = parseStep(scanner, place);
    if (!next) return steps;
    for (const step of next) steps.push(step);
  }
}

/** Reads a field's name. Its dot has been consumed, or was left out. */
export function parseField(scanner: Scanner, place: keyof typeof names = 'action'): PathStep {
  const name = scanner.take(names[place]) ?? '';
  return name === '*' ? { type: 'children' } : { type: 'field', name: name.replaceAll('\\', '') };
}

function parseStep(scanner: Scanner, place: Place): PathStep[] | undefined {
  if (scanner.take(/\.\./y)) {
    const field = scanner.peek(/[\p{L}\d_]/uy) ? [parseField(scanner, place)] : [];
    return [{ type: 'descend' }, ...field];
  }
  if (scanner.take(/\./y)) return [parseField(scanner, place)];
  if (scanner.peek(/\[\?\(/y)) {
    if (place === 'filter') throw scanner.error('a filter cannot hold another filter');
    return [parseFilter(scanner)];
  }
  if (scanner.take(/\[/y)) return [parseBrackets(scanner)];
  const value = parseLiteral(scanner);
  return value === undefined ? undefined : [{ type: 'literal', value }];
}

function parseLiteral(scanner: Scanner): string | number | bigint | boolean | undefined {
  const quote = scanner.take(/["']/y);
  if (quote) return parseString(scanner, quote);
  const digits = scanner.take(/[+-]?\d+(?:\.\d*)?/y);
  if (digits) return digits.includes('.') ? Number(digits) : BigInt(digits);
  const truth = scanner.take(/(?:true|false)\b/y);
  if (truth) return truth === 'true';
  const word = scanner.peek(/[\p{L}_][\p{L}\d_-]*/uy);
  if (word) throw scanner.error(`write a field as .${word}, and a string in quotes that the shell leaves in`);
  return undefined;
}

function parseFilter(scanner: Scanner): PathStep {
  const { at } = scanner;
  scanner.take(/\[\?\(/y);
  const filter: PathStep = { type: 'filter', at, left: parseOperand(scanner) };
  const sign = scanner.peek(/[!<>=~]+/y);
  if (sign) {
    const operator = operators.find((known) => known === sign);
    if (!operator) throw scanner.error(`the operators are ${operators.join(' ')}`);
    scanner.at += sign.length;
    filter.test = { operator, right: parseOperand(scanner) };
  }
  if (!scanner.take(/\)\]/y)) throw scanner.error('expected )], as a filter holds one condition');
  return filter;
}

function parseOperand(scanner: Scanner): PathStep[] {
  const { at } = scanner;
  const steps = parseSteps(scanner, 'filter');
  if (scanner.at === at) throw scanner.error('expected a path such as @.name, or a value');
  return steps;
}

function parseBrackets(scanner: Scanner): PathStep {
  const branches: PathStep[][] = [];
  do {
    scanner.take(/ */y);
    branches.push(scanner.take(/'/y) ? parseKey(scanner) : [parseSlice(scanner)]);
    scanner.take(/ */y);
  } while (scanner.take(/,/y));
  if (!scanner.take(/\]/y)) throw scanner.error('expected ]');
  return { type: 'union', branches };
}

/** As in kubectl, a dot separates fields even in quotes: `['metadata.name']`. */
function parseKey(scanner: Scanner): PathStep[] {
  const steps: PathStep[] = [];
  do steps.push(parseField(scanner, 'quoted'));
  while (scanner.take(/\./y));
  if (!scanner.take(/'/y)) throw scanner.error("expected the ' that closes the key");
  return steps;
}

function parseSlice(scanner: Scanner): PathStep {
  const { at } = scanner;
  if (scanner.take(/\*/y)) return { type: 'slice', at, start: 0, end: undefined, stride: 1 };
  // kubectl reads `[]` as `[0]`.
  if (scanner.peek(/\]/y)) return { type: 'index', at, index: 0 };
  const text = scanner.take(/(?:-?\d+)?(?::(?:-?\d+)?){0,2}/y);
  if (!text) throw scanner.error("expected an index, a slice, *, a 'key' in single quotes, or ?(");
  const [start = 0, end, stride = 1] = text.split(':').map((part) => (part ? Number(part) : undefined));
  if (!text.includes(':')) return { type: 'index', at, index: start };
  if (stride <= 0) throw scanner.error('the step of a slice must be above 0', at);
  return { type: 'slice', at, start, end, stride };
}

const letters: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** Reads a string with Go's escapes. Its opening quote has been consumed. */
function parseString(scanner: Scanner, quote: string): string {
  const start = scanner.at - 1;
  // The parts are bytes, because two escapes such as `\xc3\xa9` can make one character.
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

/** Unions and `..` multiply, so a short path could ask for more values than memory holds. Real ones stay under 100. */
export const maxFanOut = 10_000;
/** `..` finds a value again under each of its parents, and objects nest about this deep. */
export const descentFanOut = 10;

/** Counts how often the steps can reach one value, inside ranges that repeat them `outer` times. Refuses too many. */
export function checkFanOut(steps: PathStep[], outer: number, scanner: Scanner, at: number): number {
  const fanOut = outer * fanOutOf(steps);
  if (fanOut <= maxFanOut) return fanOut;
  throw scanner.error(`its unions and .. multiply to over the limit of ${maxFanOut} paths; use fewer`, at);
}

function fanOutOf(steps: PathStep[]): number {
  return steps.reduce((product, step) => product * factorOf(step), 1);
}

function factorOf(step: PathStep): number {
  if (step.type === 'union') return step.branches.length;
  if (step.type === 'filter') return Math.max(fanOutOf(step.left), fanOutOf(step.test?.right ?? []));
  return step.type === 'descend' ? descentFanOut : 1;
}

/** Enough to find the place by, and short enough for one line. */
const excerptCharacters = 24;

/** Far above any template that a person writes, and short enough to be read in a moment. */
export const maxJsonPathLength = 1 << 20;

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
