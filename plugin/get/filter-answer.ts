import { FedError } from '../../shared/fed-error.ts';
import type { Answer, Part } from '../../shared/fleet/collect-answer.ts';
import { packPage } from '../../shared/member/page.ts';
import { clusterLabels } from './cluster-labels.ts';
import { filterPage, type FilteredPage } from './filter-page.ts';
import type { Condition } from './parse-condition.ts';
import { readPages } from './read-pages.ts';
import type { TableOptions } from './table-layout.ts';

type Findings = Omit<FilteredPage, 'rows'> & { cluster: string; part: Part };

/**
 * Applies `--where` to the answer itself, so that every format, count and gate sees the same rows. Returns a
 * warning for each sort of row that was left out because a condition could not judge it.
 */
export async function filterAnswer(
  answer: Answer,
  conditions: Condition[],
  table?: TableOptions,
): Promise<string[]> {
  const kept = new Map<Part, { pages: Buffer[]; items: number }>();
  const findings: Findings[] = [];
  const labelOf = clusterLabels(answer);
  const pages = readPages(answer, (page, part, origin) => ({
    ...filterPage(page, { ...origin, label: labelOf(origin.name) }, conditions, table),
    columns: page.columns,
    cluster: origin.name,
    part,
  }));
  for (const { rows, columns, ...found } of pages) {
    findings.push(found);
    const { pages: packed = [], items = 0 } = kept.get(found.part) ?? {};
    if (rows.length > 0) packed.push(await packPage({ columns, rows }));
    kept.set(found.part, { pages: packed, items: items + rows.length });
  }
  for (const cluster of answer.clusters) {
    const items = cluster.parts.reduce((sum, part) => sum + (kept.get(part)?.items ?? 0), 0);
    cluster.coverage = { ...cluster.coverage, items };
    cluster.parts = cluster.parts.map((part) => ({ ...part, pages: kept.get(part)?.pages ?? [] }));
  }
  return conditions.flatMap((condition) => review(condition, findings));
}

function review(condition: Condition, findings: Findings[]): string[] {
  const flag = `--where "${condition.text}"`;
  if (findings.length > 0 && !findings.some(({ known }) => known.includes(condition))) {
    const headers = [...new Set(findings.flatMap((found) => found.headers))].join(', ');
    throw new FedError(
      'Usage',
      `${flag}: no cluster that answered prints ${condition.column}; use one of ${headers}`,
    );
  }
  const doubtful = findings.filter(({ doubts }) => doubts.has(condition));
  const sample = doubtful.map(({ doubts }) => doubts.get(condition)).find((cell) => cell !== undefined);
  if (sample !== undefined && !findings.some(({ judged }) => judged.has(condition))) {
    throw new FedError(
      'Usage',
      `${flag}: cannot compare that with a cell such as "${sample}"; use =, != or ~`,
    );
  }
  const clustersByRows = new Map<string, Set<string>>();
  for (const { cluster, part, known } of doubtful) {
    const why = known.includes(condition)
      ? `whose ${condition.column} cannot be compared`
      : `that have no column ${condition.column}`;
    const rows = `${part.resource.plural} ${why}`;
    clustersByRows.set(rows, (clustersByRows.get(rows) ?? new Set<string>()).add(cluster));
  }
  return [...clustersByRows].map(
    ([rows, names]) => `warning: ${flag} left out ${rows}, in ${[...names].join(', ')}`,
  );
}
