import { FedError } from '../../../shared/base/errors.ts';

export interface ConditionBase {
  /** The whole `--where`, as typed. */
  text: string;
  column: string;
  isNegated: boolean;
}

export interface Value {
  typed: string;
  /** The value without the quotes around it. */
  text: string;
  /** A quoted value never names a column. */
  isQuoted: boolean;
}

export type ValueCondition = ConditionBase &
  (
    | { type: 'equality'; values: [Value] }
    | { type: 'set'; values: Value[] }
    | { type: 'order'; operator: string; values: [Value] }
  );

/** `matches` may take any time, so call it within a `PatternBudget`. */
export type PatternCondition = ConditionBase & {
  type: 'pattern';
  source: string;
  matches(cell: string): boolean;
};

export type WhereCondition = ValueCondition | PatternCondition;

export function refuse({ text }: ConditionBase, why: string): never {
  throw new FedError('Usage', `--where "${text}": ${why}`);
}

export function withPattern({ column, isNegated }: ConditionBase, pattern: string): string {
  return `'${column}${isNegated ? '!~' : '~'}${pattern}'`;
}

export function withValues({ column, isNegated }: ConditionBase, ...values: string[]): string {
  return values.length === 1
    ? `'${column}${isNegated ? '!=' : '='}${values[0]}'`
    : `'${column} ${isNegated ? 'notin' : 'in'} (${values.join(',')})'`;
}
