import { clusterAnnotation, group } from '../../shared/api/names.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { ClusterCoverage, Coverage } from '../../shared/fleet/coverage.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import type { ListSyntax } from '../print/list-syntax.ts';
import { readPages } from './read-pages.ts';

const staleAnnotation = `${group}/stale-as-of`;

/** One v1 List of every cluster's objects, with the coverage after them. */
export function renderList(answer: Answer, syntax: ListSyntax): Iterable<string> {
  const pages = readPages(answer, ({ rows }, _part, cluster) =>
    rows.map(({ object }) => syntax.item(asItem(object, cluster))),
  );
  return syntax.list(pages, () => ({ coverage: coverageOf(answer) }));
}

/** Our two annotations say where an object is from and how old it is, so a member's own never pass. */
function asItem(object: KubeObject, { name, state, asOf }: ClusterCoverage): KubeObject {
  const { [staleAnnotation]: _forged, ...annotations } = object.metadata.annotations ?? {};
  if (state === 'stale') annotations[staleAnnotation] = asOf ?? '';
  return {
    ...object,
    metadata: { ...object.metadata, annotations: { ...annotations, [clusterAnnotation]: name } },
  };
}

function coverageOf(answer: Answer): Coverage {
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  const complete = clusters.length > 0 && clusters.every(({ state }) => state === 'fresh');
  return { complete, hidden: answer.hidden, clusters };
}
