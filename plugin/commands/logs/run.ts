import pLimit from 'p-limit';
import { FedError } from '../../../shared/base/errors.ts';
import { Scope, systemClock } from '../../../shared/base/runtime.ts';
import { refuse } from '../../cli/input.ts';
import { type Finding, type Outcome, print, report } from '../../cli/results.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { outcomeOfAnswer } from '../../output/answer-outcome.ts';
import { reportOpening } from '../../output/conclusion.ts';
import { withSpinner } from '../../output/spinner.ts';
import { countOf } from '../../output/text.ts';
import type { LogsFlags } from './command.ts';
import { followLogs } from './follow.ts';
import { LineFormatter } from './lines.ts';
import { findLogs, type LogSource, planLogs } from './plan.ts';
import { LogReader } from './reader.ts';
import { limitBytes, type LogContext, type LogResult } from './request.ts';
import { maxTimelineBytes, Timeline } from './timeline.ts';
import { describePodless, objectOf, WorkloadPods } from './workloads.ts';

export async function runLogs(flags: LogsFlags, operands: string[]): Promise<Outcome> {
  const plan = planLogs(flags, operands);
  await using fleet = await openFleet(flags);
  plan.query.namespace = flags.allNamespaces ? undefined : fleet.namespace;
  const workload = plan.isOfWorkload ? new WorkloadPods(fleet, flags.allPods ?? false) : undefined;
  const list = workload?.list ?? fleet.list.bind(fleet);
  const answer = await withSpinner((onWaiting) => list(plan.query, onWaiting));
  const sources = findLogs(answer, plan);
  const listed = outcomeOfAnswer(answer, plan.query, { isQuietWhenEmpty: plan.isOfWorkload });
  if (workload) listed.findings.push(...describePodless(answer, plan.query));
  if (workload?.hasLeftOut)
    report(`note: reading one pod of ${objectOf(plan.query)} in each cluster; --all-pods reads them all`);
  if (plan.follow && sources.length > plan.maxOpen) {
    const next = `choose fewer, or give --max-log-requests ${sources.length} or more`;
    refuse(`${sources.length} logs match, and at most ${plan.maxOpen} are followed; ${next}`);
  }
  for (const note of new Set(sources.map((source) => source.note))) if (note) report(`note: ${note}`);

  // The scope aborts when stdout closes. That is an error unless its reader merely left.
  using scope = new Scope();
  let outputError: FedError | undefined;
  const formatter = new LineFormatter({ prefix: flags.prefix, isTerminal: process.stdout.isTTY });
  const context: LogContext = {
    fleet: { list, get: fleet.get.bind(fleet) },
    skipsKubeletCheck: flags.insecureSkipTlsVerifyBackend,
    clock: systemClock,
    timeoutMs: plan.query.timeoutMs,
    signal: scope.signal,
    range: plan.range,
    timestamps: flags.timestamps,
    startedAt: systemClock.now(),
    report,
    async write({ label }, text) {
      try {
        if (await print([formatter.format(label, text)])) return;
      } catch (error) {
        outputError = FedError.from(error);
      }
      scope.abort();
    },
  };

  if (!plan.follow) {
    const findings = flags.sortBy
      ? await mergeLogs(context, sources, plan.maxOpen, formatter)
      : findingsOf(await readLogs(context, sources, plan.maxOpen));
    if (outputError) throw outputError;
    return { ...listed, findings: [...listed.findings, ...findings] };
  }
  if (!reportOpening(listed)) return listed;
  if (sources.length === 0) report('note: waiting for a matching pod');
  const { results, isCovered } = await followLogs(context, plan, answer);
  if (outputError) throw outputError;
  const findings = findingsOf(results);
  // Each outage was reported when it began.
  const message = 'the answer is partial: some cluster was missing at the end';
  if (!isCovered) findings.unshift({ kind: 'unproven', message });
  return { coverage: { clusters: [], hidden: 0, action: 'read' }, findings };
}

function findingsOf(results: LogResult[]): Finding[] {
  const whole = results.filter((result) => result === 'whole').length;
  if (whole === results.length) return [];
  if (results.every((result) => result === 'none'))
    return [{ kind: 'error', message: 'no log could be read' }];
  const message = `the answer is partial: ${whole} of ${countOf(results.length, 'log')} read in full`;
  return [{ kind: 'unproven', message }];
}

/** Reads every log, and then prints their lines in the order of their nodes' clocks. */
async function mergeLogs(
  context: LogContext,
  sources: LogSource[],
  maxOpen: number,
  formatter: LineFormatter,
): Promise<Finding[]> {
  const timeline = new Timeline();
  using scope = new Scope(context.signal);
  const write: LogContext['write'] = async (source, text) => {
    timeline.add(source, text);
    if (timeline.isFull) scope.abort();
  };
  const results = await readLogs({ ...context, signal: scope.signal, byLine: true, write }, sources, maxOpen);
  if (timeline.isFull) {
    const next = 'read less with --since, --tail or --limit-bytes';
    throw new FedError(
      'TooLarge',
      `the logs are over the ${maxTimelineBytes >> 20} MiB that --sort-by can hold; ${next}`,
    );
  }
  function* output(): Generator<Buffer> {
    const lines = timeline.sorted();
    for (let at = 0; at < lines.length; at += linesPerWrite) {
      const batch = lines.slice(at, at + linesPerWrite);
      yield Buffer.concat(batch.map(({ source, text }) => Buffer.from(formatter.format(source.label, text))));
    }
  }
  await print(output());
  const untimed = [...timeline.untimed].map((label): Finding => ({
    kind: 'unproven',
    message: `${label} is printed last and out of order, since its node gives no times`,
  }));
  return [...untimed, ...findingsOf(results)];
}

const linesPerWrite = 1000;

/** Prints one log after another, while the next few are already asked for. */
export function readLogs(context: LogContext, sources: LogSource[], maxOpen: number): Promise<LogResult[]> {
  const limit = pLimit(maxOpen);
  const results: Promise<LogResult>[] = [];
  for (const source of sources) results.push(limit(readInTurn, context, source, results.at(-1)));
  return Promise.all(results);
}

async function readInTurn(
  shared: LogContext,
  source: LogSource,
  turn: Promise<unknown> = Promise.resolve(),
): Promise<LogResult> {
  const context = limitBytes(shared);
  const write: LogContext['write'] = (...batch) => turn.then(() => context.write(...batch));
  const reader = new LogReader({ ...context, write }, source);
  let { problem } = source;
  try {
    if (problem === undefined) await reader.readToEnd();
  } catch (error) {
    if (!context.signal.aborted) problem = FedError.from(error).message;
  }
  await turn;
  const result = await reader.close(problem === undefined);
  if (problem !== undefined)
    context.report(
      `warning: ${source.label} ${result === 'part' ? 'was cut' : 'could not be read'}: ${problem}`,
    );
  return result;
}
