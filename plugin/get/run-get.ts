import { FedError } from '../../shared/fed-error.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import type { Outcome } from '../cli/outcome.ts';
import { print } from '../cli/terminal.ts';
import { openFleet } from '../open-fleet.ts';
import { buildQuery } from './build-query.ts';
import { chooseFormat } from './choose-format.ts';
import type { GetFlags } from './command.ts';
import { filterAnswer } from './filter-answer.ts';
import { readGates, splitConditions } from './gates.ts';
import { judgeAnswer } from './judge-answer.ts';
import { parseCondition } from './parse-condition.ts';
import { readStaleness } from './read-staleness.ts';
import { WaitingSpinner } from './waiting-spinner.ts';

export async function runGet(flags: GetFlags, operands: string[]): Promise<Outcome> {
  if (flags.outputWatchEvents || flags.timestamps) {
    throw new FedError('Usage', '--output-watch-events and --timestamps are for a watch; add -w');
  }
  const format = chooseFormat(flags);
  const conditions = (flags.where ?? []).map(parseCondition);
  const gates = readGates(flags);
  const { query, answer } = await askFleet(flags, {
    ...buildQuery(flags, operands),
    ...readStaleness(flags, format.marksStale),
    detail: format.needs.detail,
    table: format.needs.table || conditions.length > 0,
    verify: gates && true,
  });
  const { choosing, judging } = splitConditions(conditions, gates);
  const unjudged = choosing.length > 0 ? await filterAnswer(answer, choosing, format.table) : [];
  const counts = new Map(answer.clusters.map(({ coverage }) => [coverage.name, coverage.items]));
  if (judging.length > 0) unjudged.push(...(await filterAnswer(answer, judging, format.table)));
  await print(format.render(answer, query));
  // Judged last: reading a page can make its cluster missing, and below the rows the coverage stays in sight.
  return judgeAnswer(answer, query, {
    gates,
    examined: conditions.length > 0 ? counts : undefined,
    isNarrowed: choosing.length > 0,
    unjudged,
    ignoreNotFound: flags.ignoreNotFound,
    isQuietWhenEmpty: !format.table,
  });
}

async function askFleet(
  flags: GetFlags,
  asked: Omit<FleetQuery, 'namespace'>,
): Promise<{ query: FleetQuery; answer: Answer }> {
  await using fleet = await openFleet(flags);
  const query = { ...asked, namespace: flags.allNamespaces ? undefined : fleet.namespace };
  await using spinner = new WaitingSpinner();
  return {
    query,
    answer: await fleet.list(query, (clusters) => spinner.show(clusters)),
  };
}
