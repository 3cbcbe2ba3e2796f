import { FedError } from '../../shared/fed-error.ts';
import { checkSelectorLength } from '../../shared/kube/check-selector-length.ts';
import { parseAge } from '../print/parse-age.ts';
import { parseQuantity } from '../print/parse-quantity.ts';

/** One `--where`. */
export interface Condition {
  text: string;
  column: string;
  /** Undefined when the cell cannot be compared. In a column of ages, `5m` is minutes and nothing else. */
  test(cell: string, isAge: boolean): boolean | undefined;
}

/** What follows a count or an age, as in `3 (5m ago)` and `2m (x4 over 9m)`. */
const remark = /^(\d\w*) \(.*\)$/;
const unset = new Set(['', '<none>', '<nil>']);
/** Operators of other languages. Read as one of ours and a value, most would quietly match nothing. */
const meantBy: Record<string, string> = {
  '=~': '~',
  '~=': '~',
  '!=~': '!~',
  '!~=': '!~',
  '=>': '>=',
  '=<': '<=',
  '=!': '!=',
  '<>': '!=',
  '!==': '!=',
  '===': '=',
};

export function parseCondition(text: string): Condition {
  checkSelectorLength(text, '--where condition');
  const refuse = (why: string): never => {
    throw new FedError('Usage', `--where "${text}": ${why}`);
  };
  const [, left = '', operator, right = ''] = /^([^=!~<>]*)(!=|!~|<=|>=|==|[=~<>])(.*)$/s.exec(text) ?? [];
  const [column, value] = [left.trim(), right.trim()];
  if (!column || !operator)
    return refuse("write COLUMN, one of = != ~ !~ < <= > >=, and a value, in quotes: 'RESTARTS>3'");
  // A `<` before a letter begins a cell such as `<none>`.
  const [stray] = /^(?:[=!~>]|<(?![a-z]))+/i.exec(right) ?? [];
  if (stray) {
    const meant = meantBy[operator + stray];
    const next = meant
      ? `write '${column}${meant}${right.slice(stray.length)}'`
      : 'use = != ~ !~ < <= > or >=';
    refuse(
      `${operator}${stray} is not an operator; ${next}, or put a space before a value that starts with ${stray}`,
    );
  }
  const wanted = !operator.startsWith('!');
  if (operator.endsWith('~')) {
    const matches = compile(value, refuse);
    return { text, column, test: (cell) => matches(cell) === wanted };
  }
  if (!/[<>]/.test(operator)) {
    return {
      text,
      column,
      test: (cell) => (cell === value || cell.replace(remark, '$1') === value) === wanted,
    };
  }

  const [age, size] = [parseAge(value), parseQuantity(value)];
  if (age === undefined && size === undefined)
    refuse('compare with a number, an age or a quantity, such as 3, 2d or 512Mi');
  const holds = (cell: number, bound: number): boolean =>
    cell === bound ? operator.endsWith('=') : cell < bound === operator.startsWith('<');
  return {
    text,
    column,
    test(cell, isAge) {
      if (isAge && age === undefined) refuse(`${column} is an age; give a unit, as in 90s, 5m, 3h or 2d`);
      if (unset.has(cell)) return false;
      const bare = cell.replace(remark, '$1');
      const cellAge = parseAge(bare);
      if (age !== undefined && cellAge !== undefined) return holds(cellAge, age);
      const cellSize = isAge ? undefined : parseQuantity(bare);
      return size === undefined || cellSize === undefined ? undefined : holds(cellSize, size);
    },
  };
}

function compile(source: string, refuse: (why: string) => never): (cell: string) => boolean {
  // A pattern as innocent as `^(\w+-?)*$` would otherwise take years on a pod's name.
  process
    .getBuiltinModule('node:v8')
    .setFlagsFromString('--enable-experimental-regexp-engine-on-excessive-backtracks');
  let pattern: RegExp;
  try {
    pattern = new RegExp(source);
  } catch (error) {
    return refuse(`${FedError.from(error).message}; put \\ before a character to mean it literally`);
  }
  return (cell) => {
    try {
      return pattern.test(cell);
    } catch {
      // V8 compiles a pattern at its first match, and may run out of stack only then.
      return refuse('the pattern is too complex; shorten it');
    }
  };
}
