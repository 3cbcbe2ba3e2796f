import { parseDuration } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';

/** The longest that a stream stays open, which bounds how long it can outlast a revoked login. */
export const defaultMaxSession = '4h';

const shortestMs = 1000;
/** A week. A timer cannot hold more than 24 days. */
const longestMs = 168 * 3_600_000;

/** Reads `init --max-session`, in milliseconds. */
export function parseMaxSession(text: string): number {
  const ms = parseDuration(text, '--max-session');
  if (ms >= shortestMs && ms <= longestMs) return ms;
  throw new FedError('Usage', `--max-session must be from 1s to 168h, not ${text}`);
}
