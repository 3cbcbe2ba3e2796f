import { FedError, hasCode, networkCodes } from '../base/errors.ts';
import { Scope } from '../base/runtime.ts';
import { type Clock, formatSeconds, sleep } from '../base/time.ts';
import type { ListEvent, Member, WatchEvent, WatchRequest } from './member.ts';

export type FollowEvent =
  /** A whole list follows, to take the place of all that is known. A `restart` or `lost` voids it. */
  | { type: 'listing' }
  | Exclude<ListEvent, { type: 'progress' }>
  | { type: 'listed'; resourceVersion: string }
  | WatchEvent
  /** What is known is stale until the next `listed` or `synced`. Repeated for each attempt that fails. */
  | { type: 'lost'; error: FedError; canResume: boolean };

export interface Following {
  member: Member;
  /** With a resource version it resumes there, and otherwise it starts with a list. */
  request: Omit<WatchRequest, 'resourceVersion'> & { resourceVersion?: string };
  clock: Clock;
  signal: AbortSignal;
  /** Waits before the next attempt, after this many failed in a row. */
  pause?: (failures: number) => Promise<void>;
}

/** Short enough that a cluster that is back shows at once. Asking one that is known to be down costs nothing. */
const maxPauseMs = 2000;
/** A member whose watches expire at once is not listed more often than this. */
const minListEveryMs = 1000;

/** The jittered wait after this many failures in a row. */
export function retryPauseMs(failures: number): number {
  return Math.min(100 * 2 ** failures, maxPauseMs) * (1 - Math.random() / 2);
}

/**
 * Keeps up with one list on one member until the signal aborts, through any failure. It resumes where it can,
 * and lists again where it cannot. Changes come in the member's order, and none comes twice.
 */
export async function* followList(following: Following): AsyncGenerator<FollowEvent> {
  const { member, request, clock, signal } = following;
  const { pause = (failures) => sleep(clock, retryPauseMs(failures), signal) } = following;
  let { resourceVersion } = request;
  let listedAt = -Infinity;
  for (let failures = 0; ;) {
    signal.throwIfAborted();
    try {
      if (resourceVersion === undefined) {
        listedAt = clock.now();
        resourceVersion = yield* listWhole(following);
      }
      for await (const event of member.watch({ ...request, resourceVersion }, signal)) {
        resourceVersion = event.resourceVersion;
        if (event.type === 'synced') failures = 0;
        yield event;
      }
      throw new FedError('ProtocolError', 'its agent ended a watch without a cause');
    } catch (error) {
      signal.throwIfAborted();
      // After any other failure, the member decides by the version's mark whether it can resume.
      if (hasCode(error, 'Expired', 'ClonedCluster', 'APIServerDown', 'ContextUnreachable', ...networkCodes))
        resourceVersion = undefined;
      if (hasCode(error, 'Expired')) {
        await sleep(clock, listedAt + minListEveryMs - clock.now(), signal);
        continue;
      }
      yield { type: 'lost', error: FedError.from(error), canResume: resourceVersion !== undefined };
      await pause(++failures);
    }
  }
}

async function* listWhole({
  member,
  request,
  clock,
  signal,
}: Following): AsyncGenerator<FollowEvent, string> {
  const { timeoutMs } = request;
  using scope = new Scope(signal);
  const expectProgress = (): Scope =>
    scope.setDeadline(clock, timeoutMs, () => `no progress for ${formatSeconds(timeoutMs)}`);
  let resourceVersion: string | undefined;
  yield { type: 'listing' };
  expectProgress();
  for await (const event of member.list(request, scope.signal)) {
    scope.clearDeadline();
    if (event.type === 'page') resourceVersion = event.resourceVersion;
    if (event.type !== 'progress') yield event;
    expectProgress();
  }
  scope.clearDeadline();
  if (!resourceVersion) throw new FedError('BadRequest', `${request.resource.plural} cannot be watched`);
  yield { type: 'listed', resourceVersion };
  return resourceVersion;
}
