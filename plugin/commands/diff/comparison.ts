import type { Manifest } from '../../../shared/api/placement.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import { type ClusterCoverage, isExact } from '../../../shared/fleet/coverage.ts';
import { fingerprintOf, formatPath } from '../../../shared/kube/compare-fields.ts';
import {
  compareChoosable,
  compareCopies,
  type Copy,
  type FieldValue,
} from '../../../shared/placement/compare-copies.ts';
import { refuse } from '../../cli/input.ts';
import type { Finding } from '../../cli/results.ts';
import { readPages } from '../../client/answer.ts';
import { groupBy, momentOf } from '../../output/coverage.ts';
import { countOf } from '../../output/text.ts';

/** Clusters whose copies are the same. */
export type Group = ClusterCoverage[];

export interface Field {
  path: string;
  isOrder?: true;
  /** Each distinct value, with the groups that have it. */
  values: { shown: FieldValue; groups: Group[] }[];
}

export interface Comparison {
  /** Those with the most fresh clusters come first. */
  groups: Group[];
  /** The clusters that answered, and have no such object. */
  absent: Group;
  fields: Field[];
  hidden: number;
  /** Past copies differ in these fields, and nothing tells whether an author or a server set them. */
  doubtful: string[];
  result: 'same' | 'different' | 'unproven';
}

/** Each cluster's copy of the object. */
export function readCopies(answer: Answer): (Copy & { cluster: ClusterCoverage })[] {
  const found = readPages(answer, ({ rows }, _, cluster) =>
    rows.map(({ object }) => ({
      cluster,
      object: object as Manifest,
      isRemembered: cluster.state !== 'fresh',
    })),
  );
  const copies = [...found].flat();
  if (new Set(copies.map(({ cluster }) => cluster)).size < copies.length)
    refuse('that type stands for several kinds, and diff compares one object; write it like deploy/web');
  return copies;
}

export function compareAnswer(answer: Answer): Comparison {
  const copies = readCopies(answer);
  const holders = new Set(copies.map(({ cluster }) => cluster));
  const differences = compareCopies(copies);
  const sets = groupBy(
    copies.map(({ cluster }, index) => ({ cluster, values: differences.map(({ values }) => values[index]) })),
    ({ values }) => fingerprintOf(values),
  )
    .map((same) => ({ group: same.map(({ cluster }) => cluster), values: same[0].values }))
    .sort(
      (a, b) =>
        b.group.filter(isExact).length - a.group.filter(isExact).length || b.group.length - a.group.length,
    );
  const fields = differences.map(({ path, isOrder }, index): Field => {
    const values = groupBy(sets, (set) => fingerprintOf(set.values[index])).map((same) => ({
      shown: same[0].values[index] ?? { placeholder: 'unset' },
      groups: same.map(({ group }) => group),
    }));
    return { path: formatPath(path), isOrder, values };
  });

  const clusters = answer.clusters.map(({ coverage }) => coverage);
  const groups = sets.map(({ group }) => group);
  const absent = clusters.filter((cluster) => cluster.state !== 'missing' && !holders.has(cluster));
  const { hidden } = answer;
  // A stale copy may have changed since, so it proves neither sameness nor a difference.
  const isDifferent = [...groups, absent].filter((group) => group.some(isExact)).length > 1;
  const past = copies.flatMap(({ cluster, object }) => (cluster.reason === 'Past' ? object : []));
  const doubtful = isDifferent ? [] : compareChoosable(past).map(({ path }) => formatPath(path));
  const isProven =
    clusters.every(isExact) && hidden === 0 && doubtful.length === 0 && countDistinct(groups.flat()) > 1;
  return {
    groups,
    absent,
    fields,
    hidden,
    doubtful,
    result: isDifferent ? 'different' : isProven ? 'same' : 'unproven',
  };
}

/** Two contexts that may reach one cluster count once. */
const countDistinct = (clusters: ClusterCoverage[]): number =>
  new Set(clusters.map(({ name, sameAs }) => sameAs ?? name)).size;

/** It says nothing of an object that no cluster has, since `outcomeOfAnswer` does. */
export function verdictOf(comparison: Comparison, name: string): Finding[] {
  const { groups, absent, hidden, result } = comparison;
  if (groups.length === 0) return [];
  const moment = momentOf(groups.flat());
  const title = moment ? `${name} as of ${moment}` : name;
  const fresh = groups.flat().filter(isExact);
  const count = countDistinct(fresh);
  if (result === 'same')
    return [{ kind: 'proven', message: `${title} is the same in all ${count} clusters` }];
  if (result === 'different') {
    const variants = groups.filter((group) => group.some(isExact)).length;
    const lacking = absent.filter(isExact).length;
    const noun = [...groups.flat(), ...absent].every(isExact)
      ? 'cluster'
      : `${moment ? 'observed' : 'fresh'} cluster`;
    const facts = [
      ...(variants > 1 ? [`has ${variants} variants in ${countOf(fresh.length, noun)}`] : []),
      ...(lacking > 0 ? [`is absent from ${countOf(lacking, noun)}`] : []),
    ];
    const staleOnly = groups.length - variants;
    const more = staleOnly > 0 ? `; stale copies show ${countOf(staleOnly, 'more variant')}` : '';
    return [{ kind: 'false', message: `${title} ${facts.join(', and ')}${more}` }];
  }
  if (comparison.doubtful.length > 0) {
    const message = `${title} differs only in ${comparison.doubtful.join(', ')}; the history does not say if an author chose the values or a server allocated them`;
    return [{ kind: 'unproven', message }];
  }
  const others = hidden > 0 ? 'those that you may not read' : 'the others';
  const message =
    count > 1
      ? `${title} is the same in ${count} clusters, but may differ in ${others}`
      : `a comparison needs ${moment ? 'observed' : 'current'} copies of ${title} from two clusters, and there ${count === 1 ? 'is one' : 'are none'}`;
  return [{ kind: 'unproven', message }];
}
