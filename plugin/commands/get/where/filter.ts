import type { Answer, Part } from '../../../../shared/fleet/answer.ts';
import { packPage, type Row } from '../../../../shared/member/page.ts';
import { nearest } from '../../../cli/nearest.ts';
import { clusterLabels, readPages } from '../../../client/answer.ts';
import type { TableOptions } from '../../../output/rows.ts';
import { columnsOf, findColumn, foldHeader, type WhereColumn } from './columns.ts';
import { compareCells, isUnset, parseAmount, valueTest } from './compare.ts';
import { type Condition, refuse } from './condition.ts';
import type { PageEvidence } from './evidence.ts';
import { isSameText, isSlip } from './known-values.ts';
import { PatternBudget } from './pattern.ts';
import { checkIntent, checkTogether } from './review.ts';

type LocatedEvidence = PageEvidence & { cluster: string; part: Part };

/**
 * Applies `--where` to the answer itself, so that every format, count and gate sees the same rows. Returns a
 * warning for each sort of row that was left out because a condition could not judge it. Throws a usage error for
 * a condition that the rows show to be a mistake.
 */
export async function filterAnswer(
  answer: Answer,
  conditions: Condition[],
  table: TableOptions = {},
  budget = new PatternBudget(),
): Promise<string[]> {
  const kept = new Map<Part, { pages: Buffer[]; items: number }>();
  const findings = conditions.map((): LocatedEvidence[] => []);
  const headers = new Set<string>();
  const labelOf = clusterLabels(answer);
  const pages = readPages(answer, (page, part, origin) => {
    const columns = columnsOf(page, part.resource, { ...origin, label: labelOf(origin.name) }, table);
    const filtered = filterPage(page.rows, columns, conditions, budget);
    const named = columns.map(({ header }) => header);
    return { filtered, named, printed: page.columns, cluster: origin.name, part };
  });
  for (const { filtered, named, printed, cluster, part } of pages) {
    const { rows } = filtered;
    for (const header of named) headers.add(header);
    for (const [index, finding] of filtered.findings.entries())
      findings[index]?.push({ ...finding, cluster, part });
    const { pages: packed = [], items = 0 } = kept.get(part) ?? {};
    if (rows.length > 0) packed.push(await packPage({ columns: printed, rows }));
    kept.set(part, { pages: packed, items: items + rows.length });
  }
  for (const cluster of answer.clusters) {
    const items = cluster.parts.reduce((sum, part) => sum + (kept.get(part)?.items ?? 0), 0);
    cluster.coverage = { ...cluster.coverage, items };
    cluster.parts = cluster.parts.map((part) => ({ ...part, pages: kept.get(part)?.pages ?? [] }));
  }
  if (headers.size === 0) return [];
  const names = {
    headers: [...headers],
    clusters: answer.clusters.map(({ coverage }) => labelOf(coverage.name)),
  };
  const doubts = conditions.flatMap((condition, index) => {
    const found = findings[index] ?? [];
    checkColumns(condition, found, names.headers);
    checkIntent(condition, found, names, budget);
    return describeDoubts(condition, found);
  });
  if (answer.clusters.every(({ coverage }) => coverage.items === 0))
    checkTogether(conditions, findings, names, budget);
  return doubts;
}

function checkColumns(condition: Condition, findings: PageEvidence[], headers: string[]): void {
  if (findings.some(({ lacking }) => lacking === undefined)) return;
  const withColumn = findings.find(({ column }) => column);
  const name = withColumn?.lacking ?? condition.column;
  const near = nearest(foldHeader(name), headers.map(foldHeader));
  const meant = headers.find((header) => foldHeader(header) === near);
  const next = `use one of ${headers.join(', ')}${meant ? ` (did you mean ${meant}?)` : ''}`;
  if (withColumn) {
    const amounts =
      withColumn.column?.holds === 'ages'
        ? 'an age such as 90s, 5m, 3h or 2d'
        : 'a number such as 3, 50% or 512Mi';
    const advice = /[<>=~]|\s(and|or)\s/i.test(name)
      ? 'give each condition its own --where'
      : `for a column, ${next}`;
    refuse(condition, `"${name}" is neither ${amounts}, nor a column; ${advice}`);
  }
  const forPath = /[.[{]/.test(name)
    ? `; for a field, add -o 'custom-columns=NAME:.metadata.name,FIELD:${name}' and filter on FIELD`
    : '';
  refuse(condition, `no cluster that answered prints ${name}; ${next}${forPath}`);
}

function describeDoubts(condition: Condition, findings: LocatedEvidence[]): string[] {
  const doubtful = findings.filter(({ doubt }) => doubt);
  const sample = doubtful.find(({ doubt }) => doubt?.cell !== undefined);
  if (sample && !findings.some(({ hasJudged }) => hasJudged)) {
    const cell = `a cell such as "${sample.doubt?.cell}"`;
    refuse(
      condition,
      sample.other
        ? `cannot compare the column ${sample.other.header} with ${cell}; put a value in double quotes to mean it as text`
        : `cannot compare that with ${cell}; use =, != or ~`,
    );
  }
  const clustersByRows = new Map<string, Set<string>>();
  for (const { cluster, part, lacking } of doubtful) {
    const why = lacking ? `that have no column ${lacking}` : `whose ${condition.column} cannot be compared`;
    const rows = `${part.resource.plural} ${why}`;
    clustersByRows.set(rows, (clustersByRows.get(rows) ?? new Set<string>()).add(cluster));
  }
  return [...clustersByRows].map(
    ([rows, names]) => `--where "${condition.text}" left out ${rows}, in ${[...names].join(', ')}`,
  );
}

interface Trial extends Pick<PageEvidence, 'other' | 'lacking'> {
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
): { rows: Row[]; findings: PageEvidence[] } {
  const trials = conditions.map((condition) => ({ condition, ...attempt(condition, rows, columns, budget) }));
  const rejections = rows.map((_, row) =>
    trials.filter(({ condition, matches }) => matches[row] === condition.isNegated),
  );
  const [ready, desired] = [findColumn(columns, 'READY'), findColumn(columns, 'DESIRED')];
  const isShort = (row: Row | undefined): boolean =>
    !!row && !!ready && !!desired && Number.parseInt(ready.cell(row)) < Number(desired.cell(row));
  const findings = trials.map((trial): PageEvidence => {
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

function findMisspelling(rows: Row[], { deadEnd }: WhereColumn): PageEvidence['misspelt'] {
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
