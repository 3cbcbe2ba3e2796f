import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';

export interface WaitOptions<T> {
  /** What is awaited, for the timeout's message. Defaults to the source text of the condition. */
  what?: string;
  /** Accepts a value. Defaults to "is truthy". */
  until?: (value: T) => boolean;
  timeoutMs?: number;
  intervalMs?: number;
  /** Ends the wait early, with the signal's reason as the error. */
  signal?: AbortSignal;
}

/**
 * Calls `read` until its value is accepted, and returns that value. A throw counts as "not yet".
 * The timeout reports the last value or error seen, and also ends a read that hangs.
 */
export async function waitFor<T>(read: () => T | Promise<T>, options: WaitOptions<T> = {}): Promise<T> {
  const { until = Boolean, timeoutMs = 60_000, intervalMs = 100, signal } = options;
  const timeout = AbortSignal.timeout(timeoutMs);
  let last: unknown = 'no answer';
  let stopWaiting = () => {};
  const stop = () => stopWaiting();
  timeout.addEventListener('abort', stop);
  signal?.addEventListener('abort', stop);
  try {
    while (!timeout.aborted && !signal?.aborted) {
      try {
        const stopped = new Promise<undefined>((resolve) => (stopWaiting = () => resolve(undefined)));
        const seen = await Promise.race([Promise.resolve(read()).then((value) => ({ value })), stopped]);
        if (!seen) break;
        if (until(seen.value)) return seen.value;
        last = seen.value;
      } catch (error) {
        last = error instanceof Error ? error.message : error;
      }
      await sleep(intervalMs);
    }
  } finally {
    signal?.removeEventListener('abort', stop);
  }
  signal?.throwIfAborted();
  const what = options.what ?? String(options.until ?? read);
  throw new Error(`waited ${timeoutMs / 1000}s for ${what}; last seen: ${inspect(last, { depth: 5 })}`);
}
