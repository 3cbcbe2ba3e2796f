/** Compares a cell with a value or with another cell. A result is undefined if the two cannot be compared. */
import { parseAge } from '../../../shared/base/duration.ts';
import { parseQuantity } from '../../../shared/kube/quantity.ts';
import type { ColumnFacts } from './columns.ts';
import { type ConditionBase, refuse, type Value, type ValueCondition } from './condition.ts';

/** The numbers that a text can stand for. `5m` is both an age and a quantity. */
interface Amount {
  age?: number;
  quantity?: number;
  percent?: number;
  fraction?: [part: number, whole: number];
}

/** What follows a count or an age, as in `3 (5m ago)` and `2m (x4 over 9m)`. */
const remark = /^(\d\w*) \(.*\)$/;

export function isUnset(cell: string): boolean {
  return cell === '' || cell === '<none>' || cell === '<nil>';
}

export function parseAmount(text: string): Amount | undefined {
  if (!/^[-+.\d]/.test(text)) return undefined;
  const bare = text.replace(remark, '$1');
  // A Job with no count of completions prints `0/1 of 3`.
  const [, part, whole] = /^(\d+)\/(\d+)(?: of \d+)?$/.exec(bare) ?? [];
  if (part) return { fraction: [Number(part), Number(whole)] };
  const amount: Amount = bare.endsWith('%')
    ? { percent: parseQuantity(bare.slice(0, -1)) }
    : {
        age: parseAge(bare.replace(/^(\d+)w/, (_, weeks) => `${Number(weeks) * 7}d`)),
        quantity: parseQuantity(bare),
      };
  return (amount.percent ?? amount.age ?? amount.quantity) === undefined ? undefined : amount;
}

/** The caller applies any negation. */
export function valueTest(
  condition: ValueCondition,
  column: ColumnFacts,
): (cell: string) => boolean | undefined {
  if (condition.type !== 'order') {
    const tests = condition.values.map((value) => equalityTest(condition, value));
    return (cell) => tests.some((equals) => equals(cell));
  }
  const [{ text }] = condition.values;
  const bound = parseAmount(text);
  if (!bound) return () => undefined;
  const { operator } = condition;
  if (column.holds === 'ages' && bound.age === undefined)
    refuse(condition, `${condition.column} is an age; give a unit, as in 90s, 5m, 3h or 2d`);
  if (column.holds === 'counts' && !/^[-+.\d]+k?$/.test(text))
    refuse(condition, `${condition.column} is a count; compare it with a plain number`);
  if (column.holds === 'fractions') shareOf(bound, operator, condition);
  return (cell) => {
    if (isUnset(cell)) return false;
    const amount = parseAmount(cell);
    if (amount?.fraction) return holds(ratio(amount.fraction), operator, shareOf(bound, operator, condition));
    if (amount?.age !== undefined && bound.age !== undefined) return holds(amount.age, operator, bound.age);
    if (!amount || column.holds === 'ages') return undefined;
    checkUnit(condition, text, cell);
    if (amount.percent === undefined) return holds(amount.quantity, operator, bound.quantity);
    return holds(amount.percent, operator, bound.percent ?? bound.quantity);
  };
}

export function equalityTest(subject: ConditionBase, { text, typed }: Value): (cell: string) => boolean {
  const spellings = new Set([text.toLowerCase(), typed.toLowerCase()]);
  if (spellings.has('<none>')) return isUnset;
  const wanted = parseAmount(text);
  return (cell) => {
    const lower = cell.toLowerCase();
    const amount = wanted && parseAmount(cell);
    if (!amount) return spellings.has(lower);
    if (amount.fraction && !wanted.fraction) {
      const share = shareOf(wanted, '=', subject);
      return share === 0 ? amount.fraction[0] === 0 : ratio(amount.fraction) === share;
    }
    if (amount.percent !== undefined) return amount.percent === (wanted.percent ?? wanted.quantity);
    // Only a unit makes it a quantity, since the versions 1.1 and 1.10 differ. `1m` and `1M` differ too.
    if (amount.quantity !== undefined && wanted.quantity !== undefined && /[a-z]$/i.test(cell + text))
      return amount.quantity === wanted.quantity;
    return spellings.has(lower) || spellings.has(lower.replace(remark, '$1'));
  };
}

/** Compares two cells of one row. Beside a count, a fraction stands for its first number. */
export function compareCells(left: string, operator: string, right: string): boolean | undefined {
  if (isUnset(left) || isUnset(right)) return operator === '=' ? isUnset(left) && isUnset(right) : undefined;
  const [a, b] = [parseAmount(left), parseAmount(right)];
  if (!a || !b) return operator === '=' && a === b ? left.toLowerCase() === right.toLowerCase() : undefined;
  // The versions 1.1 and 1.10 differ.
  if (operator === '=' && /^\d+\.\d+$/.test(left) && /^\d+\.\d+$/.test(right)) return left === right;
  if (a.fraction && b.fraction) return holds(ratio(a.fraction), operator, ratio(b.fraction));
  if (a.age !== undefined && b.age !== undefined) return holds(a.age, operator, b.age);
  if (a.percent !== undefined) return holds(a.percent, operator, b.percent);
  return holds(a.fraction?.[0] ?? a.quantity, operator, b.fraction?.[0] ?? b.quantity);
}

/** `0/0` gives NaN, which is neither below nor above anything: it lacks no replica, and has none that is ready. */
function ratio([part, whole]: [number, number]): number {
  return part / whole;
}

/** Reads a value as a share of a whole, and refuses one that could only be meant as a count. */
function shareOf(
  { fraction, percent, quantity, age }: Amount,
  operator: string,
  subject: ConditionBase,
): number {
  const share = fraction ? ratio(fraction) : percent === undefined ? (quantity ?? NaN) : percent / 100;
  const isInRange = operator === '>' || operator === '<=' ? share < 1 : share <= 1;
  if (isInRange && age === undefined) return share;
  const { column } = subject;
  return refuse(
    subject,
    `${column} is a fraction, so 1 means all; write '${column}<1' for "not all", '${column}=0' for "none", or a cell such as '${column}=2/3'`,
  );
}

/** Refuses a bound that is off by orders of magnitude for want of a unit. */
function checkUnit(subject: ConditionBase, bound: string, cell: string): void {
  if (Number(bound) === 0) return;
  if (/\d[KMGTPE]i$/.test(cell) && /^(\d{1,5}(\.\d+)?|[\d.]+m)$/.test(bound))
    refuse(subject, `cells such as ${cell} are bytes; give a unit, as in 512Mi or 10Gi`);
  if (cell.endsWith('%') && /^0?\.\d+$/.test(bound))
    refuse(subject, `cells such as ${cell} are percentages; write the bound with %, as in 80%`);
}

function holds(left: number | undefined, operator: string, right: number | undefined): boolean | undefined {
  if (left === undefined || right === undefined) return undefined;
  if (left === right) return operator.endsWith('=');
  return operator.startsWith('<') ? left < right : operator.startsWith('>') && left > right;
}
