import type { Clock } from '../../../shared/base/clock.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import type { LogSource } from './find-logs.ts';
import type { LogText } from './format-lines.ts';
import type { LogRange } from './plan-logs.ts';

/** What the readers of all logs share. */
export interface LogContext {
  fleet: Pick<SelectedFleet, 'get' | 'list'>;
  clock: Clock;
  /** How long a cluster may make no progress. */
  timeoutMs: number;
  signal: AbortSignal;
  range: LogRange;
  timestamps?: boolean;
  /** The moment, on the clock, from which `range` counts back. */
  startedAt: number;
  write(source: LogSource, text: LogText): Promise<void>;
  report(line: string): void;
}

/** `none` could not be read at all. `part` was cut, or may have a gap. */
export type LogResult = 'whole' | 'part' | 'none';
