import type { Row } from '../../shared/member/page.ts';
import { type ColumnFacts, findColumn, type WhereColumn } from './where/columns.ts';
import { compareCells, isUnset, parseAmount, valueTest } from './where/compare.ts';
import type { Condition } from './where/condition.ts';
import type { PatternBudget } from './where/pattern.ts';
import { isSameText, isSlip } from './where/spelling.ts';

/** What one condition met in one page. */
export interface Finding {
  /** Undefined if the page lacks it. */
  column?: ColumnFacts;
  /** The column that the value names, if it does. */
  other?: ColumnFacts;
  /** A column that the condition needs and the page lacks, as typed. */
  lacking?: string;
  cells: Set<string>;
  /** The cells of the rows that no other condition ruled out. */
  candidates: Set<string>;
  /** Whether one of those rows matched, before any negation. */
  hasMatch: boolean;
  /** Whether one of those rows has a READY that is a count, and below its DESIRED. */
  hasShortCount: boolean;
  /** Whether one of those rows is Running in this column, and not fully ready. */
  hasUnreadyPod: boolean;
  /** If no cell is set: a field or label that the column reads, and one that some object has and is spelt almost alike. */
  misspelt?: { typed: string; meant: string };
  /** Whether it could judge some row. */
  hasJudged: boolean;
  /** Set if it could not judge one of those rows, with such a cell if there is one. */
  doubt?: { cell?: string };
}

interface Trial extends Pick<Finding, 'other' | 'lacking'> {
  column?: WhereColumn;
  /** One for each row, like `matches`. Both are empty if a column is lacking. */
  cells: string[];
  matches: (boolean | undefined)[];
}

/** Keeps the rows that meet every condition, and gives a finding for each condition. */
export function filterPage(
  rows: Row[],
  columns: WhereColumn[],
  conditions: Condition[],
  budget: PatternBudget,
): { rows: Row[]; findings: Finding[] } {
  const trials = conditions.map((condition) => ({ condition, ...attempt(condition, rows, columns, budget) }));
  const rejections = rows.map((_, row) =>
    trials.filter(({ condition, matches }) => matches[row] === condition.isNegated),
  );
  const [ready, desired] = [findColumn(columns, 'READY'), findColumn(columns, 'DESIRED')];
  const isShort = (row: Row | undefined): boolean =>
    !!row && !!ready && !!desired && Number.parseInt(ready.cell(row)) < Number(desired.cell(row));
  const findings = trials.map((trial): Finding => {
    const { column, other, lacking, cells, matches } = trial;
    const open = [...rows.keys()].filter((row) => rejections[row]?.every((by) => by === trial));
    const doubted = open.find((row) => matches[row] === undefined);
    return {
      column,
      other,
      lacking,
      cells: new Set(cells),
      candidates: new Set(open.flatMap((row) => cells[row] ?? [])),
      hasMatch: open.some((row) => matches[row]),
      hasShortCount:
        column?.header === 'READY' && open.some((row) => !cells[row]?.includes('/') && isShort(rows[row])),
      hasUnreadyPod: open.some((row) => cells[row] === 'Running' && isShort(rows[row])),
      misspelt: column?.deadEnd && cells.every(isUnset) ? findMisspelling(rows, column) : undefined,
      hasJudged: matches.some((match) => match !== undefined),
      doubt: doubted === undefined ? undefined : { cell: cells[doubted] },
    };
  });
  const isKept = (row: number): boolean =>
    trials.every(({ condition, matches }) => matches[row] === !condition.isNegated);
  return { rows: rows.filter((_, row) => isKept(row)), findings };
}

function findMisspelling(rows: Row[], { deadEnd }: WhereColumn): Finding['misspelt'] {
  for (const row of rows) {
    const { name = '', siblings = [] } = deadEnd?.(row) ?? {};
    const meant = siblings.find(
      (key) => key !== name && (isSameText(key, name) || isSlip(name.toLowerCase(), key.toLowerCase())),
    );
    if (meant) return { typed: name, meant };
  }
  return undefined;
}

function attempt(condition: Condition, rows: Row[], columns: WhereColumn[], budget: PatternBudget): Trial {
  const column = findColumn(columns, condition.column);
  if (!column) return { lacking: condition.column, cells: [], matches: [] };
  const cells = rows.map((row) => column.cell(row));
  if (condition.type === 'pattern') {
    const matches = budget.spend(condition, () => cells.map((cell) => condition.matches(cell)));
    return { column, cells, matches };
  }
  if (condition.type !== 'set' && !parseAmount(condition.values[0].text)) {
    const [{ text, isQuoted }] = condition.values;
    // A word cannot be meant as text where only numbers can match. Elsewhere, `STATUS=Ready` must remain text.
    const isWord = /^[a-z][\w -]*$/i.test(text) && !isQuoted;
    const needsColumn = condition.type === 'order' || (isWord && column.holds !== undefined);
    const isNumeric = (): boolean => cells.length > 0 && cells.every(parseAmount);
    const mayBeColumn = needsColumn || (!isQuoted && (text === text.toUpperCase() || isNumeric()));
    const other = mayBeColumn ? findColumn(columns, text) : undefined;
    if (other) {
      const operator = condition.type === 'order' ? condition.operator : '=';
      const matches = rows.map((row, index) => compareCells(cells[index] ?? '', operator, other.cell(row)));
      return { column, other, cells, matches };
    }
    if (needsColumn) return { column, lacking: text, cells: [], matches: [] };
  }
  return { column, cells, matches: cells.map(valueTest(condition, column)) };
}
