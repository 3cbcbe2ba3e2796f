import type { Clock } from './clock.ts';

/** Calls back `ms` after the later of now and `lastAt()`. Returns the function that cancels the call. */
export function whenQuiet(clock: Clock, ms: number, lastAt: () => number, call: () => void): () => void {
  let cancel = clock.after(ms, look);
  function look(isSecondLook = false): void {
    const left = lastAt() + ms - clock.now();
    if (left > 0) cancel = clock.after(left, look);
    // After a stall of this process, timers run before the bytes that wait in a socket are read.
    else if (!isSecondLook) cancel = clock.after(1, () => look(true));
    else call();
  }
  return () => cancel();
}
