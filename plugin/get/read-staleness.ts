import { FedError } from '../../shared/fed-error.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { parseDuration } from '../../shared/time/duration.ts';

/** Long enough for an outage that began the night before. */
const defaultMaxStale = '24h';

/** Which last-known rows a query takes. A format that cannot mark them gets them only on request. */
export function readStaleness(
  { maxStale, cached, contexts }: { maxStale?: string; cached?: boolean; contexts?: unknown },
  canMark: boolean,
): Pick<FleetQuery, 'maxStaleMs' | 'cached'> {
  const maxStaleMs = parseDuration(maxStale ?? (canMark || cached ? defaultMaxStale : '0'), '--max-stale');
  if (cached && maxStaleMs === 0) {
    throw new FedError(
      'Usage',
      '--cached asks for last-known rows and --max-stale 0 forbids them; leave one out',
    );
  }
  if (cached && contexts !== undefined) {
    throw new FedError('Usage', "--cached reads the hub's memory and --contexts uses no hub; leave one out");
  }
  return { maxStaleMs, cached };
}
