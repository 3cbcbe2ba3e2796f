import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { sleep } from '../../shared/time/clock.ts';
import { describeOutages } from '../get/describe-outages.ts';
import { findLogs, type LogSource } from './find-logs.ts';
import { followLog } from './follow-log.ts';
import type { LogContext, Outcome } from './log-reader.ts';
import type { LogsPlan } from './plan-logs.ts';

/** The longest wait between lists of the pods. A new pod is read from its start, so this only delays its lines. */
const relistMs = 5000;

/**
 * Follows the logs of `first`, and of the pods that later lists bring. With a selector it goes on until the
 * signal aborts or no log can be read. With a name it ends once that pod is over in every cluster.
 */
export async function followLogs(
  context: LogContext,
  plan: LogsPlan,
  first: Answer,
): Promise<{ outcomes: Outcome[]; isCovered: boolean }> {
  const { clock, signal } = context;
  const listed = new Map<string, LogSource>();
  const open = new Map<string, Promise<void>>();
  /** What was last done about each listed log, and for which pod of that name. */
  const handled = new Map<string, { podUid?: string; step: 'waiting' | 'queued' | 'over' }>();
  const outcomes: Outcome[] = [];
  let missing = missingIn(first);
  let isBlind = false;

  function admit(source: LogSource): void {
    const { label, podUid, problem } = source;
    const known = handled.get(label);
    const step = known?.podUid === podUid ? known?.step : undefined;
    if (open.has(label) || step === 'over') return;
    const settle = (next: 'waiting' | 'queued' | 'over', line: string): void => {
      if (next !== step) context.report(line);
      handled.set(label, { podUid, step: next });
    };
    if (problem !== undefined) {
      settle('over', `warning: ${label} could not be read: ${problem}`);
      outcomes.push('none');
    } else if (source.state === 'waiting') {
      settle('waiting', `note: ${label} has not started yet`);
    } else if (open.size >= plan.maxOpen) {
      settle(
        'queued',
        `warning: ${label} is not followed until another log ends: --max-log-requests is ${plan.maxOpen}`,
      );
    } else {
      handled.delete(label);
      let lastUid = podUid;
      const current = (): LogSource | undefined => {
        lastUid = listed.get(label)?.podUid ?? lastUid;
        return listed.get(label);
      };
      const following = followLog(context, source, current).then((outcome) => {
        outcomes.push(outcome);
        open.delete(label);
        handled.set(label, { podUid: lastUid, step: 'over' });
      });
      open.set(label, following);
    }
  }

  function take(answer: Answer): void {
    const sources = findLogs(answer, plan);
    const before = missing;
    missing = missingIn(answer);
    const coverages = answer.clusters.map(({ coverage }) => coverage);
    for (const line of describeOutages(coverages.filter(({ name }) => !before.has(name))))
      context.report(line);
    for (const { name } of coverages)
      if (before.has(name) && !missing.has(name)) context.report(`note: ${name} is back`);

    // A cluster that did not answer still has its pods.
    for (const [label, { cluster }] of listed) if (!missing.has(cluster)) listed.delete(label);
    for (const source of sources) listed.set(source.label, source);
    for (const [label, { step }] of handled) {
      if (listed.has(label)) continue;
      handled.delete(label);
      if (step === 'over') continue;
      context.report(`warning: ${label} went before it was read`);
      outcomes.push('none');
    }
    for (const source of sources) admit(source);
  }

  async function relist(): Promise<void> {
    try {
      const answer = await context.fleet.list(plan.query);
      if (isBlind) context.report('note: pods can be listed again');
      isBlind = false;
      take(answer);
    } catch (error) {
      if (hasCode(error, 'Unauthorized', 'Forbidden', 'LoginFailed', 'Internal')) throw error;
      if (!isBlind)
        context.report(`warning: new pods cannot be seen for now: ${FedError.from(error).message}`);
      isBlind = true;
    }
  }

  const isCovered = (): boolean => missing.size === 0 && !isBlind;
  const pending = (): string[] =>
    [...handled.values()].map(({ step }) => step).filter((step) => step !== 'over');
  function isOver(): boolean {
    if (open.size > 0 || pending().length > 0 || !isCovered()) return false;
    const isAllRefused = listed.size > 0 && outcomes.every((outcome) => outcome === 'none');
    return plan.query.labelSelector === undefined || isAllRefused;
  }

  take(first);
  while (!isOver()) {
    await sleep(clock, Math.min(relistMs, context.timeoutMs / 2), signal);
    if (signal.aborted) break;
    await relist();
  }
  await Promise.all(open.values());
  for (const step of pending()) if (step === 'queued') outcomes.push('none');
  return { outcomes, isCovered: isCovered() };
}

function missingIn({ clusters }: Answer): Set<string> {
  return new Set(
    clusters.filter(({ coverage }) => coverage.state !== 'fresh').map(({ coverage }) => coverage.name),
  );
}
