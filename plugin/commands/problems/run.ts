import type { Remembered } from '../../../shared/api/settings.ts';
import { parseDuration } from '../../../shared/base/duration.ts';
import { toInertJson } from '../../../shared/base/escape-text.ts';
import { sleep, systemClock } from '../../../shared/base/runtime.ts';
import { type Finding, type Outcome, print } from '../../cli/results.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { buildScanQuery, scanFleet } from '../../client/scan.ts';
import { ClusterColumns } from '../../output/cluster-columns.ts';
import { outcomeOfScan } from '../../output/scan-outcome.ts';
import { withSpinner } from '../../output/spinner.ts';
import { alignTable } from '../../output/table.ts';
import { countOf } from '../../output/text.ts';
import { toneOfState } from '../../output/tones.ts';
import type { ProblemsFlags } from './command.ts';
import { findProblems, occurrencesOf, type Problem } from './group.ts';
import { askHealth, healthOfContexts, healthOfMembers } from './health.ts';
import { secondLookMs, withSecondLook } from './second-look.ts';
import { tabulateProblems } from './table.ts';
import { withoutWaitingClaims } from './waiting-claims.ts';

const kindsOf = (...resources: string[]): Remembered[] =>
  resources.map((resource) => ({ resource, fieldSelector: undefined }));
const rolloutKinds = kindsOf('deployments.apps', 'statefulsets.apps', 'daemonsets.apps');
const kinds = [
  ...kindsOf('pods', 'nodes'),
  ...rolloutKinds,
  ...kindsOf('jobs.batch', 'persistentvolumeclaims'),
];

export async function runProblems(flags: ProblemsFlags): Promise<Outcome> {
  const olderThanMs = parseDuration(flags.olderThan, '--older-than');
  const query = buildScanQuery(flags, { type: 'problems' });
  const clusterColumns = new ClusterColumns(flags);
  await using fleet = await openFleet(flags);
  await clusterColumns.load(fleet);
  const [scan, members] = await withSpinner((onWaiting) =>
    Promise.all([scanFleet(fleet, kinds, query, onWaiting), flags.contexts ? undefined : askHealth(fleet)]),
  );
  const { clusters } = scan.coverage;
  const health = members ? healthOfMembers(members, clusters) : healthOfContexts(clusters);
  const occurrences = await withSpinner(async (onWaiting) => {
    const hits = await withoutWaitingClaims(fleet, scan.hits, query);
    return await withSecondLook(hits.flatMap(occurrencesOf), olderThanMs, async (only) => {
      await sleep(systemClock, secondLookMs);
      return await scanFleet(
        fleet,
        [...kindsOf('pods'), ...rolloutKinds],
        { ...query, only, maxStaleMs: 0 },
        onWaiting,
      );
    });
  });
  const { problems, younger } = findProblems([...health.occurrences, ...occurrences], olderThanMs);

  const { namespace } = query;
  if (flags.output === 'json') {
    const complete = scan.coverage.complete && health.findings.length === 0;
    await print(`${toInertJson({ problems, coverage: { ...scan.coverage, complete } })}\n`);
  } else if (problems.length > 0) {
    const options = { isWide: flags.output === 'wide', hasNamespace: !namespace, clusterColumns };
    const tones = { REASON: (reason: string) => toneOfState(reason) ?? 'warning' };
    await print(
      alignTable(tabulateProblems(problems, clusters, options), { noHeaders: flags.noHeaders, tones }),
    );
  }

  const nothing = problems.length === 0 ? 'No problems found' : undefined;
  const { coverage, findings } = outcomeOfScan(scan, { namespace, nothing });
  if (younger > 0) {
    const message = `left out ${countOf(younger, 'problem')} younger than ${flags.olderThan}; --older-than 0 shows all`;
    findings.push({ kind: 'note', message });
  }
  return { coverage, findings: [...findings, ...health.findings, ...verdictOf(problems)] };
}

/** A last-known problem may have ended since, so it proves none. Its stale cluster keeps the exit code from 0. */
function verdictOf(problems: Problem[]): Finding[] {
  const isConfirmed = problems.some(({ clusters, staleClusters }) => clusters.length > staleClusters.length);
  return isConfirmed ? [{ kind: 'false' }] : [];
}
