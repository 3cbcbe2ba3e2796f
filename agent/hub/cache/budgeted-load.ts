/** Loads from the store within the memory budget for lists in flight. */
import { type Hold, progressEveryMs, queueWithProgress } from '../../../shared/base/budget.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Scope, sleep } from '../../../shared/base/runtime.ts';

export interface Waiting {
  clock: Clock;
  /** How long the wait may make no progress. */
  timeoutMs: number;
  signal: AbortSignal;
}

type Progress<Result> = AsyncGenerator<{ type: 'progress' }, Result>;

/** A load that may be awaited by several readers. `bytes` is how much it has read so far. */
export interface Load<Result> {
  result: Promise<Result>;
  bytes: number;
}

/** Nobody may wait while holding bytes, so a load that finds no room gives all back, queues, and starts again. */
export function startLoad<Result>(
  hold: Hold,
  queueMs: number,
  read: (reserve: (bytes: number) => void) => Promise<Result>,
): Load<Result> {
  const run = async (): Promise<Result> => {
    for (;;) {
      let [needed, hasRoom] = [0, true];
      try {
        const result = await read((bytes) => {
          load.bytes += bytes;
          if (!(hasRoom &&= hold.tryGrow((needed += bytes)))) throw noRoom;
        });
        hold.shrink(needed);
        return result;
      } catch (error) {
        if (hasRoom) throw error;
        await hold.queue(needed, queueMs);
      }
    }
  };
  const load: Load<Result> = { result: Promise.resolve().then(run), bytes: 0 };
  return load;
}

const noRoom = new FedError('Throttled', 'the memory for lists is in use');

/** Reports progress while the load advances, and fails with `Timeout` once it has stood still for too long. */
export async function* awaitLoad<Result>(
  load: Load<Result>,
  { clock, timeoutMs, signal }: Waiting,
): Progress<Result> {
  using scope = new Scope(signal);
  const stop = (): void => scope.abort();
  load.result.then(stop, stop);
  for (let [bytes, stillMs] = [load.bytes, 0]; ; bytes = load.bytes) {
    await sleep(clock, progressEveryMs, scope.signal);
    signal.throwIfAborted();
    if (scope.signal.aborted) return await load.result;
    // Rounds are counted, so that a stall of this process is not blamed on the store.
    stillMs = load.bytes === bytes ? stillMs + progressEveryMs : 0;
    if (stillMs >= timeoutMs) throw new FedError('Timeout', 'it is slow to answer');
    yield { type: 'progress' };
  }
}

/** Makes the hold exactly large enough, and waits for that if it must. */
export async function* resize(hold: Hold, bytes: number, waiting: Waiting): Progress<void> {
  if (!hold.tryGrow(bytes)) yield* queueWithProgress(hold, bytes, waiting);
  hold.shrink(bytes);
}
