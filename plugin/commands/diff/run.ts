import { parseDuration } from '../../../shared/base/duration.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { refuse } from '../../cli/input.ts';
import { type Outcome, print } from '../../cli/results.ts';
import { withoutPins } from '../../client/fleet/pins.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { readMoment, settleMoment } from '../../client/past.ts';
import { buildQuery, settleNames } from '../../client/query.ts';
import { outcomeOfAnswer } from '../../output/answer-outcome.ts';
import { ClusterColumns } from '../../output/cluster-columns.ts';
import { withSpinner } from '../../output/spinner.ts';
import type { DiffFlags } from './command.ts';
import { compareAnswer, verdictOf } from './comparison.ts';
import { renderEvolution, renderEvolutionJson, renderJson, renderText } from './render.ts';
import { compareWithPast, verdictOverTime } from './since.ts';

export async function runDiff(flags: DiffFlags, operands: string[]): Promise<Outcome> {
  const asked = buildQuery(flags, operands);
  const maxStaleMs = parseDuration(flags.maxStale, '--max-stale');
  const clusterColumns = new ClusterColumns(flags);
  // The names may turn out to be one object in several clusters, so only `settleNames` can count them.
  if (asked.targets.some(({ names }) => names.length === 0)) refuseOperands();
  const moments = { at: readMoment(flags, 'at'), since: readMoment(flags, 'since') };

  await using fleet = await openFleet(flags);
  const [at, since] = [await settleMoment(fleet, moments.at), await settleMoment(fleet, moments.since)];
  if (since !== undefined && at !== undefined && since >= at)
    refuse('--since is not earlier than --at; to compare two past moments, write --since 2h --at 1h');
  // Only managedFields tell a value that was chosen from one that a server allocated, and the history has none.
  const isOfHistory = (at ?? since) !== undefined;
  const query = await settleNames<FleetQuery>(fleet, {
    ...asked,
    namespace: fleet.namespace,
    table: false,
    ...(isOfHistory ? { detail: 'object', at, maxStaleMs } : { detail: 'full' }),
  });
  const [title, ...others] = query.targets.flatMap(({ resource, names }) =>
    names.map((name) => `${resource}/${name}`),
  );
  if (!title || others.length > 0) refuseOperands();
  await clusterColumns.load(fleet);
  const asIs = await withSpinner((onWaiting) => fleet.list(query, onWaiting));
  if (since !== undefined) {
    const before = await withSpinner((onWaiting) => fleet.list({ ...query, at: since }, onWaiting));
    const evolution = compareWithPast(before, asIs, since);
    await print(flags.output ? renderEvolutionJson(evolution) : renderEvolution(evolution, clusterColumns));
    const { clusters, hidden } = evolution;
    return {
      coverage: { clusters, hidden, action: 'read', isOfHistory },
      findings: verdictOverTime(evolution, title, at),
    };
  }
  const isWhole = isOfHistory || flags.contexts !== undefined || maxStaleMs === 0;
  const answer = isWhole ? asIs : await withLastKnown(fleet, { ...query, maxStaleMs }, asIs);

  const comparison = compareAnswer(answer);
  await print(flags.output ? renderJson(comparison, answer) : renderText(comparison, answer, clusterColumns));
  // An object that one of the named clusters lacks is a difference, and no error.
  const { coverage, findings } = outcomeOfAnswer(answer, withoutPins(query), { isQuietWhenEmpty: true });
  return { coverage, findings: [...findings, ...verdictOf(comparison, title)] };
}

function refuseOperands(): never {
  refuse('diff compares one named object between clusters; write it like: kubectl fed diff deploy/web');
}

/** The hub remembers no managedFields, so last-known copies need a query of their own. */
async function withLastKnown(fleet: SelectedFleet, query: FleetQuery, live: Answer): Promise<Answer> {
  // A refusal is an answer, for which nothing stands in.
  const dark = live.clusters.filter(
    ({ coverage }) => coverage.state === 'missing' && coverage.reason !== 'Forbidden',
  );
  if (dark.length === 0) return live;
  const remembered = await fleet.list({ ...query, detail: 'object', cached: true });
  const clusters = live.clusters.map((cluster) => {
    const { name, reason, message } = cluster.coverage;
    const known = dark.includes(cluster)
      ? remembered.clusters.find(({ coverage }) => coverage.name === name)
      : undefined;
    return known?.coverage.state === 'stale'
      ? { ...known, coverage: { ...known.coverage, reason, message } }
      : cluster;
  });
  return { ...live, clusters };
}
