import type { Answer } from '../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import type { Finding } from '../cli/results.ts';

/** An API server lists a namespace that does not exist as an empty one. The query must have had `verify`. */
export function findMisspeltNamespace({ clusters }: Answer, { namespace }: FleetQuery): Finding[] {
  const fresh = clusters.filter(({ coverage }) => coverage.state === 'fresh');
  const isAbsent = fresh.length > 0 && fresh.every(({ gaps }) => gaps.hasNamespace === false);
  if (!isAbsent || clusters.some(({ coverage }) => coverage.items > 0)) return [];
  const message = `the namespace "${namespace}" exists in no cluster that answered; see them with: kubectl fed get ns`;
  return [{ kind: fresh.length === clusters.length ? 'error' : 'warning', message }];
}
