/**
 * Finds conditions that are valid but probably not what the user meant, and so would match nothing or everything.
 * A value that some cell really has is never a mistake, which keeps cells such as `80/TCP,443/TCP` matchable. Any
 * other value is refused if it looks like the syntax of another tool, or like a slip in a value that exists.
 */
import type { Finding } from '../filter-page.ts';
import { foldHeader } from './columns.ts';
import { isUnset } from './compare.ts';
import { type Condition, refuse, type ValueCondition, withValues } from './condition.ts';
import { type Evidence, gather, type Names } from './evidence.ts';
import type { PatternBudget } from './pattern.ts';
import { reviewPattern } from './review-pattern.ts';
import { reviewNoMatch, reviewValue } from './review-value.ts';
import { isSameText } from './spelling.ts';

export function checkIntent(condition: Condition, all: Finding[], names: Names, budget: PatternBudget): void {
  const findings = all.filter(({ lacking }) => lacking === undefined);
  const evidence = gather(findings, names);
  const misspelt = findings.find((finding) => finding.misspelt)?.misspelt;
  let mistake: string | undefined;
  if (misspelt && evidence.cells.every(isUnset))
    mistake = `${condition.column} reads "${misspelt.typed}", which no object has; did you mean "${misspelt.meant}"?`;
  else if (condition.type === 'pattern')
    mistake = budget.spend(condition, () => reviewPattern(condition, evidence));
  else if (findings.some(({ other }) => other)) mistake = reviewComparison(condition, evidence, findings);
  else if (condition.type === 'order') mistake = reviewOrder(condition, evidence, findings);
  else {
    mistake = condition.values.map((value) => reviewValue(condition, value, evidence)).find(Boolean);
    mistake ??= evidence.hasMatch ? undefined : reviewNoMatch(condition, evidence);
  }
  if (mistake) refuse(condition, mistake);
}

function reviewComparison(
  condition: ValueCondition,
  { cells }: Evidence,
  findings: Finding[],
): string | undefined {
  const name = condition.values[0]?.text ?? '';
  if (foldHeader(name) === foldHeader(condition.column)) return 'this compares a column with itself';
  const isAlsoText = findings.some(({ other, hasJudged }) => !other && hasJudged);
  if (!isAlsoText && !cells.some((cell) => isSameText(cell, name))) return undefined;
  return `${name} can be a column or a value here; for the value, write ${withValues(condition, `"${name}"`)}, and for the column, read one kind at a time`;
}

function reviewOrder(
  { column, operator, values: [{ text }] }: ValueCondition & { type: 'order' },
  { hasMatch, candidates, holds }: Evidence,
  findings: Finding[],
): string | undefined {
  if (!operator.startsWith('<') || holds === 'ages') return undefined;
  const hasFractions = findings.some((finding) => finding.column?.holds === 'fractions');
  if (text === '1' && (!hasMatch || hasFractions) && findings.some(({ hasShortCount }) => hasShortCount))
    return `${column} is a count in some rows, not a fraction; write '${column}<DESIRED' for "not all", or '${column}=0' for "none"`;
  // Kubernetes leaves out a count that is zero, such as the ready replicas of a Deployment that has none.
  if (!hasMatch && /^\d+$/.test(text) && candidates.some(isUnset))
    return `${column} is not set in some rows, which may mean 0; find them with '${column}=<none>', or leave them out with --where '${column}!=<none>'`;
  return undefined;
}
