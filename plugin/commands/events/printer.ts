import { asItem, type Origin } from '../../../shared/fleet/rows.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import type { ClusterColumns } from '../../output/cluster-columns.ts';
import { formatRecord, jsonList, yamlList } from '../../output/list.ts';
import { formatCell } from '../../output/table.ts';
import type { EventsFlags } from './command.ts';
import { eventCells, eventHeaders, lastSeen, versionOf } from './timeline.ts';

/** An event, reduced to what is printed of it, since a fleet's Event objects may not fit in memory. */
export interface Entry {
  at: number;
  cluster: string;
  version: number;
  /** It tells whether a watch repeats this very state of the event. */
  key: string;
  /** Inert cells for a table, or else one piece of JSON or YAML. */
  texts: string[];
}

export interface Layout {
  clusterColumns: ClusterColumns;
  labelOf: (cluster: string) => string;
  staleAges: Map<string, string>;
}

export function headersOf(flags: EventsFlags, { clusterColumns, staleAges }: Layout): string[] {
  return [
    'CLUSTER',
    ...clusterColumns.headers,
    ...(flags.allNamespaces ? ['NAMESPACE'] : []),
    ...eventHeaders,
    ...(staleAges.size > 0 ? ['STALE'] : []),
  ];
}

export function entryOf(
  event: KubeObject,
  origin: Origin & { change?: string },
  flags: EventsFlags,
  layout: Layout,
): Entry {
  const { name: cluster, state, change: type = 'ADDED' } = origin;
  function texts(): string[] {
    if (!flags.output)
      return [
        formatCell(layout.labelOf(cluster)),
        ...layout.clusterColumns.cellsOf([cluster]),
        ...(flags.allNamespaces ? [formatCell(event.metadata.namespace)] : []),
        ...eventCells(event, Date.now()),
        ...(state === 'stale' ? [layout.staleAges.get(cluster) ?? ''] : []),
      ];
    const object = asItem(event, origin);
    if (flags.watch) return [formatRecord(flags.output, { type, cluster, object })];
    return [(flags.output === 'json' ? jsonList : yamlList).item(object)];
  }
  const version = versionOf(event);
  const key = `${cluster} ${event.metadata.uid} ${version}`;
  return { at: lastSeen(event), cluster, version, key, texts: texts() };
}
