import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { shortNames } from '../print/short-names.ts';

/** What tables call each cluster of an answer. */
export function clusterLabels({ clusters }: Answer): (name: string) => string {
  const labels = shortNames(clusters.map(({ coverage }) => coverage.name));
  return (name) => labels.get(name) ?? name;
}
