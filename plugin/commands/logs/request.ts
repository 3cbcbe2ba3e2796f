import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { type Runtime, Scope, withIdleTimeout } from '../../../shared/base/runtime.ts';
import { type ApiRequest, succeeded } from '../../../shared/kube/transport.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { type LogLine, type LogText, splitLines } from './lines.ts';
import type { LogRange, LogSource } from './plan.ts';

export interface LogContext extends Pick<Runtime, 'clock' | 'signal'> {
  fleet: Pick<SelectedFleet, 'get' | 'list'>;
  timeoutMs: number;
  range: LogRange;
  timestamps?: boolean;
  /** The moment, on the clock, from which `range` counts back. */
  startedAt: number;
  write(source: LogSource, text: LogText): Promise<void>;
  report(line: string): void;
}

/** `none` could not be read at all. `part` was cut, or may have a gap. */
export type LogResult = 'whole' | 'part' | 'none';

export type LogQuery = NonNullable<ApiRequest['query']>;

/** A followed log may be silent for this many timeouts. */
const quietTimeouts = 3;
/** A login is checked only when a request begins, so no stream is kept longer than this. */
export const maxStreamMs = 4 * 60_000;

/** Thrown when the plugin itself ends a stream, for the caller to open the next at once. */
export const renewal = new FedError('Cancelled', 'the stream is due to be renewed');

/**
 * One request for a log. A quiet log and a dead connection look alike, so a followed one is renewed after a long
 * silence. While `isCatchingUp`, lines are due and a silence of one timeout is enough.
 */
export async function* requestLog(
  { fleet, clock, timeoutMs, signal }: LogContext,
  { cluster, path, container }: LogSource,
  query: LogQuery,
  isCatchingUp = (): boolean => true,
): AsyncGenerator<LogLine[]> {
  const late = (): string => `no answer in ${formatSeconds(timeoutMs)}`;
  using life = new Scope(signal);
  using scope = new Scope(life.signal).setDeadline(clock, timeoutMs, late);
  const response = await fleet.get(cluster, {
    path,
    query: { timestamps: true, ...query, container },
    headers: { accept: 'application/json, */*' },
    signal: scope.signal,
  });
  const { body } = await succeeded(response);
  // The deadline is jittered, so that the streams of one command are not all renewed together.
  if (query.follow) life.setDeadline(clock, maxStreamMs * (1 - Math.random() / 4), () => renewal.message);

  const ms = (): number => timeoutMs * (isCatchingUp() ? 1 : quietTimeouts);
  try {
    yield* splitLines(withIdleTimeout(body, { scope, clock, ms, describe: late }));
  } catch (error) {
    if (query.follow && scope.signal.aborted && !signal.aborted) throw renewal;
    // The error names the nearest hop, which is seldom the one that failed.
    if (hasCode(error, 'ConnectionLost'))
      throw new FedError('ConnectionLost', 'its stream broke off on the way from its node', { cause: error });
    throw error;
  }
}
