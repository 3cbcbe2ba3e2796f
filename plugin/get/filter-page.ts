import type { Page, Row } from '../../shared/member/page.ts';
import { formatCell } from '../print/format-cell.ts';
import { asItem } from '../../shared/fleet/as-item.ts';
import type { Condition } from './parse-condition.ts';
import type { LabelledOrigin, TableOptions } from './table-layout.ts';

export interface FilteredPage {
  rows: Row[];
  /** Every column that a condition could have named. */
  headers: string[];
  /** The conditions whose column is among them. */
  known: Condition[];
  /** The conditions that could judge some row. */
  judged: Set<Condition>;
  /** The conditions that could not judge a row which no other ruled out, each with such a cell if there is one. */
  doubts: Map<Condition, string | undefined>;
}

interface Readable {
  header: string;
  isAge: boolean;
  cell(row: Row): unknown;
}

/** The built-in kinds declare these as strings. */
const ageHeaders = new Set(['AGE', 'LAST SEEN', 'FIRST SEEN', 'DURATION', 'LAST SCHEDULE']);

/** Keeps the rows that meet every condition. Wide columns count whether or not they are shown. */
export function filterPage(
  page: Page,
  origin: LabelledOrigin,
  conditions: Condition[],
  table: TableOptions = {},
): FilteredPage {
  const printed = (page.columns ?? []).map(({ name, type }, index): Readable => {
    const header = name.toUpperCase();
    return { header, isAge: type === 'date' || ageHeaders.has(header), cell: ({ cells }) => cells?.[index] };
  });
  const own = (table.objectColumns ?? []).map((column): Readable => ({
    header: column.header,
    isAge: false,
    cell: ({ object }) => column.cell(asItem(object, origin)),
  }));
  // Of two columns with one header, the one that is printed first counts.
  const columns: Readable[] = [
    { header: 'CLUSTER', isAge: false, cell: () => origin.label },
    ...(table.isCustom ? [...own, ...printed] : [...printed, ...own]),
    { header: 'NAMESPACE', isAge: false, cell: ({ object }) => object.metadata.namespace },
  ];
  const tests = conditions.map((condition) => ({
    condition,
    column: columns.find(({ header }) => fold(header) === fold(condition.column)),
  }));

  const judged = new Set<Condition>();
  const doubts: FilteredPage['doubts'] = new Map();
  const rows = page.rows.filter((row) => {
    const results = tests.map(({ condition, column }) => {
      const cell = column && formatCell(column.cell(row));
      const holds = column && condition.test(cell ?? '', column.isAge);
      if (holds !== undefined) judged.add(condition);
      return { condition, cell, holds };
    });
    if (results.some(({ holds }) => holds === false)) return false;
    for (const { condition, cell, holds } of results) if (!holds) doubts.set(condition, cell);
    return results.every(({ holds }) => holds);
  });
  const known = tests.filter(({ column }) => column).map(({ condition }) => condition);
  return { rows, headers: columns.map(({ header }) => header), known, judged, doubts };
}

function fold(header: string): string {
  return header.toUpperCase().replaceAll(/[-_]/g, ' ');
}
