/**
 * Finds conditions that are valid but probably not what the user meant, and so would match nothing or everything.
 * A value that some cell really has is never a mistake, which keeps cells such as `80/TCP,443/TCP` matchable. Any
 * other value is refused if it looks like the syntax of another tool, or like a typo of a value that exists.
 */
import { FedError } from '../../../shared/base/errors.ts';
import { nearest } from '../../cli/nearest.ts';
import { foldHeader } from './columns.ts';
import { compareCells, isUnset, valueTest } from './compare.ts';
import { refuse, type ValueCondition, type WhereCondition, withPattern, withValues } from './condition.ts';
import { type ColumnEvidence, mergeEvidence, type Names, type PageEvidence } from './evidence.ts';
import { isSameText } from './known-values.ts';
import type { PatternBudget } from './pattern.ts';
import { reviewPattern } from './review-pattern.ts';
import { reviewNoMatch, reviewValue } from './review-value.ts';

export function checkColumns(condition: WhereCondition, pages: PageEvidence[], headers: string[]): void {
  if (pages.some(({ lacking }) => lacking === undefined)) return;
  const withColumn = pages.find(({ column }) => column);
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

export function checkIntent(
  condition: WhereCondition,
  all: PageEvidence[],
  names: Names,
  budget: PatternBudget,
): void {
  const pages = all.filter(({ lacking }) => lacking === undefined);
  const evidence = mergeEvidence(pages, names);
  const misspelt = pages.find((page) => page.misspelt)?.misspelt;
  let mistake: string | undefined;
  if (misspelt && evidence.cells.every(isUnset))
    mistake = `${condition.column} reads "${misspelt.typed}", which no object has; did you mean "${misspelt.meant}"?`;
  else if (condition.type === 'pattern')
    mistake = budget.spend(condition, () => reviewPattern(condition, evidence));
  else if (pages.some(({ other }) => other)) mistake = reviewComparison(condition, evidence, pages);
  else if (condition.type === 'order') mistake = reviewOrder(condition, evidence, pages);
  else {
    mistake = condition.values.map((value) => reviewValue(condition, value, evidence)).find(Boolean);
    mistake ??= evidence.hasMatch ? undefined : reviewNoMatch(condition, evidence);
  }
  if (mistake) refuse(condition, mistake);
}

function reviewComparison(
  condition: ValueCondition,
  { cells }: ColumnEvidence,
  pages: PageEvidence[],
): string | undefined {
  const name = condition.values[0]?.text ?? '';
  if (foldHeader(name) === foldHeader(condition.column)) return 'this compares a column with itself';
  const isAlsoText = pages.some(({ other, hasResult }) => !other && hasResult);
  if (!isAlsoText && !cells.some((cell) => isSameText(cell, name))) return undefined;
  return `${name} can be a column or a value here; for the value, write ${withValues(condition, `"${name}"`)}, and for the column, read one kind at a time`;
}

function reviewOrder(
  { column, operator, values: [{ text }] }: ValueCondition & { type: 'order' },
  { hasMatch, candidates, holds }: ColumnEvidence,
  pages: PageEvidence[],
): string | undefined {
  if (!operator.startsWith('<') || holds === 'ages') return undefined;
  const hasFractions = pages.some((page) => page.column?.holds === 'fractions');
  if (text === '1' && (!hasMatch || hasFractions) && pages.some(({ hasShortCount }) => hasShortCount))
    return `${column} is a count in some rows, not a fraction; write '${column}<DESIRED' for "not all", or '${column}=0' for "none"`;
  // Kubernetes leaves out a count that is zero, such as the ready replicas of a Deployment that has none.
  if (!hasMatch && /^\d+$/.test(text) && candidates.some(isUnset))
    return `${column} is not set in some rows, which may mean 0; find them with '${column}=<none>', or leave them out with --where '${column}!=<none>'`;
  return undefined;
}

/**
 * Refuses conditions that no cell can meet at once, since people who repeat `--where` for one column often mean "or".
 * `pages` has one list for each condition.
 */
export function checkTogether(
  conditions: WhereCondition[],
  pages: PageEvidence[][],
  names: Names,
  budget: PatternBudget,
): void {
  const earlier: WhereCondition[] = [];
  for (const [index, second] of conditions.entries()) {
    const found = (pages[index] ?? []).filter(({ lacking }) => lacking === undefined);
    if (second.isNegated || found.some(({ other }) => other)) continue;
    const rivals = earlier.filter(({ column }) => foldHeader(column) === foldHeader(second.column));
    earlier.push(second);
    if (rivals.length === 0) continue;
    const evidence = mergeEvidence(found, names);
    const first = budget.spend(second, () => rivals.find((rival) => areExclusive(rival, second, evidence)));
    if (!first) continue;
    throw new FedError(
      'Usage',
      `a row must meet every --where, and none can meet both "${first.text}" and "${second.text}"; for either of them, ${adviseOnEither(first, second)}`,
    );
  }
}

function areExclusive(a: WhereCondition, b: WhereCondition, evidence: ColumnEvidence): boolean {
  if (a.type === 'order' && b.type === 'order') {
    if (a.operator[0] === b.operator[0]) return false;
    const [lower, upper] = a.operator.startsWith('>') ? [a, b] : [b, a];
    const areInclusive = a.operator.endsWith('=') && b.operator.endsWith('=');
    return compareCells(lower.values[0].text, areInclusive ? '>' : '>=', upper.values[0].text) === true;
  }
  // Without a list of the column's values, the samples do not show all that a pattern can match.
  if ((a.type === 'pattern' || b.type === 'pattern') && !evidence.known) return false;
  const named = [a, b].flatMap((each) =>
    each.type === 'equality' || each.type === 'set' ? each.values : [],
  );
  const samples = [...named.map(({ text }) => text), ...(evidence.known ?? []), ...evidence.cells];
  const [meetA, meetB] = [meeting(a, samples, evidence), meeting(b, samples, evidence)];
  const isTelling = named.length > 0 || (meetA.size > 0 && meetB.size > 0);
  return isTelling && ![...meetA].some((cell) => meetB.has(cell));
}

function meeting(condition: WhereCondition, cells: string[], evidence: ColumnEvidence): Set<string> {
  if (condition.type === 'pattern') return new Set(cells.filter((cell) => condition.matches(cell)));
  const test = valueTest(condition, evidence);
  return new Set(cells.filter((cell) => test(cell) !== false));
}

function adviseOnEither(a: WhereCondition, b: WhereCondition): string {
  if (a.type === 'pattern' && b.type === 'pattern')
    return `write ${withPattern(a, `${a.source}|${b.source}`)}`;
  if (a.type === 'pattern' || b.type === 'pattern' || a.type === 'order' || b.type === 'order')
    return 'run one command for each';
  return `write ${withValues(a, ...[...a.values, ...b.values].map(({ typed }) => typed))}`;
}
