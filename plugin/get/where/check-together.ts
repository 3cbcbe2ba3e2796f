/** Finds conditions that no cell can meet at once. People who repeat `--where` for one column often mean "or". */
import { FedError } from '../../../shared/fed-error.ts';
import type { Finding } from '../filter-page.ts';
import { foldHeader } from './columns.ts';
import { compareCells, valueTest } from './compare.ts';
import { type Condition, withPattern, withValues } from './condition.ts';
import { type Evidence, gather, type Names } from './evidence.ts';
import type { PatternBudget } from './pattern.ts';

/** `findings` has one list for each condition. */
export function checkTogether(
  conditions: Condition[],
  findings: Finding[][],
  names: Names,
  budget: PatternBudget,
): void {
  const earlier: Condition[] = [];
  for (const [index, second] of conditions.entries()) {
    const found = (findings[index] ?? []).filter(({ lacking }) => lacking === undefined);
    if (second.isNegated || found.some(({ other }) => other)) continue;
    const rivals = earlier.filter(({ column }) => foldHeader(column) === foldHeader(second.column));
    earlier.push(second);
    if (rivals.length === 0) continue;
    const evidence = gather(found, names);
    const first = budget.spend(second, () => rivals.find((rival) => areExclusive(rival, second, evidence)));
    if (!first) continue;
    throw new FedError(
      'Usage',
      `a row must meet every --where, and none can meet both "${first.text}" and "${second.text}"; for either of them, ${adviseOnEither(first, second)}`,
    );
  }
}

function areExclusive(a: Condition, b: Condition, evidence: Evidence): boolean {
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

function meeting(condition: Condition, cells: string[], evidence: Evidence): Set<string> {
  if (condition.type === 'pattern') return new Set(cells.filter((cell) => condition.matches(cell)));
  const test = valueTest(condition, evidence);
  return new Set(cells.filter((cell) => test(cell) !== false));
}

function adviseOnEither(a: Condition, b: Condition): string {
  if (a.type === 'pattern' && b.type === 'pattern')
    return `write ${withPattern(a, `${a.source}|${b.source}`)}`;
  if (a.type === 'pattern' || b.type === 'pattern' || a.type === 'order' || b.type === 'order')
    return 'run one command for each';
  return `write ${withValues(a, ...[...a.values, ...b.values].map(({ typed }) => typed))}`;
}
