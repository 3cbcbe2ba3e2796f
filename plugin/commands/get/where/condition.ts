import { FedError } from '../../../../shared/base/errors.ts';

export interface Subject {
  /** The whole `--where`, as typed. */
  text: string;
  column: string;
  /** For `!=`, `!~` and `notin`. */
  isNegated: boolean;
}

export interface Value {
  typed: string;
  /** Without the quotes around it. */
  text: string;
  /** A quoted value never names a column. */
  isQuoted: boolean;
}

export type ValueCondition = Subject &
  (
    | { type: 'equality'; values: [Value] }
    | { type: 'set'; values: Value[] }
    | { type: 'order'; operator: string; values: [Value] }
  );

/** `matches` may take any time, so call it within a `PatternBudget`. */
export type PatternCondition = Subject & { type: 'pattern'; source: string; matches(cell: string): boolean };

/** One `--where`. */
export type Condition = ValueCondition | PatternCondition;

export function refuse({ text }: Subject, why: string): never {
  throw new FedError('Usage', `--where "${text}": ${why}`);
}

/** The condition, in quotes, with another pattern. */
export function withPattern({ column, isNegated }: Subject, pattern: string): string {
  return `'${column}${isNegated ? '!~' : '~'}${pattern}'`;
}

/** The condition, in quotes, with other values. */
export function withValues({ column, isNegated }: Subject, ...values: string[]): string {
  return values.length === 1
    ? `'${column}${isNegated ? '!=' : '='}${values[0]}'`
    : `'${column} ${isNegated ? 'notin' : 'in'} (${values.join(',')})'`;
}
