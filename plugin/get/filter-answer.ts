import type { Answer, Part } from '../../shared/fleet/collect-answer.ts';
import { packPage } from '../../shared/member/page.ts';
import { nearest } from '../cli/nearest.ts';
import { clusterLabels } from './cluster-labels.ts';
import { filterPage, type Finding } from './filter-page.ts';
import { readPages } from './read-pages.ts';
import type { TableOptions } from './table-layout.ts';
import { columnsOf, foldHeader } from './where/columns.ts';
import { type Condition, refuse } from './where/condition.ts';
import { PatternBudget } from './where/pattern.ts';
import { checkIntent } from './where/check-intent.ts';
import { checkTogether } from './where/check-together.ts';

type PageFinding = Finding & { cluster: string; part: Part };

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
  const findings = conditions.map((): PageFinding[] => []);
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

function checkColumns(condition: Condition, findings: Finding[], headers: string[]): void {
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

function describeDoubts(condition: Condition, findings: PageFinding[]): string[] {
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
    ([rows, names]) => `warning: --where "${condition.text}" left out ${rows}, in ${[...names].join(', ')}`,
  );
}
