import type { ClusterMatch, PlacementSpec } from '../../shared/api/placement.ts';

/** Where and how a Placement runs, so that no kept setting is a surprise. */
export function describeSpec({ clusters = {}, replicas = {}, failoverAfter }: PlacementSpec): string {
  const { exclude = [], max } = clusters;
  const weights = replicas.weights?.map((rule) => `${describeMatch(rule)} = ${rule.weight}`) ?? [];
  return [
    replicas.mode === 'Divided' ? 'Divided over' : 'Duplicated in',
    describeMatch(clusters),
    exclude.length > 0 && `except ${exclude.join(', ')}`,
    max !== undefined && `(${max} at most)`,
    weights.length > 0 && `by weight (${weights.join('; ')})`,
    failoverAfter && `with failover after ${failoverAfter}`,
  ]
    .filter(Boolean)
    .join(' ');
}

function describeMatch({ names = [], selector = {} }: ClusterMatch): string {
  const terms = [
    ...Object.entries(selector.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`),
    ...(selector.matchExpressions ?? []).map(({ key, operator, values }) =>
      values?.length
        ? `${key} ${operator.toLowerCase()} (${values.join()})`
        : `${operator === 'Exists' ? '' : '!'}${key}`,
    ),
  ];
  return `${names.join(', ') || 'every cluster'}${terms.length > 0 ? ` with ${terms.join()}` : ''}`;
}
