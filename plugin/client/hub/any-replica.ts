/**
 * Gets a repeatable request past a dead replica. Its address can stay in the hub's Service for a minute, and the control
 * plane's aggregator then answers 503 or hangs. The plugin cannot choose a replica, so it asks again.
 *
 * - After a 503 or a cut, the next attempt starts at once.
 * - After a short silence, the next attempt starts beside the silent one. That one stays open, as it may only be slow.
 * - An attempt that is heard ends those that started after it, so the hub does not keep working on two.
 * - Only one attempt's result is returned. An attempt must therefore have no effect that the user sees.
 */
import { formatSeconds } from '../../../shared/base/duration.ts';
import { errorCodes, FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { hedge, type HedgedAttempt } from '../../../shared/base/hedge.ts';
import { abortable, type Clock, Scope, whenQuiet } from '../../../shared/base/runtime.ts';
import type { Status } from '../../../shared/kube/objects.ts';

/** A replica begins each answer at once, so this is a few round trips of a long link. */
export const hubSignMs = 1000;
/** An answer from a member begins only when the member's does, and one command may wait for thousands of them. */
export const memberSignMs = 3000;
/** Each silent attempt makes the next wait longer by this factor, so a hub that is only busy gets few. */
const slowdown = 1.25;
/** An answer that has begun may pause for this long. Asking again then costs the hub a whole read. */
export const pauseMs = 3000;
/** A link or a query that breaks every answer must not hold the user for ever. */
const maxAnswers = 3;
/** With one of two replicas dead, this many 503s in a row happen once in 4,000 requests. */
const maxUnavailable = 12;
/** Where each 503 takes long, fewer are enough, so that a hub that is down is still named promptly. */
const slowUnavailable = { count: 4, afterMs: 2000 };

/** It calls `onHeard` for each sign of life. The signal of the attempt that succeeds lasts as long as the caller's. */
export type Attempt<T> = (signal: AbortSignal, onHeard: () => void) => Promise<T>;

interface AskOptions {
  clock: Clock;
  signal: AbortSignal;
  /** How long to wait for an attempt's first sign of life before starting another. */
  firstSignMs: number;
  /** Fails with `Timeout` when no attempt has been heard for this long. */
  silenceMs: number;
  host: string;
}

export async function askAnyReplica<T>(attempt: Attempt<T>, options: AskOptions): Promise<T> {
  const { clock, signal, firstSignMs, silenceMs, host } = options;
  const unavailableAt: number[] = [];
  /** The attempts that were heard or cut. */
  let answers = 0;
  let heardAt = clock.now();
  const life = new Scope(signal);
  const timeOut = (): void =>
    life.abort(new FedError('Timeout', `no answer from ${host} in ${formatSeconds(silenceMs)}`));
  const cancelTimeout = whenQuiet(clock, silenceMs, () => heardAt, timeOut);

  async function listening(self: HedgedAttempt): Promise<T> {
    let isHeard = false;
    try {
      return await attempt(self.signal, () => {
        if (!isHeard) answers++;
        [isHeard, heardAt] = [true, clock.now()];
        self.lead('later', pauseMs);
      });
    } catch (error) {
      if (!isHeard && hasCode(error, 'ConnectionLost')) answers++;
      throw error;
    }
  }

  try {
    const answer = hedge(listening, {
      clock,
      signal: life.signal,
      mayStart() {
        const isLate = clock.now() - (unavailableAt[0] ?? Infinity) >= slowUnavailable.afterMs;
        return (
          answers < maxAnswers && unavailableAt.length < (isLate ? slowUnavailable.count : maxUnavailable)
        );
      },
      aloneMs: ({ running }) => firstSignMs * slowdown ** (running - 1),
      onFailure(error, isOldest) {
        const isUnavailable = isReplicaUnavailable(error);
        if (isUnavailable) unavailableAt.push(clock.now());
        if (isUnavailable || error.code === 'ConnectionLost') return 'retry';
        // An extra attempt may meet a limit or a fault that the earlier one has passed.
        return !isOldest && hasCode(error, 'Throttled', 'Timeout', ...networkCodes) ? 'wait' : 'fail';
      },
    });
    return await abortable(answer, life.signal);
  } finally {
    cancelTimeout();
  }
}

/** A 503 in which the hub names a cluster's fault is an answer, and every replica would give the same. */
function isReplicaUnavailable(error: FedError): boolean {
  const { reason } = (error.cause as Status | undefined) ?? {};
  const isAboutCluster = reason !== 'Unavailable' && errorCodes.some((code) => code === reason);
  return error.code === 'Unavailable' && !isAboutCluster && !isPlaneStarting(error);
}

/**
 * Until an API server has set up its aggregated APIs, it answers for them with a 503 that says when to retry. A 503 of
 * the hub, or of the aggregator about the hub, never does. Asking `/readyz` afterwards could find the start over.
 */
export function isPlaneStarting(failure: unknown): boolean {
  const { code, cause } = FedError.from(failure);
  return code === 'Unavailable' && (cause as Status | undefined)?.details?.retryAfterSeconds !== undefined;
}
