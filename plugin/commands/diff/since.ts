/** `diff --since` compares each cluster's object with its own past, and groups the clusters that changed alike. */
import type { Manifest } from '../../../shared/api/placement.ts';
import { formatMoment } from '../../../shared/base/moment.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import { type ClusterCoverage, isExact } from '../../../shared/fleet/coverage.ts';
import { fingerprintOf, formatPath } from '../../../shared/kube/compare-fields.ts';
import { compareOverTime, type FieldValue } from '../../../shared/placement/compare-copies.ts';
import type { Finding } from '../../cli/results.ts';
import { groupBy } from '../../output/coverage.ts';
import { countOf } from '../../output/text.ts';
import { type Comparison, type Group, readCopies } from './comparison.ts';

export interface Change {
  /** `replaced` is another object of the same name, and `absent` means that there was none at either time. */
  type: (typeof changeTypes)[number];
  fields: { path: string; isOrder?: true; before: FieldValue; after: FieldValue }[];
}

const changeTypes = ['modified', 'replaced', 'created', 'deleted', 'unchanged', 'absent'] as const;

export interface Evolution {
  sinceMs: number;
  /** The differences come first. A missing cluster is in no group. */
  groups: (Change & { clusters: Group })[];
  /** Each cluster is as good as the worse of its two sides. */
  clusters: ClusterCoverage[];
  hidden: number;
  result: Comparison['result'];
}

const isDifference = ({ type }: Change): boolean => type !== 'unchanged' && type !== 'absent';

export function compareWithPast(before: Answer, after: Answer, sinceMs: number): Evolution {
  // Reading a damaged page makes its cluster missing, so the objects are read before the coverage.
  const [olds, news] = [objectsOf(before), objectsOf(after)];
  const earlier = new Map(before.clusters.map(({ coverage }) => [coverage.name, coverage]));
  const later = new Map(after.clusters.map(({ coverage }) => [coverage.name, coverage]));
  const clusters = [...new Set([...later.keys(), ...earlier.keys()])]
    .sort()
    .map((name) =>
      worseOf(earlier.get(name) ?? unselected(name), later.get(name) ?? unselected(name), sinceMs),
    );
  const changes = clusters
    .filter(({ state }) => state !== 'missing')
    .map((cluster) => ({ cluster, change: changeOf(olds.get(cluster.name), news.get(cluster.name)) }));
  const groups = groupBy(changes, ({ change }) => fingerprintOf(change))
    .map((same) => ({ ...same[0].change, clusters: same.map(({ cluster }) => cluster) }))
    .sort(
      (a, b) =>
        changeTypes.indexOf(a.type) - changeTypes.indexOf(b.type) || b.clusters.length - a.clusters.length,
    );
  const hidden = Math.max(before.hidden, after.hidden);
  // A stale side is of another time than the one in question, so it proves neither a change nor that there was none.
  const isDifferent = groups.some((group) => isDifference(group) && group.clusters.some(isExact));
  const isProven = clusters.every(isExact) && hidden === 0 && groups.some(({ type }) => type === 'unchanged');
  const result = isDifferent ? 'different' : isProven ? 'same' : 'unproven';
  return { sinceMs, groups, clusters, hidden, result };
}

function objectsOf(answer: Answer): Map<string, Manifest> {
  return new Map(readCopies(answer).map(({ cluster, object }) => [cluster.name, object]));
}

function unselected(name: string): ClusterCoverage {
  const message = 'it joined or left the selection while it was read';
  return { name, state: 'missing', reason: 'UnknownCluster', message, items: 0 };
}

function worseOf(before: ClusterCoverage, after: ClusterCoverage, sinceMs: number): ClusterCoverage {
  const isAfterWorse = after.state === 'missing' || (before.state !== 'missing' && !isExact(after));
  if (isAfterWorse || isExact(before)) return after;
  const { at: _, message, ...coverage } = before;
  return { ...coverage, message: `at ${formatMoment(sinceMs)}: ${message}` };
}

function changeOf(before: Manifest | undefined, after: Manifest | undefined): Change {
  if (!before || !after) return { type: before ? 'deleted' : after ? 'created' : 'absent', fields: [] };
  const unset = { placeholder: 'unset' } as const;
  const fields = compareOverTime(before, after).map(({ path, isOrder, values }) => ({
    path: formatPath(path),
    isOrder,
    before: values[0] ?? unset,
    after: values[1] ?? unset,
  }));
  if (before.metadata.uid !== after.metadata.uid) return { type: 'replaced', fields };
  return { type: fields.length > 0 ? 'modified' : 'unchanged', fields };
}

/** `untilMs` is the later moment, if that is not now. */
export function verdictOverTime(evolution: Evolution, title: string, untilMs?: number): Finding[] {
  const { sinceMs, groups, clusters, hidden, result } = evolution;
  const count = (...types: Change['type'][]): number =>
    groups.flatMap((group) => (types.includes(group.type) ? group.clusters.filter(isExact) : [])).length;
  const [since, until] = [
    formatMoment(sinceMs),
    untilMs === undefined ? 'now' : `at ${formatMoment(untilMs)}`,
  ];
  if (result === 'different') {
    const facts = changeTypes
      .filter((type) => isDifference({ type, fields: [] }) && count(type) > 0)
      .map((type) => `${type} in ${countOf(count(type), 'cluster')}`);
    const period = untilMs === undefined ? `since ${since}` : `between ${since} and ${formatMoment(untilMs)}`;
    return [{ kind: 'false', message: `${period}, ${title} was ${facts.join(', ')}` }];
  }
  if (clusters.every(isExact) && count('absent') === clusters.length) {
    const where = hidden > 0 ? 'any cluster that you may read' : 'any cluster';
    const message = `${title} was not found in ${where}, at ${since} or ${until}; check the name and the namespace`;
    return [{ kind: 'error', message }];
  }
  const same = `${title} is the same ${until} as at ${since} in ${countOf(count('unchanged'), 'cluster')}`;
  if (result === 'same') return [{ kind: 'proven', message: same }];
  const others = clusters.every(isExact) ? 'those that you may not read' : 'the others';
  const message =
    count('unchanged') > 0
      ? `${same}, but may differ in ${others}`
      : `a comparison needs ${title} as it was at ${since} and ${until}, and no cluster has both`;
  return [{ kind: 'unproven', message }];
}
