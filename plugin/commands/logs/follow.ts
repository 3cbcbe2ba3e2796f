/**
 * `logs -f`. `followLogs` lists the pods again and again, and starts a `followLog` for each new log, which keeps one
 * stream open through outages. Whatever cannot be followed is reported, and counts against the result.
 */
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { sleep } from '../../../shared/base/runtime.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { Status } from '../../../shared/kube/objects.ts';
import { describeOutages } from '../../output/coverage.ts';
import { findLogs, type LogSource, type LogsPlan } from './plan.ts';
import { LogReader } from './reader.ts';
import { limitBytes, type LogContext, type LogResult, renewal } from './request.ts';

/** `over` was read to its end. `refused` cannot be read, though its pod exists. */
type Step = 'waiting' | 'queued' | 'over' | 'refused';

const isPending = (step: Step): boolean => step === 'waiting' || step === 'queued';

/** The longest wait between lists of the pods. A new pod is read from its start, so this only delays its lines. */
const relistMs = 5000;
/** The wait before the next request. It grows while requests bring no lines, as with a container in a crash loop. */
const idleBackoff: Backoff = { initialMs: 250, maxMs: 4000 };

/**
 * Follows the logs of `first`, and of the pods that later lists bring. With a selector it goes on until the
 * signal aborts or no log can be read. With a name it ends once that pod is over in every cluster.
 */
export async function followLogs(
  context: LogContext,
  plan: LogsPlan,
  first: Answer,
): Promise<{ results: LogResult[]; isCovered: boolean }> {
  const { clock, signal } = context;
  const listed = new Map<string, LogSource>();
  const open = new Map<string, Promise<void>>();
  /** What was last done about each listed log, and for which pod of that name. */
  const handled = new Map<string, { podUid?: string; step: Step }>();
  /** Logs that left the selection. If one comes back, it goes on where it stopped. */
  const deselected = new Map<string, { own: LogContext; reader: LogReader }>();
  const results: LogResult[] = [];
  /** Every cluster that a list has named. */
  const seen = new Set<string>();
  let missing = missingIn(first);
  let isListFailing = false;

  function admit(source: LogSource): void {
    const { label, podUid, problem } = source;
    const known = handled.get(label);
    const step = known?.podUid === podUid ? known?.step : undefined;
    if (open.has(label) || (step && !isPending(step))) return;
    const settle = (next: Step, line: string): void => {
      if (next !== step) context.report(line);
      handled.set(label, { podUid, step: next });
    };
    if (problem !== undefined) {
      settle('refused', `warning: ${label} could not be read: ${problem}`);
      results.push('none');
    } else if (source.state === 'waiting') {
      settle('waiting', `note: ${label} has not started yet`);
    } else if (open.size >= plan.maxOpen) {
      settle(
        'queued',
        `warning: ${label} is not followed until another log ends: --max-log-requests is ${plan.maxOpen}`,
      );
    } else {
      handled.delete(label);
      open.set(label, follow(source));
    }
  }

  async function follow(source: LogSource): Promise<void> {
    const { label, cluster } = source;
    let { podUid } = source;
    const current = (): LogSource | undefined => {
      podUid = listed.get(label)?.podUid ?? podUid;
      return missing.get(cluster) === 'Unlisted' ? undefined : listed.get(label);
    };
    const key = (): string => `${label} ${podUid}`;
    const { own = limitBytes(context), reader = new LogReader(own, source) } = deselected.get(key()) ?? {};
    deselected.delete(key());
    const { result, end } = await followLog(own, source, current, reader);
    results.push(result);
    open.delete(label);
    if (end === 'deselected') deselected.set(key(), { own, reader });
    else handled.set(label, { podUid, step: end });
  }

  function applyList(answer: Answer): void {
    const sources = findLogs(answer, plan);
    const before = missing;
    missing = missingIn(answer);
    const coverages = answer.clusters.map(({ coverage }) => coverage);
    for (const line of describeOutages(coverages.filter(({ name }) => !before.has(name))))
      context.report(line);
    // A list leaves out the clusters that the user may not see, which says nothing about their pods.
    const named = new Set(coverages.map(({ name }) => name));
    for (const name of seen) {
      if (named.has(name)) continue;
      if (before.get(name) !== 'Unlisted')
        context.report(
          `warning: ${name} is no longer listed: your right to it is gone, or it is no longer selected`,
        );
      missing.set(name, 'Unlisted');
    }
    for (const name of named) {
      seen.add(name);
      if (before.has(name) && !missing.has(name)) context.report(`note: ${name} is back`);
    }

    // A cluster that did not answer still has its pods.
    for (const [label, { cluster }] of listed) if (!missing.has(cluster)) listed.delete(label);
    for (const source of sources) listed.set(source.label, source);
    for (const [label, { step }] of handled) {
      if (listed.has(label)) continue;
      handled.delete(label);
      if (!isPending(step)) continue;
      context.report(`warning: ${label} went before it was read`);
      results.push('none');
    }
    for (const source of sources) admit(source);
  }

  async function relist(): Promise<void> {
    try {
      const answer = await context.fleet.list(plan.query);
      if (isListFailing) context.report('note: pods can be listed again');
      isListFailing = false;
      applyList(answer);
    } catch (error) {
      if (hasCode(error, 'Unauthorized', 'Forbidden', 'LoginFailed', 'Internal')) throw error;
      if (!isListFailing)
        context.report(`warning: new pods cannot be seen for now: ${FedError.from(error).message}`);
      isListFailing = true;
    }
  }

  function isOver(): boolean {
    if (open.size > 0 || isListFailing) return false;
    // The command waits out an outage, but a refusal is final.
    if ([...missing.values()].some((reason) => reason !== 'Forbidden' && reason !== 'Unlisted')) return false;
    const isAwaited = ([label, { step }]: [string, { step: Step }]): boolean =>
      isPending(step) && !missing.has(listed.get(label)?.cluster ?? '');
    if ([...handled].some(isAwaited)) return false;
    if (plan.query.labelSelector === undefined || missing.size === seen.size) return true;
    return listed.size > 0 && [...handled.values()].every(({ step }) => step === 'refused');
  }

  // The wait does not grow after a failure. Its jitter keeps commands that failed together from retrying together.
  const maxMs = Math.min(relistMs, context.timeoutMs / 2);
  applyList(first);
  while (!isOver()) {
    await sleep(clock, backoffMs({ initialMs: maxMs, maxMs, jitter: 0.2 }, 0), signal);
    if (signal.aborted) break;
    await relist();
  }
  await Promise.all(open.values());
  for (const { step } of handled.values()) if (step === 'queued') results.push('none');
  return { results, isCovered: missing.size === 0 && !isListFailing };
}

function missingIn({ clusters }: Answer): Map<string, ClusterCoverage['reason'] | 'Unlisted'> {
  const missing = clusters.map(({ coverage }) => coverage).filter(({ state }) => state !== 'fresh');
  return new Map(missing.map(({ name, reason }) => [name, reason]));
}

interface Followed {
  result: LogResult;
  /** Unless it is `over`, its pod still exists. */
  end: 'over' | 'refused' | 'deselected';
}

/** `current` returns the log as it was last listed, or undefined once it is no longer listed. */
export async function followLog(
  context: LogContext,
  source: LogSource,
  current: () => LogSource | undefined,
  reader = new LogReader(context, source),
): Promise<Followed> {
  const { clock, signal } = context;
  /** `ended` is a stream that its node ended. `polling` is a node that keeps failing in a way already reported. */
  let link = 'new' as 'new' | 'up' | 'ended' | 'broken' | 'polling';
  let nodeError: string | undefined;
  let listed = source;
  const say = (level: string, text: string): void => context.report(`${level}: ${source.label} ${text}`);
  const onAlive = (): void => {
    if (link === 'broken') say('note', 'is back, and goes on where it stopped');
    link = 'up';
  };
  const close = async (end: Followed['end'], level: 'note' | 'warning', text: string): Promise<Followed> => {
    const result = await reader.close(level === 'note');
    say(level, text);
    return { result, end };
  };
  const gone = (): Promise<Followed> =>
    link === 'ended' && !reader.isBehind(listed)
      ? close('over', 'note', 'is gone')
      : close('over', 'warning', 'went while it could not be read, so its last lines may be missing');

  for (let idleRounds = 0; !signal.aborted; idleRounds++) {
    const isListed = current() !== undefined;
    listed = current() ?? listed;
    const isLast = !isListed || listed.state === 'finished';
    const { printed } = reader;
    try {
      if (isLast) {
        await reader.finish(listed);
        return await (isListed
          ? close('over', 'note', 'has finished')
          : close('deselected', 'note', 'is no longer selected'));
      }
      if (await reader.follow(listed, onAlive)) {
        onAlive();
        link = 'ended';
      }
    } catch (failure) {
      if (signal.aborted) break;
      if (failure === renewal) {
        onAlive();
        idleRounds = 0;
        continue;
      }
      const error = FedError.from(failure);
      if (isPodAbsent(error)) return await gone();
      const isLost = isLast && hasCode(error, 'BadRequest', 'NotFound', 'UnexpectedAnswer');
      if (isLost || error.code === 'Forbidden')
        return await close('refused', 'warning', `could not be read: ${error.message}`);
      if (!isListed) return await gone();
      const isKnown = link !== 'broken' && error.message === nodeError;
      if (link !== 'broken' && !isKnown)
        say('warning', `is interrupted, and will be resumed: ${error.message}`);
      link = isKnown ? 'polling' : 'broken';
      if (error.code === 'UnexpectedAnswer') nodeError = error.message;
    }
    if (reader.printed > printed) idleRounds = 0;
    await sleep(clock, backoffMs(idleBackoff, idleRounds), signal);
  }
  return { result: await reader.close(link !== 'broken'), end: 'over' };
}

/** A kubelet and the hub also answer 404, about things other than the pod. */
function isPodAbsent({ code, cause }: FedError): boolean {
  return code === 'NotFound' && (cause as Status | undefined)?.details?.kind === 'pods';
}
