import type { Answer, ClusterAnswer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { readPages } from '../../client/answer.ts';
import { pinnedClusters } from '../../client/fleet/pins.ts';
import type { Subject } from './description.ts';

export interface Choice {
  query: FleetQuery;
  answer: Answer;
  /** The objects to describe, by cluster. */
  subjects: Map<string, Subject[]>;
}

/**
 * Finds the objects to describe. As in kubectl, a single name that nothing has stands for the names that start with it.
 * That is decided for the whole fleet, so `web-canary` never hides that one cluster lacks `web`.
 */
export async function chooseSubjects(
  list: (query: FleetQuery) => Promise<Answer>,
  query: FleetQuery,
): Promise<Choice> {
  const exact = choiceOf(query, await list(query), '');
  const [target, ...otherTargets] = query.targets;
  const [prefix, ...otherNames] = target?.names ?? [];
  const isAbsent = ({ gaps }: ClusterAnswer): boolean => gaps.absent.length > 0;
  const isSingle = otherTargets.length + otherNames.length === 0;
  if (!target || !prefix || !isSingle || exact.subjects.size > 0 || !exact.answer.clusters.some(isAbsent))
    return exact;
  const wider = {
    ...query,
    targets: [{ resource: target.resource, names: [] }],
    only: pinnedClusters(query),
  };
  const byPrefix = choiceOf(wider, await list(wider), prefix);
  return byPrefix.subjects.size > 0 ? byPrefix : exact;
}

function choiceOf(query: FleetQuery, answer: Answer, prefix: string): Choice {
  const subjects = new Map<string, Subject[]>();
  const pages = readPages(answer, ({ rows }, { resource }, cluster) => ({
    cluster: cluster.name,
    found: rows
      .map(({ object: { metadata } }) => ({ resource, namespace: metadata.namespace, name: metadata.name }))
      .filter(({ name }) => String(name).startsWith(prefix)),
  }));
  for (const { cluster, found } of pages)
    if (found.length > 0) subjects.set(cluster, [...(subjects.get(cluster) ?? []), ...found]);
  for (const { coverage } of answer.clusters) coverage.items = subjects.get(coverage.name)?.length ?? 0;
  return { query, answer, subjects };
}
