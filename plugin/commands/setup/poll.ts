import { FedError } from '../../../shared/base/errors.ts';
import { sleep, systemClock } from '../../../shared/base/time.ts';

/** This feels prompt to a person, and is only a few small reads a second for an API server. */
const pollMs = 250;

/** Reads until `isDone` accepts the value or the time is up, and returns the last value. An error ends the wait. */
export async function poll<T>(
  read: () => Promise<T>,
  isDone: (value: T) => boolean,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<T> {
  const deadline = systemClock.now() + timeoutMs;
  for (;;) {
    const value = await read();
    if (isDone(value) || systemClock.now() >= deadline) return value;
    await sleep(systemClock, pollMs, signal);
    if (signal?.aborted) throw FedError.from(signal.reason, 'Cancelled');
  }
}
