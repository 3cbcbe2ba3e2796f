import { escapeText } from '../../../shared/base/escape-text.ts';
import { type Screen, screenOf } from '../../cli/screen.ts';
import { shortNames } from '../../client/fleet/selected-fleet.ts';
import type { ScannedCluster } from '../../client/scan.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import { staleAges } from '../../output/coverage.ts';
import { listSome } from '../../output/text.ts';
import type { Problem } from './group.ts';

/** More names than this would push the message out of a terminal. */
const maxNamesOnTerminal = 2;

/** Returns inert cells, the headers first. */
export function tabulateProblems(
  problems: Problem[],
  scanned: ScannedCluster[],
  options: { isWide: boolean; hasNamespace: boolean; clusterColumns: ClusterColumns; screen?: Screen },
): string[][] {
  const { isWide, hasNamespace, clusterColumns, screen = screenOf() } = options;
  const [labels, ages] = [shortNames(scanned.map(({ name }) => name)), staleAges(scanned)];
  const labelOf = (name: string): string => labels.get(name) ?? name;
  const list = (names: string[]): string =>
    screen.width < Infinity ? listSome(names, isWide ? Infinity : maxNamesOnTerminal) : names.join(',');
  const hasStale = problems.some(({ clusters, staleClusters }) => staleClusters.length === clusters.length);

  const headers = [
    'REASON',
    ...(hasNamespace ? ['NAMESPACE'] : []),
    'NAME',
    'COUNT',
    ...clusterColumns.headers,
    'CLUSTERS',
    ...(hasStale ? ['STALE'] : []),
    ...(isWide ? ['EXAMPLE'] : []),
    'MESSAGE',
  ];
  const rows = problems.map((problem) => {
    const { reason, kind, namespace, name, count, clusters, staleClusters, example, message } = problem;
    // A row that is confirmed anywhere must not look faint, so its stale clusters are marked among the others.
    const isStale = staleClusters.length === clusters.length;
    const marked = clusters.map(
      (each) => labelOf(each) + (!isStale && staleClusters.includes(each) ? '(stale)' : ''),
    );
    const staleFor = isStale
      ? list([...new Set(clusters.map((each) => ages.get(each) ?? '<unknown>'))])
      : '<none>';
    return [
      reason,
      ...(hasNamespace ? [namespace || '<none>'] : []),
      `${kind.toLowerCase()}/${kind === 'Cluster' ? labelOf(name) : name}`,
      `${count}`,
      ...clusterColumns.cellsOf(clusters),
      list(marked),
      ...(hasStale ? [staleFor] : []),
      ...(isWide ? [example] : []),
      message,
    ].map(escapeText);
  });
  return [headers, ...rows];
}
