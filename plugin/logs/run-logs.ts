import { FedError } from '../../shared/fed-error.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { Scope } from '../../shared/time/scope.ts';
import { type ExitCode, exitCode } from '../cli/exit-code.ts';
import { print, report } from '../cli/terminal.ts';
import { judgeAnswer } from '../get/judge-answer.ts';
import { WaitingSpinner } from '../get/waiting-spinner.ts';
import { openFleet } from '../open-fleet.ts';
import { countOf } from '../print/count-of.ts';
import type { SelectedFleet } from '../selected-fleet.ts';
import type { LogsFlags } from './command.ts';
import { findLogs } from './find-logs.ts';
import { followLogs } from './follow-logs.ts';
import { formatLines } from './format-lines.ts';
import type { LogContext, Outcome } from './log-reader.ts';
import { type LogsPlan, planLogs } from './plan-logs.ts';
import { readLogs } from './read-logs.ts';

export async function runLogs(flags: LogsFlags, operands: string[]): Promise<ExitCode> {
  const plan = planLogs(flags, operands);
  await using fleet = await openFleet(flags);
  plan.query.namespace = flags.allNamespaces ? undefined : fleet.namespace;
  const answer = await listPods(fleet, plan);
  const sources = findLogs(answer, plan);
  const verdict = judgeAnswer(answer, plan.query);
  if (plan.follow && sources.length > plan.maxOpen) {
    const next = `choose fewer, or give --max-log-requests ${sources.length} or more`;
    throw new FedError(
      'Usage',
      `${sources.length} logs match, and at most ${plan.maxOpen} are followed; ${next}`,
    );
  }
  for (const note of new Set(sources.map((source) => source.note))) if (note) report(`note: ${note}`);

  // Aborts when the output ends, with the error if its reader did not just leave.
  using scope = new Scope();
  let outputError: FedError | undefined;
  const style = { ...flags, isTerminal: process.stdout.isTTY };
  const context: LogContext = {
    fleet,
    clock: systemClock,
    timeoutMs: plan.query.timeoutMs,
    signal: scope.signal,
    range: plan.range,
    startedAt: systemClock.now(),
    report,
    async write({ label }, lines) {
      try {
        if (await isTaken(formatLines(label, lines, style))) return;
      } catch (error) {
        outputError = FedError.from(error);
      }
      scope.abort();
    },
  };

  if (!plan.follow) {
    const outcomes = await readLogs(context, sources, plan.maxOpen);
    if (outputError) throw outputError;
    for (const line of verdict.lines) report(line);
    return judgeLogs(outcomes, verdict.code);
  }
  for (const line of verdict.lines) report(line);
  if (verdict.code === exitCode.failed || verdict.code === exitCode.usage) return verdict.code;
  if (sources.length === 0) report('note: waiting for a matching pod');
  const { outcomes, isCovered } = await followLogs(context, plan, answer);
  if (outputError) throw outputError;
  return judgeLogs(outcomes, isCovered ? exitCode.ok : exitCode.partial);
}

async function listPods(fleet: SelectedFleet, { query }: LogsPlan): Promise<Answer> {
  await using spinner = new WaitingSpinner();
  return await fleet.list(query, (clusters) => spinner.show(clusters));
}

/** Prints, and tells whether stdout still has a reader. */
async function isTaken(text: string): Promise<boolean> {
  let wantsMore = false;
  function* once(): Generator<string> {
    yield text;
    wantsMore = true;
  }
  await print(once());
  return wantsMore;
}

function judgeLogs(outcomes: Outcome[], ofCoverage: ExitCode): ExitCode {
  const whole = outcomes.filter((outcome) => outcome === 'whole').length;
  if (whole === outcomes.length) return ofCoverage;
  if (outcomes.every((outcome) => outcome === 'none')) {
    report('error: no log could be read');
    return exitCode.failed;
  }
  report(`warning: the answer is partial: ${whole} of ${countOf(outcomes.length, 'log')} read in full`);
  return exitCode.partial;
}
