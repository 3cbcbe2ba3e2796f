import { formatAge } from '../../shared/base/duration.ts';
import { formatMoment } from '../../shared/base/moment.ts';
import { isExact } from '../../shared/fleet/coverage.ts';
import type { ClusterState } from '../cli/results.ts';
import { listClusters, listSome } from './text.ts';

type Group<T> = [T, ...T[]];

/** With more different messages than this for one reason, the lines would push the answer off the screen. */
const maxLinesPerReason = 3;

/**
 * Names every stale or missing cluster with its reason. Clusters with the same state and reason share a line. If
 * `details` says where to find them all, that line names only the first few. Otherwise only a terminal gets a
 * shortened list, and is told how to see the rest.
 */
export function describeOutages(clusters: ClusterState[], details?: string): string[] {
  const ages = staleAges(clusters.filter(({ asOf }) => asOf !== undefined));
  let isCut = false;
  const line = (group: Group<ClusterState>, message: string | undefined): string => {
    const [{ state, reason, at }] = group;
    const names = group.map(({ name }) => (ages.has(name) ? `${name} (${ages.get(name)} old)` : name));
    const listed = details ? listSome(names) : listClusters(names);
    isCut ||= !details && listed !== names.join(', ');
    const subject = `${listed} ${group.length > 1 ? 'are' : 'is'}`;
    const when = at ? ' for that moment' : '';
    const level = reason === 'Cached' ? 'note' : 'warning';
    return `${level}: ${subject} ${state}${when} (${reason})${message ? `: ${message}` : ''}`;
  };
  const behind = clusters.filter((cluster) => !isExact(cluster));
  const lines = groupBy(behind, ({ state, reason }) => `${state} ${reason}`).flatMap((sameReason) => {
    const groups = groupBy(sameReason, ({ message }) => message);
    if (groups.length <= maxLinesPerReason) return groups.map((group) => line(group, group[0].message));
    const [{ name, message }] = sameReason;
    return line(sameReason, `${name}: ${message} (${details ?? '-o json'} has each cluster's message)`);
  });
  return isCut ? [...lines, 'note: a pipe gets every name; add: 2>&1 | cat'] : lines;
}

/** The past moment that an answer is about, if any. */
export function momentOf(clusters: ClusterState[]): string | undefined {
  const at = clusters.find((cluster) => cluster.at)?.at;
  return at && formatMoment(Date.parse(at));
}

/** How much older than the moment in question each cluster's rows are, if they are older. */
export function staleAges(clusters: ClusterState[]): Map<string, string> {
  const times = clusters.flatMap(({ asOf }) => (asOf ? Date.parse(asOf) : []));
  // A 0.1.0 hub sends only times. A local clock that lags behind them must not make old rows look new.
  const now = Math.max(Date.now(), ...times);
  const stale = clusters.filter((cluster) => cluster.state === 'stale' && !isExact(cluster));
  return new Map(
    stale.map(({ name, asOf, ageSeconds }) => {
      if (ageSeconds !== undefined) return [name, formatAge(ageSeconds * 1000)];
      return [name, asOf ? formatAge(now - Date.parse(asOf)) : '<unknown>'];
    }),
  );
}

/** For a line on stderr, where a terminal gets a shortened list. */
export function namesOf(clusters: { name: string }[]): string {
  return listClusters([...new Set(clusters.map(({ name }) => name))]);
}

/** Node.js 20 has no `Map.groupBy`. */
export function groupBy<T>(items: T[], keyOf: (item: T) => unknown): Group<T>[] {
  const groups = new Map<unknown, Group<T>>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return [...groups.values()];
}
