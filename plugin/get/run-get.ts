import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import type { ExitCode } from '../cli/exit-code.ts';
import { print, report } from '../cli/terminal.ts';
import { openFleet } from '../open-fleet.ts';
import { buildQuery } from './build-query.ts';
import type { GetFlags } from './command.ts';
import { type Format, formats } from './formats.ts';
import { judgeAnswer } from './judge-answer.ts';
import { readStaleness } from './read-staleness.ts';
import { WaitingSpinner } from './waiting-spinner.ts';

export async function runGet(flags: GetFlags, operands: string[]): Promise<ExitCode> {
  const format = formats[flags.output ?? 'table'];
  const { query, answer } = await askFleet(flags, operands, format);
  await print(format.render(answer, query));
  // Judged last: reading a page can make its cluster missing, and below the rows the coverage stays in sight.
  const { lines, code } = judgeAnswer(answer, query);
  for (const line of lines) report(line);
  return code;
}

async function askFleet(
  flags: GetFlags,
  operands: string[],
  format: Format,
): Promise<{ query: FleetQuery; answer: Answer }> {
  const asked = { ...buildQuery(flags, operands), ...readStaleness(flags, true) };
  await using fleet = await openFleet(flags);
  const query = { ...asked, ...format.needs, namespace: flags.allNamespaces ? undefined : fleet.namespace };
  await using spinner = new WaitingSpinner();
  return {
    query,
    answer: await fleet.list(query, (clusters) => spinner.show(clusters)),
  };
}
