import { sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { Status } from '../../../shared/kube/objects.ts';
import type { LogSource } from './find-logs.ts';
import type { LogContext, LogResult } from './log-context.ts';
import { LogReader } from './log-reader.ts';
import { renewal } from './request-log.ts';

/** The wait before asking again. It doubles while requests bring nothing, as with a container in a crash loop. */
const pauseMs = { first: 250, longest: 4000 };

export interface Followed {
  result: LogResult;
  /** Unless it is `over`, its pod still exists. */
  end: 'over' | 'refused' | 'deselected';
}

/** Follows one log until it is over. `current` is the log as last listed, and undefined once it is not. */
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
    const longestMs = Math.min(pauseMs.first * 2 ** idleRounds, pauseMs.longest);
    // Spread, since a hub that restarts ends every stream at once.
    await sleep(clock, (longestMs * (1 + Math.random())) / 2, signal);
  }
  return { result: await reader.close(link !== 'broken'), end: 'over' };
}

/** A kubelet and a hub answer 404 too, of other things. */
function isPodAbsent({ code, cause }: FedError): boolean {
  return code === 'NotFound' && (cause as Status | undefined)?.details?.kind === 'pods';
}
