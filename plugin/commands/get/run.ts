import { parseDuration } from '../../../shared/base/duration.ts';
import type { PastMoment } from '../../../shared/base/moment.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { refuse } from '../../cli/input.ts';
import { type Outcome, print } from '../../cli/results.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { readMoment, settleMoment } from '../../client/past.ts';
import { buildQuery, readStaleness, settleNames } from '../../client/query.ts';
import { outcomeOfAnswer } from '../../output/answer-outcome.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import { withSpinner } from '../../output/spinner.ts';
import type { GetFlags } from './command.ts';
import { evaluateGates, readGates, splitConditions } from './gates.ts';
import { chooseRenderer } from './render.ts';
import type { WhereCondition } from '../../output/where/condition.ts';

export async function runGet(flags: GetFlags, operands: string[]): Promise<Outcome> {
  if (flags.outputWatchEvents || flags.timestamps) {
    refuse('--output-watch-events and --timestamps are for a watch; add -w');
  }
  const renderer = chooseRenderer(flags);
  // The code for `--where` is large, so it is loaded only when the flag is given.
  const conditions = flags.where?.map((await import('../../output/where/parse.ts')).parseCondition) ?? [];
  const gates = readGates(flags);
  const asked = buildQuery(flags, operands);
  if (flags.subresource) checkSubresourceFlags(flags, asked);
  const moment = readMoment(flags, 'at');
  if (moment) checkPastFlags(flags, renderer.needs);
  const { query, answer } = await askFleet(flags, renderer.clusterColumns, moment, {
    ...asked,
    ...readStaleness(flags, renderer.marksStale && !flags.subresource),
    detail: renderer.needs.detail,
    table: renderer.needs.table || conditions.length > 0,
    verify: gates && true,
  });

  const filter = async (some: WhereCondition[]): Promise<string[]> =>
    some.length > 0
      ? (await import('../../output/where/filter.ts')).filterAnswer(answer, some, renderer.table)
      : [];
  const { selecting, testing } = splitConditions(conditions, gates);
  const undecided = await filter(selecting);
  const counts = new Map(answer.clusters.map(({ coverage }) => [coverage.name, coverage.items]));
  undecided.push(...(await filter(testing)));
  await print(renderer.render(answer, query));

  // The outcome is worked out last, because reading a damaged page makes its cluster missing.
  const checks =
    gates &&
    evaluateGates(answer, query, {
      gates,
      examined: conditions.length > 0 ? counts : undefined,
      isNarrowed: selecting.length > 0,
      hasUndecided: undecided.length > 0,
    });
  return outcomeOfAnswer(answer, query, {
    checks,
    undecided,
    ignoreNotFound: flags.ignoreNotFound,
    isQuietWhenEmpty: !renderer.table,
  });
}

function checkSubresourceFlags(
  { cached, maxStale }: GetFlags,
  { targets }: Pick<FleetQuery, 'targets'>,
): void {
  if (targets.some(({ names }) => names.length === 0))
    refuse('--subresource needs the name of an object, such as deploy/web');
  if (cached || (maxStale !== undefined && parseDuration(maxStale, '--max-stale') > 0))
    refuse('the hub remembers no subresource; leave out --cached and --max-stale');
}

function checkPastFlags(flags: GetFlags, { detail }: Pick<FleetQuery, 'detail'>): void {
  if (flags.cached) refuse('--cached asks for the latest rows and --at for earlier ones; leave one out');
  if (flags.subresource) refuse("the hub's history has no subresources; leave out --subresource or --at");
  if (detail === 'full') refuse("the hub's history has no managed fields; do not ask for them with --at");
}

async function askFleet(
  flags: GetFlags,
  clusterColumns: ClusterColumns | undefined,
  moment: PastMoment | undefined,
  asked: Omit<FleetQuery, 'namespace'>,
): Promise<{ query: FleetQuery; answer: Answer }> {
  await using fleet = await openFleet(flags);
  const namespace = flags.allNamespaces ? undefined : fleet.namespace;
  const query = await settleNames(fleet, { ...asked, namespace, at: await settleMoment(fleet, moment) });
  await clusterColumns?.load(fleet);
  const { subresource } = flags;
  if (!subresource) return { query, answer: await withSpinner((onWaiting) => fleet.list(query, onWaiting)) };
  const { listSubresource } = await import('./subresource.ts');
  return {
    query,
    answer: await withSpinner((onWaiting) => listSubresource(fleet, query, subresource, onWaiting)),
  };
}
