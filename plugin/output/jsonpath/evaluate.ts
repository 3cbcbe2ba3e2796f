import { isRecord } from '../../../shared/kube/live-object.ts';
import type { PathStep, Scanner } from './parse.ts';

type StepOf<Type extends PathStep['type']> = Extract<PathStep, { type: Type }>;

/** With `missing`, a key that none of the values has is an error. */
export type Source = Pick<Scanner, 'error'> & { missing?: (name: string) => Error };

/**
 * The values that the steps lead to. A missing key leads to none. As in kubectl, an index past the end and a
 * comparison of unlike things are errors, so that a mistake does not pass for an empty answer.
 */
export function evaluate(steps: PathStep[], inputs: unknown[], source: Source): unknown[] {
  return steps.reduce((values, step) => apply(step, values, source), inputs);
}

function apply(step: PathStep, values: unknown[], source: Source): unknown[] {
  switch (step.type) {
    case 'literal':
      return [step.value];
    case 'field': {
      const found = values.flatMap((value) =>
        isRecord(value) && Object.hasOwn(value, step.name) ? [value[step.name]] : [],
      );
      if (source.missing && values.length > 0 && found.length === 0) throw source.missing(step.name);
      return found;
    }
    case 'children':
      return values.flatMap(childrenOf);
    case 'descend':
      return values.flatMap(descend);
    case 'union':
      return step.branches.flatMap((branch) => evaluate(branch, values, source));
    case 'index':
      return listsOf(values, step.at, source).map((list) => {
        if (step.index >= -list.length && step.index < list.length) return list.at(step.index);
        throw source.error(`a list of ${list.length} has no index ${step.index}; [*] fits any list`, step.at);
      });
    case 'slice':
      return listsOf(values, step.at, source).flatMap((list) => slice(list, step, source));
    case 'filter':
      return listsOf(values, step.at, source).flatMap((list) =>
        list.filter((item) => passes(item, step, source)),
      );
  }
}

function childrenOf(value: unknown): unknown[] {
  return typeof value === 'object' && value !== null ? Object.values(value) : [];
}

/** Lists parents first. It does not recurse, because a custom resource may nest deeper than the call stack allows. */
function descend(root: unknown): unknown[] {
  const parents: unknown[] = [];
  const stack = [root];
  while (stack.length > 0) {
    const value = stack.pop();
    const children = childrenOf(value);
    // To kubectl a string has children too: its bytes.
    if (children.length > 0 || (typeof value === 'string' && value !== '')) parents.push(value);
    for (const child of children.reverse()) stack.push(child);
  }
  return parents;
}

function listsOf(values: unknown[], at: number, source: Source): unknown[][] {
  return values.flatMap((value): unknown[][] => {
    if (Array.isArray(value)) return [value];
    if (value === null || value === undefined) return [];
    throw source.error(`this needs a list, and found ${typeOf(value)}`, at);
  });
}

function slice(list: unknown[], step: StepOf<'slice'>, source: Source): unknown[] {
  const place = (index: number): number => (index < 0 ? index + list.length : index);
  const start = place(step.start);
  const end = place(step.end ?? list.length);
  if (start !== end && (start < 0 || start > end || end > list.length)) {
    throw source.error(`this slice does not fit a list of ${list.length}`, step.at);
  }
  return list.slice(start, end).filter((_, index) => index % step.stride === 0);
}

function passes(item: unknown, { at, left, test }: StepOf<'filter'>, source: Source): boolean {
  const lefts = evaluate(left, [item], test ? source : { ...source, missing: undefined });
  if (!test || lefts.length === 0) return lefts.length > 0;
  const rights = evaluate(test.right, [item], source);
  if (rights.length === 0) return false;
  if (lefts.length > 1 || rights.length > 1) throw source.error('a filter compares one value a side', at);
  const [a] = lefts;
  const [b] = rights;
  const isOrder = test.operator !== '==' && test.operator !== '!=';
  if (!isScalar(a) || !isScalar(b) || typeOf(a) !== typeOf(b) || (isOrder && typeof a === 'boolean')) {
    throw source.error(`${test.operator} cannot compare ${typeOf(a)} with ${typeOf(b)}`, at);
  }
  // `===` would tell 1 from 1n.
  const isEqual = !(a < b) && !(a > b);
  if (test.operator === '!=') return !isEqual;
  if (isEqual) return test.operator.endsWith('=');
  return test.operator.startsWith(a < b ? '<' : '>');
}

function isScalar(value: unknown): value is string | number | bigint | boolean {
  return value !== undefined && typeof value !== 'object';
}

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a map';
  return typeof value === 'bigint' ? 'a number' : `a ${typeof value}`;
}
