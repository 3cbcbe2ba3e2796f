import type { ClusterCoverage } from '../../shared/fleet/coverage.ts';
import { formatAge } from '../../shared/time/format-age.ts';

/** How old each stale cluster's rows are, by the cluster's name. */
export function staleAges(clusters: Omit<ClusterCoverage, 'items' | 'reason'>[]): Map<string, string> {
  const times = clusters.flatMap(({ asOf }) => (asOf ? Date.parse(asOf) : []));
  // A 0.1.0 hub sends only times. A local clock that lags behind them must not make old rows look new.
  const now = Math.max(Date.now(), ...times);
  const stale = clusters.filter(({ state }) => state === 'stale');
  return new Map(
    stale.map(({ name, asOf, ageSeconds }) => {
      if (ageSeconds !== undefined) return [name, formatAge(ageSeconds * 1000)];
      return [name, asOf ? formatAge(now - Date.parse(asOf)) : '<unknown>'];
    }),
  );
}
