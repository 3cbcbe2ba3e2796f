/**
 * This is the one place where a command's outcome, or its error, becomes an exit code and the closing lines on stderr.
 * Those lines follow the output, so that the coverage stays visible below a long table.
 */
import { FedError } from '../../shared/base/errors.ts';
import { type ClusterCoverage, isAsAsked, isExact } from '../../shared/fleet/coverage.ts';
import { type Covered, type Finding, type Outcome, report } from '../cli/results.ts';
import { describeOutages, momentOf } from './coverage.ts';
import { countOf } from './text.ts';

const exitCode = { ok: 0, failed: 1, usage: 2, partial: 3, checkFailed: 4, interrupted: 130 } as const;

interface Conclusion {
  lines: string[];
  code: (typeof exitCode)[keyof typeof exitCode];
}

const prefixes: Record<Finding['kind'], string> = {
  info: '',
  note: 'note: ',
  warning: 'warning: ',
  proven: '',
  unproven: 'warning: ',
  false: 'error: ',
  error: 'error: ',
};

export function conclude({ coverage, findings = [] }: Outcome): Conclusion {
  const covered: Covered = coverage === 'none' ? { clusters: [], hidden: 0, action: 'see' } : coverage;
  const unusable = concludeUnusable(covered);
  if (unusable) return unusable;

  const { clusters } = covered;
  const has = (wanted: Finding['kind']): boolean => findings.some(({ kind }) => kind === wanted);
  // Stale rows do not make the answer partial if the user asked for them with `--cached` or `--at`.
  const isPartial = clusters.some(({ state }) => state !== 'fresh') && !clusters.every(isAsAsked);
  const linesOf = (...kinds: Finding['kind'][]): string[] =>
    findings.flatMap(({ kind, message }) =>
      message && kinds.includes(kind) ? prefixes[kind] + message : [],
    );
  const lines = [
    ...linesOf('info'),
    ...describeCoverage(covered),
    ...linesOf('note', 'warning'),
    ...(isPartial ? [`warning: ${covered.summary ?? describeShares(covered)}`] : []),
    ...linesOf('proven', 'unproven', 'false', 'error'),
  ];
  if (has('error')) return { lines, code: exitCode.failed };
  if (has('false')) return { lines, code: exitCode.checkFailed };
  // A check that fresh rows have proven holds whatever the other clusters have.
  if (has('unproven') || (isPartial && !has('proven'))) return { lines, code: exitCode.partial };
  return { lines, code: exitCode.ok };
}

export function concludeError(error: unknown): Conclusion {
  const { code, message } = FedError.from(error);
  if (code === 'Cancelled') return { lines: [], code: exitCode.interrupted };
  const next = code === 'Internal' ? '; this is a bug in kubectl-fed, please report it' : '';
  return { lines: [`error: ${message}${next}`], code: code === 'Usage' ? exitCode.usage : exitCode.failed };
}

/** Reports on a streaming command's first answer. If that is unusable, it reports nothing and returns false. */
export function reportOpening(outcome: Outcome): boolean {
  const { lines, code } = conclude(outcome);
  if (code === exitCode.failed || code === exitCode.usage) return false;
  for (const line of lines) report(line);
  return true;
}

function concludeUnusable(covered: Covered): Conclusion | undefined {
  const { clusters, hidden, action, howToAllow } = covered;
  if (clusters.length === 0) {
    if (hidden === 0) return undefined;
    const what = action === 'see' ? 'see' : `${action} this in`;
    const next = howToAllow ?? 'an administrator can allow it with kubectl fed grant';
    const line = `error: you may not ${what} any selected cluster (${hidden} hidden); ${next}`;
    return { lines: [line], code: exitCode.failed };
  }
  if (covered.mayAllBeMissing) return undefined;
  // A Placement stays stored, and is carried out when its clusters are back.
  if (action === 'place' || clusters.some(({ state }) => state !== 'missing')) return undefined;
  const allAre = (wanted: ClusterCoverage['reason']): boolean =>
    clusters.every(({ reason }) => reason === wanted);
  if (action === 'join')
    return { lines: [...describeCoverage(covered), `error: ${covered.summary}`], code: exitCode.failed };
  if (allAre('BadRequest')) {
    const line = `error: every cluster refused the query: ${clusters[0]?.message}; see: kubectl fed get --help`;
    return { lines: [line], code: exitCode.usage };
  }
  const isPast = covered.isOfHistory ?? momentOf(clusters) !== undefined;
  const causes = commonCauses.filter(([reason]) => !isPast || reason !== 'NotRemembered');
  const [, verdict] = causes.find(([reason]) => allAre(reason)) ?? [];
  const refusing = clusters.filter(({ reason }) => reason === 'Forbidden').length;
  const what =
    refusing > 0
      ? `the read is forbidden in ${countOf(refusing, 'cluster')}, and the others are missing`
      : 'every selected cluster is missing';
  const otherwise = isPast
    ? "the hub's history cannot answer this for any selected cluster; the warnings above say why"
    : `${what}; see their health with kubectl fed clusters, repeating any --contexts`;
  return { lines: [...describeCoverage(covered), `error: ${verdict ?? otherwise}`], code: exitCode.failed };
}

/** When every cluster is missing for one of these reasons, their health would explain nothing. */
const commonCauses: [reason: ClusterCoverage['reason'], verdict: string][] = [
  ['Forbidden', 'the read is forbidden in every selected cluster; the warnings above say why'],
  ['LoginFailed', 'the login failed in every selected cluster; log in again'],
  ['BadConfig', 'no selected context can be used; fix the kubeconfig as the warnings above say'],
  ['NotServed', 'no selected cluster serves this; the warnings above say what they lack'],
  ['UnknownCluster', 'none of these clusters is in the fleet; list them with: kubectl fed clusters'],
  [
    'NotRemembered',
    'the hub remembers this of no selected cluster; leave out --cached to ask the clusters themselves',
  ],
];

function describeCoverage({ clusters, hidden, action, details }: Covered): string[] {
  const moment = momentOf(clusters);
  const lines = [
    ...(moment ? [`note: this is the hub's record of ${moment}, and not the present state`] : []),
    ...describeOutages(clusters, details),
  ];
  const which = action === 'see' ? 'that you may not see' : `in which you may not ${action} this`;
  return hidden > 0 ? [...lines, `note: left out ${countOf(hidden, 'cluster')} ${which}`] : lines;
}

function describeShares({ clusters }: Covered): string {
  const behind = clusters.filter((cluster) => !isExact(cluster));
  const exact = clusters.length - behind.length;
  const stale = behind.filter(({ state }) => state === 'stale').length;
  if (stale === 0) return `the answer is partial: it covers ${exact} of ${clusters.length} clusters`;
  const shares = Object.entries({
    [momentOf(clusters) ? 'observed' : 'fresh']: exact,
    stale,
    missing: behind.length - stale,
  })
    .filter(([, share]) => share > 0)
    .map(([state, share], index) => (index === 0 ? countOf(share, `${state} cluster`) : `${share} ${state}`));
  return `the answer is partial: ${shares.join(', ')}`;
}
