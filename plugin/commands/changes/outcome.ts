/** The closing lines of `changes`. "No changes" is said only if the hub would have seen any. */
import { maxHistory } from '../../../shared/api/member-cluster.ts';
import { formatMoment } from '../../../shared/base/moment.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { Period } from '../../../shared/member/changes.ts';
import { describeAmbiguity } from '../../../shared/member/resolve-resource.ts';
import { sortedSet } from '../../cli/input.ts';
import type { Covered, Finding, Outcome } from '../../cli/results.ts';
import { groupBy, namesOf } from '../../output/coverage.ts';
import { countOf } from '../../output/text.ts';
import type { SeenCluster } from './seen.ts';
import type { TimelineRow } from './timeline.ts';

/** The timeline has every gap, and more lines than this would push it off the screen. */
const maxGapLines = 5;

interface Result {
  answer: Answer;
  clusters: SeenCluster[];
  rows: TimelineRow[];
  period: Period;
  namespace: string | undefined;
  isEveryKind: boolean;
  /** It is set if the query matches no object, and says what may be misspelt. */
  doubt: string | undefined;
}

export const hasChanges = (rows: TimelineRow[]): boolean =>
  rows.some(({ occurrences }) => occurrences[0].what.kind === 'change');

export function outcomeOfChanges(result: Result): Outcome {
  const { answer, clusters, rows, namespace } = result;
  const coverage: Covered = {
    // A cluster with gaps has its own lines below.
    clusters: clusters.map(({ name, state, reason, message }) =>
      state === 'missing' ? { name, state, reason, message } : { name, state: 'fresh' },
    ),
    hidden: answer.hidden,
    action: 'read',
    isOfHistory: true,
    howToAllow: namespace
      ? undefined
      : 'choose a namespace with -n, or ask an administrator for kubectl fed grant',
  };
  if (clusters.length > 0 && clusters.every(({ reason }) => reason === 'NotRemembered')) {
    const message =
      'the hub has no history of this in any selected cluster; check the spelling, or add the kind with: kubectl fed init --remember';
    return {
      coverage: { ...coverage, mayAllBeMissing: true, summary: 'no cluster could be read' },
      findings: [{ kind: 'error', message }],
    };
  }
  const findings = [
    ...describeSummary(result),
    ...describeOmissions(result),
    ...describeUnread(clusters),
    ...describeGaps(rows),
  ];
  return { coverage, findings };
}

function describeSummary({
  answer,
  clusters,
  rows,
  period,
  namespace,
  isEveryKind,
  doubt,
}: Result): Finding[] {
  const read = clusters.filter(({ state }) => state !== 'missing');
  const kinds = sortedSet(read.flatMap(({ resources }) => resources)).join(', ');
  const where = `${namespace ? `namespace "${namespace}" of ` : ''}${countOf(read.length, 'cluster')}`;
  const scope = `${kinds} in ${where} since ${formatMoment(period.fromMs)}`;
  const statusChanges = read.reduce((sum, each) => sum + each.statusChanges, 0);
  const status = `${countOf(statusChanges, 'change')} of status alone, which --show-status shows`;
  const leftOut: Finding[] = statusChanges > 0 ? [{ kind: 'note', message: `left out ${status}` }] : [];
  if (hasChanges(rows))
    return isEveryKind ? [{ kind: 'note', message: `covered ${scope}` }, ...leftOut] : leftOut;
  if (doubt) return [{ kind: 'unproven', message: doubt }];
  if (answer.hidden === 0 && clusters.every(({ state }) => state === 'seen'))
    return [
      { kind: 'info', message: `No changes to ${scope}${statusChanges > 0 ? `, except ${status}` : ''}.` },
    ];
  const message = `found no change to ${scope}, but there may be some in what was not seen`;
  return [...leftOut, { kind: 'unproven', message }];
}

/** What was left out on purpose or for lack of rights, and so changes no exit code. */
function describeOmissions({ answer, clusters }: Result): Finding[] {
  const forbidden = clusters.filter((each) => each.state !== 'missing' && each.forbidden.length > 0);
  const findings = groupBy(forbidden, (each) => each.forbidden.join()).map((group): Finding => ({
    kind: 'note',
    message: `left out ${group[0].forbidden.join(', ')} in ${namesOf(group)}, which you may not read`,
  }));
  const answered = answer.clusters
    .filter(({ coverage }) => coverage.state !== 'missing')
    .map(({ coverage: { name }, gaps }) => ({ name, ...gaps }));
  const meanings = answered.flatMap(({ name, ambiguous = [] }) =>
    ambiguous.map((each) => ({ name, meaning: describeAmbiguity(each) })),
  );
  for (const group of groupBy(meanings, ({ meaning }) => meaning))
    findings.push({
      kind: 'warning',
      message: `${group[0].meaning} in ${namesOf(group)}; give the full name`,
    });
  const unseen = namesOf(answered.filter(({ states }) => !states));
  if (unseen)
    findings.push({
      kind: 'note',
      message: `left out the changes of state of ${unseen}, which you may not see`,
    });
  const cut = namesOf(answered.filter(({ states }) => states?.isCut));
  const message = `earlier changes of state of ${cut} are missing, since only the last ${maxHistory} are kept`;
  return cut ? [...findings, { kind: 'warning', message }] : findings;
}

/** Clusters that lack the same kinds for the same reason share a line. */
function describeUnread(clusters: SeenCluster[]): Finding[] {
  const lacks = clusters
    .filter(({ state }) => state !== 'missing')
    .flatMap(({ name, unread }) =>
      groupBy(unread, ({ reason, message }) => (reason === 'NotRemembered' ? message : reason)).map(
        (same) => ({
          name,
          ...same[0],
          kinds: same.map(({ resource }) => resource).join(', '),
        }),
      ),
    );
  return groupBy(lacks, ({ kinds, reason }) => `${kinds} ${reason}`).map((group) => {
    const [{ kinds, reason, message }] = group;
    return {
      kind: 'unproven',
      message: `did not cover ${kinds} in ${namesOf(group)} (${reason}): ${message}`,
    };
  });
}

function describeGaps(rows: TimelineRow[]): Finding[] {
  const messages = rows.flatMap(({ fromMs, toMs, occurrences }) => {
    const [{ what }] = occurrences;
    if (what.kind !== 'gap') return [];
    const kinds = what.isOfEveryKind ? '' : `the ${what.resources.join(', ')} of `;
    const names = namesOf(occurrences.map(({ cluster }) => ({ name: cluster })));
    return `the hub did not see ${kinds}${names} from ${formatMoment(fromMs)} to ${formatMoment(toMs)} (${what.reason}): ${what.message}`;
  });
  const more = messages.length - maxGapLines;
  if (more > 1) messages.splice(maxGapLines, more, `the timeline has ${more} more unseen spans`);
  return messages.map((message) => ({ kind: 'unproven', message }));
}
