import { sleep, systemClock } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';

/** Feels prompt to a person, and is a few small reads a second for an API server. */
const pollMs = 250;

/** The first value that `read` finds, or undefined once the time is up. Errors end the wait. */
export async function poll<T>(
  read: () => Promise<T | undefined>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<T | undefined> {
  const deadline = systemClock.now() + timeoutMs;
  for (;;) {
    const value = await read();
    if (value !== undefined || systemClock.now() >= deadline) return value;
    await sleep(systemClock, pollMs, signal);
    if (signal?.aborted) throw FedError.from(signal.reason, 'Cancelled');
  }
}
