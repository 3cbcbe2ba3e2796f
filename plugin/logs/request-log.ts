import { FedError, hasCode } from '../../shared/fed-error.ts';
import { type ApiRequest, succeeded } from '../../shared/kube/api-client.ts';
import type { Clock } from '../../shared/time/clock.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import { Scope } from '../../shared/time/scope.ts';
import type { SelectedFleet } from '../selected-fleet.ts';
import type { LogSource } from './find-logs.ts';
import { type LogLine, splitLines } from './split-lines.ts';

export interface LogAccess {
  fleet: Pick<SelectedFleet, 'get' | 'list'>;
  clock: Clock;
  /** How long a cluster may make no progress. */
  timeoutMs: number;
  signal: AbortSignal;
}

export type LogQuery = NonNullable<ApiRequest['query']>;

/** A followed log may be silent for this many timeouts. Each renewal makes its kubelet scan the file. */
const quietTimeouts = 3;

/**
 * One request for a log. A quiet log and a dead connection look alike, so a followed one ends after a long
 * silence, for the caller to ask again.
 */
export async function* requestLog(
  { fleet, clock, timeoutMs, signal }: LogAccess,
  { cluster, path, container }: LogSource,
  query: LogQuery,
): AsyncGenerator<LogLine[]> {
  const late = (): string => `no answer in ${formatSeconds(timeoutMs)}`;
  using scope = new Scope(signal).setDeadline(clock, timeoutMs, late);
  const response = await fleet.get(cluster, {
    path,
    query: { ...query, container, timestamps: true },
    headers: { accept: 'application/json, */*' },
    signal: scope.signal,
  });
  const { body } = await succeeded(response);
  const silenceMs = query.follow ? quietTimeouts * timeoutMs : timeoutMs;
  try {
    scope.setDeadline(clock, silenceMs, late);
    for await (const lines of splitLines(body)) {
      // A slow reader is not the cluster's silence.
      scope.clearDeadline();
      yield lines;
      scope.setDeadline(clock, silenceMs, late);
    }
  } catch (error) {
    const isQuiet = query.follow === true && scope.signal.aborted && !signal.aborted;
    if (isQuiet) return;
    // The error names the nearest hop, which is seldom the one that failed.
    if (hasCode(error, 'ConnectionLost'))
      throw new FedError('ConnectionLost', 'its stream broke off on the way from its node', { cause: error });
    throw error;
  }
}
