import { parseDuration } from '../../../shared/base/duration.ts';
import { systemClock } from '../../../shared/base/runtime.ts';
import { checkName, readConnectionFlags, readMinClusters, refuse, refuseEmpty } from '../../cli/input.ts';
import { type Outcome, print } from '../../cli/results.ts';
import type { PinnedTarget } from '../../client/fleet/pins.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { buildQuery, settleNames } from '../../client/query.ts';
import { ClusterColumns } from '../../output/cluster-columns.ts';
import { withProgress } from '../../output/spinner.ts';
import { WatchNotes } from '../../output/watch-notes.ts';
import { clusterReadiness, qualify, waitForClusters } from './clusters.ts';
import type { WaitFlags } from './command.ts';
import { type Goal, parseGoal } from './goal.ts';
import { waitForObjects } from './objects.ts';
import { describeProgress, outcomeOfWait, renderJson, renderTable } from './report.ts';
import type { Survey } from './standing.ts';
import type { Task } from './task.ts';

/** What kubectl waits for at most. */
const weekMs = 7 * 24 * 3_600_000;
/** As long as `get` gives a cluster. */
const defaultSilence = '10s';

export async function runWait(flags: WaitFlags, operands: string[]): Promise<Outcome> {
  refuseEmpty({ selector: flags.selector?.trim(), fieldSelector: flags.fieldSelector?.trim() });
  const clusterNames = readClusterNames(operands);
  const goal = parseGoal(flags, clusterNames && clusterReadiness);
  const minClusters = readMinClusters(flags.minClusters);
  const timeoutMs = Math.min(parseDuration(flags.timeout, '--timeout'), weekMs);
  const silenceMs = readConnectionFlags({ requestTimeout: flags.requestTimeout ?? defaultSilence }).timeoutMs;
  const columns = new ClusterColumns(flags);
  const asked = clusterNames ? undefined : buildQuery({ ...flags, timeout: defaultSilence }, operands);
  checkSubjects(flags, asked?.targets ?? [{ resource: 'cluster', names: clusterNames ?? [] }]);

  await using fleet = await openFleet(
    clusterNames
      ? selectClusters(flags, clusterNames, goal)
      : // Direct mode has no hub to limit, and takes each cluster's limit from the query.
        { ...flags, requestTimeout: flags.contexts ? undefined : flags.requestTimeout },
  );
  await columns.load(fleet);
  const survey = await withProgress(async (show) => {
    using notes = new WatchNotes();
    const task: Task = {
      goal,
      minClusters,
      timeoutMs,
      silenceMs,
      isDirect: flags.contexts !== undefined,
      clock: systemClock,
      onProgress(current) {
        if (process.stderr.isTTY) show(describeProgress(current, minClusters));
      },
      report: (update) =>
        notes.take(update.type === 'status' ? { ...update, status: reword(update.status) } : update),
    };
    if (!asked) return await waitForClusters(fleet, clusterNames ?? [], task);
    const namespace = flags.allNamespaces ? undefined : fleet.namespace;
    const needs = { table: false, detail: 'object', verify: true, timeoutMs: silenceMs } as const;
    return await waitForObjects(fleet, await settleNames(fleet, { ...asked, ...needs, namespace }), task);
  }).then(rewordSurvey);
  await print(flags.output === 'json' ? renderJson(survey, minClusters) : renderTable(survey, columns));
  return outcomeOfWait(survey, { goal, minClusters, timeoutMs }, asked ? 'read' : 'see');
}

/** The fleet engine names the flag that limits a read in other commands. Here that flag limits the wait. */
function reword<T extends { message?: string }>(status: T): T {
  return { ...status, message: status.message?.replace('; --timeout waits', '; --request-timeout waits') };
}

function rewordSurvey(survey: Survey): Survey {
  return { ...survey, standings: survey.standings.map(reword), coverage: survey.coverage.map(reword) };
}

/** Returns undefined if the operands are objects. Only the bare word means the fleet's clusters. */
function readClusterNames(operands: string[]): string[] | undefined {
  const [type = '', ...names] = operands;
  if (/^clusters?$/i.test(type)) return [...new Set(names)];
  const named = operands.flatMap((operand) => /^clusters?\/(.*)$/is.exec(operand)?.[1] ?? []);
  if (named.length === operands.length) return [...new Set(named)];
  if (named.length > 0 || /(^|,)clusters?(,|$)/i.test(type))
    refuse(`clusters and objects do not go in one wait; run one after the other, or ${qualify}`);
  return undefined;
}

function checkSubjects(flags: WaitFlags, targets: PinnedTarget[]): void {
  const hasSelector = (flags.selector ?? flags.fieldSelector) !== undefined;
  const unnamed = targets.find(({ names }) => names.length === 0);
  if (unnamed && !hasSelector && !flags.all)
    refuse(`say which to wait for: ${unnamed.resource}/NAME, -l SELECTOR or --all`);
  if (!unnamed && (flags.all || flags.allNamespaces))
    refuse(`a name does not go with ${flags.all ? '--all' : '-A'}; leave one of them out`);
  // Clusters that are not asked for the named object would make up the minimum without it.
  const isPinned = targets.flatMap(({ names, pins }) => names.map((name) => pins?.has(name) ?? false));
  if (flags.minClusters !== undefined && isPinned.includes(true) && isPinned.includes(false))
    refuse('--min-clusters could be met without the object of NAME@CLUSTER; wait for that one on its own');
}

/** Names are looked up in the whole list, since the hub refuses a name that has yet to join. */
function selectClusters(flags: WaitFlags, names: string[], { isDeletion }: Goal): WaitFlags {
  const { namespace, allNamespaces, fieldSelector, image, selector, clusterSelector, contexts } = flags;
  if ((namespace ?? allNamespaces ?? fieldSelector ?? image) !== undefined) {
    const what = '"cluster" means a cluster of the fleet, which takes no -n, -A, --field-selector or --image';
    refuse(`${what}; ${qualify}`);
  }
  if (isDeletion && (names.length === 0 || contexts))
    refuse('--for=delete waits for named clusters to leave a hub; give cluster/NAME, without --contexts');
  if (
    names.length > 0 &&
    (selector ?? clusterSelector ?? flags.clusters ?? flags.excludeClusters) !== undefined
  )
    refuse('the names of clusters do not go with a flag that chooses clusters; leave one of them out');
  if (!contexts) for (const name of names) checkName(name, 'cluster');
  return {
    ...flags,
    clusterSelector:
      [clusterSelector, selector].filter((each) => each !== undefined).join() || clusterSelector,
  };
}
