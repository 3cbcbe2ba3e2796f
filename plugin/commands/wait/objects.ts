/**
 * Waits for objects. The watch only says when to look: an open watch on a link that has died silently goes on showing
 * the last good state, so every result comes from a live read.
 */
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Notifier, Scope } from '../../../shared/base/runtime.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { decide, type Standings, type Survey, unknownStanding } from './standing.ts';
import type { Task } from './task.ts';
import { Tracker } from './tracker.ts';

/** A cluster that is down, and that `--min-clusters` can do without, gets this long to answer after all. */
const sparedMs = 500;
/** The pause after a read that has not borne the watch out, unless the watch brings news first. */
export const rereadMs = 1000;
/** A controller withdraws the failure of a rollout that was rolled back well within this time. */
export const clearingMs = 3000;

export async function waitForObjects(
  fleet: Pick<SelectedFleet, 'list' | 'watch'>,
  query: FleetQuery,
  task: Task,
): Promise<Survey> {
  const { clock, minClusters } = task;
  const tracker = new Tracker(query, task);
  if (task.timeoutMs === 0) return tracker.survey(await fleet.list(query));

  using watching = new Scope();
  using waiting = new Scope().setDeadline(clock, task.timeoutMs);
  const changes = new Notifier();
  let changeCount = 0;
  let watchFailure: FedError | undefined;

  async function follow(): Promise<void> {
    for await (const event of fleet.watch(query, () => tracker.view.position(), watching.signal)) {
      if (watching.signal.aborted) return;
      if (tracker.take(event)) changeCount++;
      const { current } = tracker;
      // Before a cluster has answered, its login may be showing a prompt.
      if (current?.standings.some(({ reason }) => reason !== 'NoAnswer')) task.onProgress(current);
      changes.notify();
    }
  }

  /** Returns false if `holds` did not come true in `ms`, or before the wait was over. */
  async function until(holds: () => boolean, ms?: number): Promise<boolean> {
    using scope = new Scope(waiting.signal);
    if (ms !== undefined) scope.setDeadline(clock, ms);
    await changes.until(holds, scope.signal).catch(() => {});
    return !scope.signal.aborted;
  }

  async function read(timeoutMs: number): Promise<Survey> {
    tracker.beginRead();
    const answer = await fleet.list({ ...query, timeoutMs }).catch((error: unknown) => FedError.from(error));
    if (!(answer instanceof FedError)) return tracker.survey(answer);
    if (!tracker.current || hasCode(answer, 'Internal', 'Unauthorized', 'Forbidden')) throw answer;
    return unread(tracker.current, answer);
  }

  function isConfirmed(survey: Survey): boolean {
    const { result, isFinal } = decide(survey, minClusters);
    if (result !== 'Satisfied') return isFinal;
    // The same clusters must satisfy the watch and the read, and one may have joined meanwhile.
    const live = new Map(survey.standings.map((standing) => [standing.name, standing]));
    const standings = (tracker.current?.standings ?? []).map((watched) =>
      watched.state === 'Satisfied' ? (live.get(watched.name) ?? watched) : watched,
    );
    return decide({ standings, hidden: survey.hidden }, minClusters).result === 'Satisfied';
  }

  follow().catch((error: unknown) => {
    watchFailure = FedError.from(error);
    waiting.abort();
  });
  const watched = (): Standings => tracker.current ?? { standings: [], hidden: 0 };
  const looksOver = (): boolean => tracker.current !== undefined && decide(watched(), minClusters).isFinal;
  const mayClear = (): boolean => watched().standings.some((standing) => standing.mayClear);
  for (let reads = 0; await until(looksOver);) {
    const isSatisfied = decide(watched(), minClusters).result === 'Satisfied';
    if (!isSatisfied && mayClear() && (await until(() => !mayClear(), clearingMs))) continue;
    if (waiting.signal.aborted) break;
    const canSpare =
      isSatisfied && reads++ === 0 && watched().standings.some(({ state }) => state === 'Unknown');
    const seen = changeCount;
    const survey = await read(canSpare ? sparedMs : query.timeoutMs);
    if (watchFailure) break;
    if (isConfirmed(survey) || (waiting.signal.aborted && !canSpare)) return survey;
    if (!canSpare) await until(() => changeCount !== seen, rereadMs);
  }
  if (watchFailure) throw watchFailure;
  return await read(query.timeoutMs);
}

function unread({ standings, hidden }: Standings, { code, message }: FedError): Survey {
  // The hub refuses a selection that all its clusters have left.
  const reason = code === 'Usage' ? 'NotSelected' : 'HubUnreachable';
  const coverage = standings.map(({ name }) => ({ name, state: 'missing' as const, reason, message }));
  return { standings: coverage.map(unknownStanding), hidden, coverage, findings: [] };
}
