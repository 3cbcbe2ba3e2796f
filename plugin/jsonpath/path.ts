import { FedError } from '../../shared/fed-error.ts';
import { evaluate, isMap } from './evaluate.ts';
import { checkFanOut } from './fan-out.ts';
import { parseField, parseSteps } from './parse-steps.ts';
import { Scanner } from './scanner.ts';
import type { Step } from './step.ts';

/**
 * One path, as custom columns and `--sort-by` take it: `.a.b`, `a.b`, `{.a.b}` or `{a.b}`. Bad syntax is a
 * `Usage` error here, and a path that does not fit the data is one from the result.
 */
export function compilePath(text: string): (value: unknown) => unknown[] {
  const { steps, scanner } = parsePath(text);
  return (value) => evaluate(steps, [value], scanner);
}

/** The first field of a path that a value lacks, with the fields that are there in its place. */
export interface DeadEnd {
  name: string;
  siblings: string[];
}

export function compileDeadEnd(text: string): (value: unknown) => DeadEnd | undefined {
  const { steps, scanner } = parsePath(text);
  return (value) => {
    let values = [value];
    for (const step of steps) {
      const next = evaluate([step], values, scanner);
      if (next.length === 0 && step.type === 'field')
        return {
          name: step.name,
          siblings: values.flatMap((each) => (isMap(each) ? Object.keys(each) : [])),
        };
      values = next;
    }
    return undefined;
  };
}

function parsePath(text: string): { steps: Step[]; scanner: Scanner } {
  if (/^[\s{}]*$/.test(text))
    throw new FedError('Usage', 'the JSONPath is empty; give one such as .metadata.name');
  const scanner = new Scanner(text);
  const isBraced = scanner.take(/ *\{? */y)?.includes('{');
  const first = scanner.peek(/[.[$@]/y) ? [] : [parseField(scanner)];
  const steps = [...first, ...parseSteps(scanner)];
  if (isBraced && !scanner.take(/\} */y)) throw scanner.error('expected }');
  if (!scanner.done) throw scanner.error('expected one path, such as .metadata.name');
  checkFanOut(steps, 1, scanner, 0);
  return { steps, scanner };
}
