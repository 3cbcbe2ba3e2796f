import { type Clock, sleep } from '../time/clock.ts';
import { Scope } from '../time/scope.ts';
import type { Hold } from './byte-budget.ts';

export const progressEveryMs = 250;

/** `Hold.queue` within a list. It reports progress meanwhile, so that the wait is not taken for a dead cluster. */
export async function* queueWithProgress(
  hold: Hold,
  needed: number,
  { clock, timeoutMs, signal }: { clock: Clock; timeoutMs: number; signal: AbortSignal },
): AsyncGenerator<{ type: 'progress' }, void> {
  using scope = new Scope(signal);
  const queued = hold.queue(needed, timeoutMs);
  const stop = (): void => scope.abort();
  queued.then(stop, stop);
  while (!scope.signal.aborted) {
    yield { type: 'progress' };
    await sleep(clock, progressEveryMs, scope.signal);
  }
  await queued;
}
