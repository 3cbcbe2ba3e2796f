import { parseString } from './parse-string.ts';
import type { Scanner } from './scanner.ts';
import type { Operator, Step } from './step.ts';

const operators: readonly Operator[] = ['==', '!=', '<', '<=', '>', '>='];

/** Where an expression stands decides what ends a field's name: `a=b` is a name, except in a filter. */
const names = {
  action: /(?:\\.|[^\s.,[\]$@{}\\])*/y,
  filter: /(?:\\.|[^\s.,[\]$@{}\\!<>=)])*/y,
  quoted: /(?:\\.|[^\n.'\\])*/y,
};

type Place = 'action' | 'filter';

/** Reads steps up to the first thing that is none, which is for the caller to judge. */
export function parseSteps(scanner: Scanner, place: Place = 'action'): Step[] {
  const steps: Step[] = [];
  for (;;) {
    // kubectl reads both `$` and `@` as the current value, also inside a range.
    scanner.take(/[ $@]*/y);
    if (steps.at(-1)?.type === 'descend' && scanner.peek(/\.\./y)) throw scanner.error('.. cannot follow ..');
    const next = parseStep(scanner, place);
    if (!next) return steps;
    for (const step of next) steps.push(step);
  }
}

/** A field whose dot has been taken, or was left out. */
export function parseField(scanner: Scanner, place: keyof typeof names = 'action'): Step {
  const name = scanner.take(names[place]) ?? '';
  return name === '*' ? { type: 'children' } : { type: 'field', name: name.replaceAll('\\', '') };
}

function parseStep(scanner: Scanner, place: Place): Step[] | undefined {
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

function parseFilter(scanner: Scanner): Step {
  const { at } = scanner;
  scanner.take(/\[\?\(/y);
  const filter: Step = { type: 'filter', at, left: parseOperand(scanner) };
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

function parseOperand(scanner: Scanner): Step[] {
  const { at } = scanner;
  const steps = parseSteps(scanner, 'filter');
  if (scanner.at === at) throw scanner.error('expected a path such as @.name, or a value');
  return steps;
}

function parseBrackets(scanner: Scanner): Step {
  const branches: Step[][] = [];
  do {
    scanner.take(/ */y);
    branches.push(scanner.take(/'/y) ? parseKey(scanner) : [parseSlice(scanner)]);
    scanner.take(/ */y);
  } while (scanner.take(/,/y));
  if (!scanner.take(/\]/y)) throw scanner.error('expected ]');
  return { type: 'union', branches };
}

/** As in kubectl, a dot separates fields even in quotes: `['metadata.name']`. */
function parseKey(scanner: Scanner): Step[] {
  const steps: Step[] = [];
  do steps.push(parseField(scanner, 'quoted'));
  while (scanner.take(/\./y));
  if (!scanner.take(/'/y)) throw scanner.error("expected the ' that closes the key");
  return steps;
}

function parseSlice(scanner: Scanner): Step {
  const { at } = scanner;
  if (scanner.take(/\*/y)) return { type: 'slice', at, start: 0, end: undefined, stride: 1 };
  const text = scanner.take(/(?:-?\d+)?(?::(?:-?\d+)?){0,2}/y);
  if (!text) throw scanner.error("expected an index, a slice, *, a 'key' in single quotes, or ?(");
  const [start = 0, end, stride = 1] = text.split(':').map((part) => (part ? Number(part) : undefined));
  if (!text.includes(':')) return { type: 'index', at, index: start };
  if (stride <= 0) throw scanner.error('the step of a slice must be above 0', at);
  return { type: 'slice', at, start, end, stride };
}
