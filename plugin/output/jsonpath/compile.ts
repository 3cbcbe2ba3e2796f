/**
 * This is JSONPath in kubectl's dialect, with its templates, errors and Go formatting. No part of a path is run as
 * code.
 */
import { FedError } from '../../../shared/base/errors.ts';
import { isRecord } from '../../../shared/kube/live-object.ts';
import { refuse } from '../../cli/input.ts';
import { evaluate, type Source } from './evaluate.ts';
import { printJson, printValue } from './go-format.ts';
import { checkFanOut, parseField, parseSteps, type PathStep, Scanner } from './parse.ts';

/**
 * Compiles one path, as custom columns and `--sort-by` take it: `.a.b`, `a.b`, `{.a.b}` or `{a.b}`. Bad syntax is a
 * `Usage` error. The compiled function throws one too, if the path does not fit the data.
 */
export function compilePath(text: string): (value: unknown) => unknown[] {
  const { steps, scanner } = parsePath(text);
  return (value) => evaluate(steps, [value], scanner);
}

/** The first field of a path that a value lacks, with the fields that are there in its place. */
export interface MissingField {
  name: string;
  siblings: string[];
}

export function compileMissingField(text: string): (value: unknown) => MissingField | undefined {
  const { steps, scanner } = parsePath(text);
  return (value) => {
    let values = [value];
    for (const step of steps) {
      const next = evaluate([step], values, scanner);
      if (next.length === 0 && step.type === 'field')
        return { name: step.name, siblings: values.filter(isRecord).flatMap(Object.keys) };
      values = next;
    }
    return undefined;
  };
}

function parsePath(text: string): { steps: PathStep[]; scanner: Scanner } {
  if (/^[\s{}]*$/.test(text)) refuse('the JSONPath is empty; give one such as .metadata.name');
  const scanner = new Scanner(text);
  const isBraced = scanner.take(/ *\{? */y)?.includes('{');
  const first = scanner.peek(/[.[$@]/y) ? [] : [parseField(scanner)];
  const steps = [...first, ...parseSteps(scanner)];
  if (isBraced && !scanner.take(/\} */y)) throw scanner.error('expected }');
  if (!scanner.done) throw scanner.error('expected one path, such as .metadata.name');
  checkFanOut(steps, 1, scanner, 0);
  return { steps, scanner };
}

/** Text, or an action. An action with a body is a range. */
type Part = string | { steps: PathStep[]; body?: Part[] };

/** Far more than any object calls for, and far less than the call stack holds. */
export const maxRangeDepth = 32;

/**
 * Compiles a template of `-o jsonpath`, with the same errors as `compilePath`. Values are printed as they are,
 * control characters included.
 */
export function compileTemplate(
  text: string,
  { allowsMissing = true, asJson = false } = {},
): (value: unknown) => string {
  const scanner = new Scanner(text);
  const parts = parseParts(scanner, 0, 1);
  const source: Source = {
    error: (why, at) => scanner.error(why, at),
    missing: allowsMissing ? undefined : missingKey,
  };
  const print = (found: unknown[]): string =>
    asJson ? `${printJson(found, '    ')}\n` : found.map(printValue).join(' ');
  return (value) => render(parts, value, source, print);
}

function missingKey(name: string): FedError {
  return new FedError(
    'Usage',
    `JSONPath: "${name}" is not found, and --allow-missing-template-keys is false`,
  );
}

/** The fields that a template reads from the value it is given, as opposed to those it reads inside a range. */
export function rootFieldsOf(text: string): string[] {
  const firstFields = ([step]: PathStep[]): string[] =>
    step?.type === 'union' ? step.branches.flatMap(firstFields) : step?.type === 'field' ? [step.name] : [];
  return parseParts(new Scanner(text), 0, 1).flatMap((part) =>
    typeof part === 'string' ? [] : firstFields(part.steps),
  );
}

/** Parses up to the `{end}` of this range. kubectl lets the last one be left out, and scripts rely on that. */
function parseParts(scanner: Scanner, depth: number, outerFanOut: number): Part[] {
  const parts: Part[] = [];
  while (!scanner.done) {
    const { at } = scanner;
    const text = scanner.take(/[^{]+/y);
    if (text) parts.push(text);
    else if (scanner.take(/\{ *end *\}/y)) {
      if (depth === 0) throw scanner.error('this {end} has no {range}', at);
      break;
    } else {
      scanner.take(/\{ */y);
      const isRange = scanner.take(/range\b/y) !== undefined;
      if (isRange && depth === maxRangeDepth) throw scanner.error(`ranges nest ${depth} deep at most`, at);
      const steps = parseSteps(scanner);
      if (!scanner.take(/\}/y)) throw scanner.error('expected }');
      const fanOut = checkFanOut(steps, outerFanOut, scanner, at);
      parts.push(isRange ? { steps, body: parseParts(scanner, depth + 1, fanOut) } : { steps });
    }
  }
  return parts;
}

function render(parts: Part[], value: unknown, source: Source, print: (found: unknown[]) => string): string {
  const texts = parts.map((part) => {
    if (typeof part === 'string') return print([part]);
    const { steps, body } = part;
    const found = evaluate(steps, [value], source);
    return body ? found.map((item) => render(body, item, source, print)).join('') : print(found);
  });
  return texts.join('');
}
