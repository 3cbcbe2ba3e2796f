/**
 * A dead replica's address can stay in a Service for a minute. It refuses its share of new connections, or swallows them
 * if its node is lost. So one failed connection proves nothing, and the agent tries others before it believes it.
 */
import { hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { hedge, type HedgedAttempt } from '../../../shared/base/hedge.ts';
import { type Clock, Scope } from '../../../shared/base/runtime.ts';

/**
 * This many run together, or follow each other at once. With one of two addresses dead, all of them miss the live one
 * once in 256 times.
 */
export const maxAttempts = 8;
/**
 * How long the first attempt runs alone: a multiple of what the last success took, within bounds. Later attempts get
 * half of it, so that on a quick route all have started before the shortest timeout.
 */
export const headStart = { factor: 3, minMs: 1000, maxMs: 4000 };

/** What a dead address causes, directly or through a load balancer, and what a replica says that cannot serve. */
const retriedCodes = [
  'ConnectionRefused',
  'ConnectionLost',
  'Unreachable',
  'UnexpectedAnswer',
  'HubDown',
] as const;

/** It must have a deadline of its own. It may call `commit` to end its rivals, and start no more unless it fails. */
type Attempt<T> = (signal: AbortSignal, commit: () => void) => Promise<T>;

/** Makes the attempts on one route, and remembers how slow that is. */
export class Attempts {
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  #headStartMs = headStart.minMs;
  /** Why the last round failed, if it did. */
  #failure: unknown;

  constructor(clock: Clock, signal: AbortSignal) {
    this.#clock = clock;
    this.#signal = signal;
  }

  /**
   * Settles as the first attempt that gets an answer does, and fails when the oldest times out or none is left.
   * `isHubUp` says whether the agent's other route works.
   */
  async run<T>(attempt: Attempt<T>, isHubUp = (): boolean => false): Promise<T> {
    const clock = this.#clock;
    using round = new Scope(this.#signal);
    const timed = async ({ signal, lead }: HedgedAttempt): Promise<T> => {
      const startedAt = clock.now();
      const result = await attempt(signal, () => lead('all'));
      const { factor, minMs, maxMs } = headStart;
      this.#headStartMs = Math.min(Math.max(factor * (clock.now() - startedAt), minMs), maxMs);
      this.#failure = undefined;
      return result;
    };
    let refusals = 0;
    return await hedge(timed, {
      clock,
      signal: round.signal,
      mayStart: (started) => started - refusals < maxAttempts,
      aloneMs: ({ started }) => {
        // A hub that is back from an outage has its whole fleet in its queue, which more connections would only
        // lengthen. But a timeout while the other route works points at dead addresses.
        const mayBeQueued = this.#failure && !(hasCode(this.#failure, 'Timeout') && isHubUp());
        return (mayBeQueued ? headStart.maxMs : this.#headStartMs) / (started === 1 ? 1 : 2);
      },
      onFailure(error, isOldest) {
        // A replica that refuses may be back long before an attempt that a lost node swallowed times out.
        if (hasCode(error, ...retriedCodes)) return ++refusals < maxAttempts ? 'retry' : 'later';
        // An open connection may still answer where no new one can be made.
        return !isOldest && hasCode(error, ...networkCodes, 'Timeout') ? 'wait' : 'fail';
      },
    }).catch((error: unknown) => {
      this.#failure = error;
      throw error;
    });
  }
}
