import { FedError } from '../../shared/fed-error.ts';
import { evaluate } from './evaluate.ts';
import { checkFanOut } from './fan-out.ts';
import { parseField, parseSteps } from './parse-steps.ts';
import { Scanner } from './scanner.ts';

/**
 * One path, as custom columns and `--sort-by` take it: `.a.b`, `a.b`, `{.a.b}` or `{a.b}`. Bad syntax is a
 * `Usage` error here, and a path that does not fit the data is one from the result.
 */
export function compilePath(text: string): (value: unknown) => unknown[] {
  if (/^[\s{}]*$/.test(text))
    throw new FedError('Usage', 'the JSONPath is empty; give one such as .metadata.name');
  const scanner = new Scanner(text);
  const isBraced = scanner.take(/ *\{? */y)?.includes('{');
  const first = scanner.peek(/[.[$@]/y) ? [] : [parseField(scanner)];
  const steps = [...first, ...parseSteps(scanner)];
  if (isBraced && !scanner.take(/\} */y)) throw scanner.error('expected }');
  if (!scanner.done) throw scanner.error('expected one path, such as .metadata.name');
  checkFanOut(steps, 1, scanner, 0);
  return (value) => evaluate(steps, [value], scanner);
}
