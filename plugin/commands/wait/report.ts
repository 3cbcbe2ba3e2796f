import { formatSeconds } from '../../../shared/base/duration.ts';
import { escapeText, toInertJson } from '../../../shared/base/escape-text.ts';
import type { Finding, Outcome, Output } from '../../cli/results.ts';
import { shortNames } from '../../client/fleet/selected-fleet.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import { isMistake } from '../../output/fleet-view.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import { countOf, listClusters } from '../../output/text.ts';
import { decide, type Standing, type Standings, type Survey } from './standing.ts';
import type { Task } from './task.ts';

type Terms = Pick<Task, 'goal' | 'minClusters' | 'timeoutMs'>;

const worstFirst: Standing['state'][] = ['Failed', 'Waiting', 'Unknown', 'Satisfied'];

const sorted = (standings: Standing[]): Standing[] =>
  standings.toSorted(
    (a, b) => worstFirst.indexOf(a.state) - worstFirst.indexOf(b.state) || (a.name < b.name ? -1 : 1),
  );

export function describeProgress(current: Standings, minClusters: number | undefined): string {
  const { satisfied, required } = decide(current, minClusters);
  const [worst, ...others] = sorted(current.standings.filter(({ state }) => state !== 'Satisfied'));
  const tally = `${satisfied} of ${countOf(required, 'cluster')}`;
  if (!worst || satisfied >= required) return `${tally}; confirming`;
  const more = others.length > 0 ? ` and ${others.length} more` : '';
  return `${tally}; waiting for ${worst.name}${more}: ${worst.message}`;
}

export function renderTable({ standings }: Survey, columns: ClusterColumns): Output {
  if (standings.length === 0) return [];
  const labels = shortNames(standings.map(({ name }) => name));
  const rows = sorted(standings).map(({ name, state, reason, message }) => [
    formatCell(labels.get(name)),
    ...columns.cellsOf([name]),
    state,
    formatCell(reason),
    escapeText(message),
  ]);
  return alignTable([['CLUSTER', ...columns.headers, 'STATE', 'REASON', 'MESSAGE'], ...rows]);
}

export function renderJson(survey: Survey, minClusters: number | undefined): string {
  const { result, satisfied, required } = decide(survey, minClusters);
  const { standings, coverage, hidden } = survey;
  const complete = coverage.length > 0 && coverage.every(({ state }) => state === 'fresh');
  return `${toInertJson({
    result,
    satisfied,
    required,
    clusters: sorted(standings).map(({ name, state, reason, message }) => ({ name, state, reason, message })),
    coverage: { complete, hidden, clusters: coverage.map((cluster) => ({ items: 0, ...cluster })) },
  })}\n`;
}

export function outcomeOfWait(survey: Survey, terms: Terms, action: 'read' | 'see'): Outcome {
  const { coverage: clusters, hidden, findings, flaw } = survey;
  const mayAllBeMissing = clusters.some(({ reason }) => !isMistake(reason));
  const { result, satisfied, required } = decide(survey, terms.minClusters);
  const doubt: Finding[] = flaw && satisfied < required ? [{ kind: 'note', message: flaw }] : [];
  const verdict: Finding =
    result === 'Satisfied'
      ? { kind: 'proven', message: `${terms.goal.text} is met in ${countOf(satisfied, 'cluster')}` }
      : { kind: result === 'Unproven' ? 'unproven' : 'false', message: describeShortfall(survey, terms) };
  return {
    coverage: { clusters, hidden, action, mayAllBeMissing },
    findings: [...findings, ...doubt, verdict],
  };
}

function describeShortfall(survey: Survey, { goal, minClusters, timeoutMs }: Terms): string {
  const { result, isFinal, satisfied, required } = decide(survey, minClusters);
  const { standings, hidden, flaw } = survey;
  const opening = `${goal.text} is ${result === 'Unproven' ? 'unproven' : 'not met'}`;
  if (satisfied >= required) return `${opening}: ${flaw}`;
  const naming = (verb: string, wanted: Standing['state']): string[] => {
    const names = sorted(standings.filter(({ state }) => state === wanted)).map(({ name }) => name);
    return names.length > 0 ? [`${verb} ${listClusters(names)}`] : [];
  };
  const selected = new Set(standings.map(({ name, sameAs }) => sameAs ?? name)).size + hidden;
  const clauses = [
    `it holds in ${satisfied} of ${countOf(required, minClusters ? 'required cluster' : 'cluster')}`,
    ...(selected < (minClusters ?? 1) ? [`the selection has only ${countOf(selected, 'cluster')}`] : []),
    ...naming('failed in', 'Failed'),
    ...naming('still waiting for', 'Waiting'),
    ...naming('cannot tell for', 'Unknown'),
    ...(hidden > 0 ? [`${hidden} hidden, so name the clusters that you may read with --clusters`] : []),
  ];
  const when = isFinal || timeoutMs === 0 ? '' : ` after ${formatSeconds(timeoutMs)}`;
  return `${opening}${when}: ${clauses.join('; ')}`;
}
