/** `NAME@CLUSTER` pins a name to a cluster. Only the plugin knows of pins, so they work with any hub and agent. */
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { FleetQuery, Selection, Target } from '../../../shared/fleet/query.ts';
import { matcherOf } from '../../../shared/fleet/selection.ts';
import { refuse } from '../../cli/input.ts';
import { shortNames } from './selected-fleet.ts';

/** `pins` holds the clusters, as typed, of each name that is not meant in every cluster. */
export type PinnedTarget = Target & { pins?: Map<string, string[]> };

export interface Targets {
  targets: PinnedTarget[];
  /** Of the selected clusters, only these are asked. It is for a query that follows from another. */
  only?: string[];
}

export type Named = Pick<ClusterCoverage, 'name' | 'aliases'>;

export function clustersNamedIn({ targets }: Targets): string[] {
  return [...new Set(targets.flatMap(({ pins }) => [...(pins?.values() ?? [])].flat()))];
}

/** The only clusters that need to be asked, if every name is pinned. */
export function pinnedClusters(query: Targets): string[] | undefined {
  if (query.only) return query.only;
  const isPinned = ({ names, pins }: PinnedTarget): boolean => pins?.size === names.length;
  return query.targets.every(isPinned) ? clustersNamedIn(query) : undefined;
}

/** Finds a cluster by its name, by an alias, or by the short name that tables show. */
export function findCluster<T extends Named>(clusters: T[], typed: string): T | undefined {
  const exact = clusters.find(({ name, aliases }) => name === typed || aliases?.includes(typed));
  if (exact) return exact;
  const short = shortNames(clusters.map(({ name }) => name));
  return clusters.find(({ name }) => short.get(name) === typed);
}

export function requireCluster<T extends Named>(clusters: T[], typed: string): T {
  return findCluster(clusters, typed) ?? refuseUnselected(typed);
}

function refuseUnselected(cluster: string): never {
  const next = 'check the spelling, and the flags that choose clusters';
  refuse(`an object is named in "${cluster}", which is not among the selected clusters; ${next}`);
}

/** The clusters, out of `clusters`, in which a name of the target is meant. */
export function meantIn<T extends Named>(clusters: T[], { pins }: PinnedTarget, name: string): T[] {
  const found = pins?.get(name)?.flatMap((typed) => findCluster(clusters, typed) ?? []);
  return found ? [...new Set(found)] : clusters;
}

/** A pin narrows the selection, and never widens it. */
export function narrowSelection(selection: Selection, query: Targets): Selection {
  const include = pinnedClusters(query);
  if (!include) return selection;
  const [isIncluded, isExcluded] = [
    matcherOf(selection.include ?? ['*']),
    matcherOf(selection.exclude ?? []),
  ];
  for (const name of include) if (!isIncluded(name) || isExcluded(name)) refuseUnselected(name);
  return { ...selection, include };
}

export function withoutPins({ only: _only, ...query }: FleetQuery & Targets): FleetQuery {
  const targets = query.targets.map((pinned: PinnedTarget) => {
    const { pins: _, ...target } = pinned;
    return target;
  });
  return { ...query, targets };
}
