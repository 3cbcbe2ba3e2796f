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
  /** Each line is written on its own, with its stamp. */
  byLine?: boolean;
  skipsKubeletCheck?: boolean;
  /** The moment, on the clock, from which `range` counts back. */
  startedAt: number;
  write(source: LogSource, text: LogText): Promise<void>;
  report(line: string): void;
}

/**
 * Gives one log a context that ends after `--limit-bytes`. The node is not asked to cut the log, since it would count
 * stamps that are not printed, and a cut answer could not be told from a broken one.
 */
export function limitBytes(context: LogContext): LogContext {
  let room = context.range.limitBytes ?? Infinity;
  if (room === Infinity) return context;
  const full = new AbortController();
  return {
    ...context,
    signal: AbortSignal.any([context.signal, full.signal]),
    async write(source, text) {
      if (room <= 0) return;
      const bytes = text.bytes.slice(0, room);
      room -= bytes.length;
      if (room === 0) full.abort(new FedError('Cancelled', 'the log has reached --limit-bytes'));
      await context.write(source, { ...text, bytes, isLast: text.isLast === true || room === 0 });
    },
  };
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
  { fleet, clock, timeoutMs, signal, skipsKubeletCheck }: LogContext,
  { cluster, path, container }: LogSource,
  query: LogQuery,
  isCatchingUp = (): boolean => true,
): AsyncGenerator<LogLine[]> {
  const late = (): string => `no answer in ${formatSeconds(timeoutMs)}`;
  using life = new Scope(signal);
  using scope = new Scope(life.signal).setDeadline(clock, timeoutMs, late);
  const response = await fleet.get(cluster, {
    path,
    query: {
      timestamps: true,
      ...query,
      container,
      insecureSkipTLSVerifyBackend: skipsKubeletCheck || undefined,
    },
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
