/**
 * `--where` filters on the printed cells of each row. A mistyped condition would quietly match nothing, which a gate
 * could take for success. So while it filters, it collects evidence (`evidence.ts`), from which `review.ts` refuses
 * conditions that are probably mistakes.
 */
import type { Answer, Part } from '../../../shared/fleet/answer.ts';
import { packPage, type Row } from '../../../shared/member/page.ts';
import { clusterLabels, readPages } from '../../client/answer.ts';
import { groupBy, namesOf } from '../coverage.ts';
import type { TableOptions } from '../rows.ts';
import { columnsOf, findColumn, type WhereColumn } from './columns.ts';
import { compareCells, isUnset, parseAmount, valueTest } from './compare.ts';
import { refuse, type WhereCondition } from './condition.ts';
import type { Names, PageEvidence } from './evidence.ts';
import { isSameText, isTypo } from './known-values.ts';
import { PatternBudget } from './pattern.ts';
import { checkColumns, checkIntent, checkTogether } from './review.ts';

/** `plural` says what the rows are, and `cluster` where they are from. */
type ClusterEvidence = PageEvidence & { cluster: string; plural: string };

/**
 * Filters the answer in place, so that every format, count and gate sees the same rows. Returns a message for each sort
 * of row that was left out because a condition could not be evaluated on it.
 */
export async function filterAnswer(
  answer: Answer,
  conditions: WhereCondition[],
  table: TableOptions = {},
  budget = new PatternBudget(),
): Promise<string[]> {
  const kept = new Map<Part, { pages: Buffer[]; items: number }>();
  const evidence = conditions.map((): ClusterEvidence[] => []);
  const headers = new Set<string>();
  const labelOf = clusterLabels(answer);
  const pages = readPages(answer, (page, part, origin) => {
    const columns = columnsOf(page, part.resource, { ...origin, label: labelOf(origin.name) }, table);
    const { rows, evidence: found } = filterPage(page.rows, columns, conditions, budget);
    return { rows, found, columns, printed: page.columns, cluster: origin.name, part };
  });
  for (const { rows, found, columns, printed, cluster, part } of pages) {
    for (const { header } of columns) headers.add(header);
    for (const [index, each] of found.entries())
      evidence[index]?.push({ ...each, cluster, plural: part.resource.plural });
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
  const isEmpty = answer.clusters.every(({ coverage }) => coverage.items === 0);
  return review(conditions, { evidence, names, isEmpty }, budget);
}

/** Filters the rows of the table of clusters, and returns the same messages as `filterAnswer`. */
export function filterClusters<R extends Row>(
  rows: R[],
  columns: WhereColumn[],
  conditions: WhereCondition[],
  budget = new PatternBudget(),
): { rows: R[]; undecided: string[] } {
  const kept = filterPage(rows, columns, conditions, budget);
  const evidence = kept.evidence.map((each) => [{ ...each, cluster: 'the fleet', plural: 'clusters' }]);
  const names = {
    headers: columns.map(({ header }) => header),
    clusters: rows.map(({ cells }) => String(cells?.[0])),
  };
  return {
    rows: kept.rows,
    undecided: review(conditions, { evidence, names, isEmpty: kept.rows.length === 0 }, budget),
  };
}

/** `evidence` has one list for each condition. */
function review(
  conditions: WhereCondition[],
  { evidence, names, isEmpty }: { evidence: ClusterEvidence[][]; names: Names; isEmpty: boolean },
  budget: PatternBudget,
): string[] {
  const undecided = conditions.flatMap((condition, index) => {
    const found = evidence[index] ?? [];
    checkColumns(condition, found, names.headers);
    checkIntent(condition, found, names, budget);
    return describeUndecided(condition, found);
  });
  if (isEmpty) checkTogether(conditions, evidence, names, budget);
  return undecided;
}

interface Evaluation extends Pick<PageEvidence, 'other' | 'lacking'> {
  column?: WhereColumn;
  /** `cells` and `matches` have an entry for each row, or none if the page lacks a column. */
  cells: string[];
  matches: (boolean | undefined)[];
}

export function filterPage<R extends Row>(
  rows: R[],
  columns: WhereColumn[],
  conditions: WhereCondition[],
  budget: PatternBudget,
): { rows: R[]; evidence: PageEvidence[] } {
  const evaluations = conditions.map((condition) => ({
    condition,
    ...evaluateCondition(condition, rows, columns, budget),
  }));
  const rejections = rows.map((_, row) =>
    evaluations.filter(({ condition, matches }) => matches[row] === condition.isNegated),
  );
  const [ready, desired] = [findColumn(columns, 'READY'), findColumn(columns, 'DESIRED')];
  const isShort = (row: Row | undefined): boolean =>
    !!row && !!ready && !!desired && Number.parseInt(ready.cell(row)) < Number(desired.cell(row));
  const evidence = evaluations.map((evaluation): PageEvidence => {
    const { column, other, lacking, cells, matches } = evaluation;
    const open = [...rows.keys()].filter((row) => rejections[row]?.every((by) => by === evaluation));
    const doubted = open.find((row) => matches[row] === undefined);
    return {
      column,
      other,
      lacking,
      cells: [...new Set(cells)],
      candidates: [...new Set(open.flatMap((row) => cells[row] ?? []))],
      hasMatch: open.some((row) => matches[row]),
      hasShortCount:
        column?.header === 'READY' && open.some((row) => !cells[row]?.includes('/') && isShort(rows[row])),
      hasUnreadyPod: open.some((row) => cells[row] === 'Running' && isShort(rows[row])),
      misspelt: column?.missingField && cells.every(isUnset) ? findMisspelling(rows, column) : undefined,
      hasResult: matches.some((match) => match !== undefined),
      doubt: doubted === undefined ? undefined : { cell: cells[doubted] },
    };
  });
  const isKept = (row: number): boolean =>
    evaluations.every(({ condition, matches }) => matches[row] === !condition.isNegated);
  return { rows: rows.filter((_, row) => isKept(row)), evidence };
}

function findMisspelling(rows: Row[], { missingField }: WhereColumn): PageEvidence['misspelt'] {
  for (const row of rows) {
    const { name = '', siblings = [] } = missingField?.(row) ?? {};
    const meant = siblings.find((key) => key !== name && (isSameText(key, name) || isTypo(name, key)));
    if (meant) return { typed: name, meant };
  }
  return undefined;
}

function evaluateCondition(
  condition: WhereCondition,
  rows: Row[],
  columns: WhereColumn[],
  budget: PatternBudget,
): Evaluation {
  const column = findColumn(columns, condition.column);
  if (!column) return { lacking: condition.column, cells: [], matches: [] };
  const cells = rows.map((row) => column.cell(row));
  if (condition.type === 'pattern') {
    const matches = budget.spend(condition, () => cells.map((cell) => condition.matches(cell)));
    return { column, cells, matches };
  }
  if (condition.type !== 'set' && !parseAmount(condition.values[0].text)) {
    const [{ text, isQuoted }] = condition.values;
    // Where only numbers can match, a word must name a column. Elsewhere, `STATUS=Ready` must remain text.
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

/** Refuses a condition that could be evaluated on no row, and otherwise describes the rows that it skipped. */
function describeUndecided(condition: WhereCondition, pages: ClusterEvidence[]): string[] {
  const doubtful = pages.filter(({ doubt }) => doubt);
  const sample = doubtful.find(({ doubt }) => doubt?.cell !== undefined);
  if (sample && !pages.some(({ hasResult }) => hasResult)) {
    const cell = `a cell such as "${sample.doubt?.cell}"`;
    refuse(
      condition,
      sample.other
        ? `cannot compare the column ${sample.other.header} with ${cell}; put a value in double quotes to mean it as text`
        : `cannot compare that with ${cell}; use =, != or ~`,
    );
  }
  const skipped = doubtful.map(({ cluster, plural, lacking }) => {
    const why = lacking ? `that have no column ${lacking}` : `whose ${condition.column} cannot be compared`;
    return { name: cluster, rows: `${plural} ${why}` };
  });
  return groupBy(skipped, ({ rows }) => rows).map(
    (group) => `--where "${condition.text}" left out ${group[0].rows}, in ${namesOf(group)}`,
  );
}
