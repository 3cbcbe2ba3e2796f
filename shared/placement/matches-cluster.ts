import type { ClusterMatch } from '../api/placement.ts';
import type { Labels } from '../kube/label-selector.ts';

export function matchesCluster(
  { names = [], selector = {} }: ClusterMatch,
  { name, labels = {} }: { name: string; labels?: Labels },
): boolean {
  const { matchLabels = {}, matchExpressions = [] } = selector;
  return (
    (names.length === 0 || names.includes(name)) &&
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      if (operator === 'Exists' || operator === 'DoesNotExist')
        return Object.hasOwn(labels, key) === (operator === 'Exists');
      return values.some((value) => labels[key] === value) === (operator === 'In');
    })
  );
}
