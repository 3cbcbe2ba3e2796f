import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { Status } from '../../shared/kube/objects.ts';
import { sleep } from '../../shared/time/clock.ts';
import type { LogSource } from './find-logs.ts';
import { type LogContext, LogReader, type Outcome } from './log-reader.ts';

/** The wait before asking again. It doubles while requests bring nothing, as with a container in a crash loop. */
const pauseMs = { first: 250, longest: 4000 };

/** Follows one log until it is over. `current` is the log as last listed, and undefined once it is not. */
export async function followLog(
  context: LogContext,
  source: LogSource,
  current: () => LogSource | undefined,
): Promise<Outcome> {
  const { clock, signal } = context;
  const reader = new LogReader(context, source);
  let link: 'new' | 'up' | 'broken' = 'new';
  const say = (level: string, text: string): void => context.report(`${level}: ${source.label} ${text}`);
  const onAlive = (): void => {
    if (link === 'broken') say('note', 'is back, and goes on where it stopped');
    link = 'up';
  };
  const outcome = (isWhole: boolean): Outcome => {
    if (isWhole) return reader.gaps > 0 ? 'part' : 'whole';
    return reader.printed > 0 ? 'part' : 'none';
  };
  const gone = (): Outcome => {
    if (link === 'up') say('note', 'is gone');
    else say('warning', 'went while it could not be read, so its last lines may be missing');
    return outcome(link === 'up');
  };

  for (let idleRounds = 0; !signal.aborted; idleRounds++) {
    const state = current()?.state;
    if (state === undefined) return gone();
    const { printed } = reader;
    try {
      if (state === 'finished') {
        await reader.finish();
        say('note', 'has finished');
        return outcome(true);
      }
      await reader.follow(onAlive);
    } catch (failure) {
      if (signal.aborted) break;
      const error = FedError.from(failure);
      if (isPodAbsent(error)) return gone();
      const isLost = state === 'finished' && hasCode(error, 'BadRequest', 'NotFound', 'UnexpectedAnswer');
      if (isLost || error.code === 'Forbidden') {
        say('warning', `could not be read: ${error.message}`);
        return outcome(false);
      }
      if (link !== 'broken') say('warning', `is interrupted, and will be resumed: ${error.message}`);
      link = 'broken';
    }
    if (reader.printed > printed) idleRounds = 0;
    const longestMs = Math.min(pauseMs.first * 2 ** idleRounds, pauseMs.longest);
    // Spread, since a hub that restarts ends every stream at once.
    await sleep(clock, (longestMs * (1 + Math.random())) / 2, signal);
  }
  return outcome(link !== 'broken');
}

/** A kubelet and a hub answer 404 too, of other things. */
function isPodAbsent({ code, cause }: FedError): boolean {
  return code === 'NotFound' && (cause as Status | undefined)?.details?.kind === 'pods';
}
