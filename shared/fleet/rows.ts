import { clusterAnnotation, group } from '../api/names.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Column } from '../member/page.ts';
import type { ClusterCoverage } from './coverage.ts';

const staleAnnotation = `${group}/stale-as-of`;

export type Origin = Pick<ClusterCoverage, 'name' | 'state' | 'asOf'>;

/** Our two annotations say where an object is from and how old it is, so any that a member has set are replaced. */
export function asItem(object: KubeObject, { name, state, asOf }: Origin): KubeObject {
  const { [staleAnnotation]: _forged, ...annotations } = object.metadata.annotations ?? {};
  if (state === 'stale') annotations[staleAnnotation] = asOf ?? '';
  annotations[clusterAnnotation] = name;
  return { ...object, metadata: { ...object.metadata, annotations } };
}

interface MergedColumn {
  header: string;
  /** For each layout, the index of this column's cell, or undefined if that layout lacks the column. */
  sources: (number | undefined)[];
}

/**
 * Merges the columns of members that print different ones. Columns match by header, and repeated headers match in
 * order. A column that any member shows without `-o wide` is shown for all that have it.
 */
export function mergeColumns(layouts: Column[][], wide: boolean): MergedColumn[] {
  const merged: (MergedColumn & { isShown: boolean })[] = [];
  for (const [layout, columns] of layouts.entries()) {
    let previous = -1;
    for (const [index, { name, priority }] of columns.entries()) {
      const header = name.toUpperCase();
      let column = merged.find((known) => known.header === header && known.sources[layout] === undefined);
      if (!column) merged.splice(previous + 1, 0, (column = { header, sources: [], isShown: wide }));
      column.sources[layout] = index;
      column.isShown ||= !priority;
      previous = merged.indexOf(column);
    }
  }
  return merged.filter(({ isShown }) => isShown);
}
