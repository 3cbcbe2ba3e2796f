/**
 * The ID under which a cluster's files are stored. A restore from a backup gives a MemberCluster a new UID, so the hub
 * keeps the first one in an annotation. A cluster that joins again has no such annotation, and a copy has another name.
 */
import { hash } from 'node:crypto';
import { hasCode } from '../base/errors.ts';
import type { ApiClient } from '../kube/client.ts';
import { builtIn } from '../kube/objects.ts';
import type { MemberCluster } from './member-cluster.ts';
import { firstUidAnnotation, hub } from './names.ts';

/** This is a whole fleet of the largest size, and a third of the room in a ConfigMap. */
export const maxDepartures = 5000;
/** Every replica records a departure at the same moment as `unjoin` does, and after one success none has more to write. */
const attempts = 5;

export function stampedUidOf({ metadata }: Pick<MemberCluster, 'metadata'>): string | undefined {
  return metadata.annotations?.[firstUidAnnotation];
}

export function firstUidOf(cluster: Pick<MemberCluster, 'metadata'>): string {
  return stampedUidOf(cluster) ?? cluster.metadata.uid ?? '';
}

/** Returns 32 hexadecimal digits, which are the same before and after the hub has written the annotation. */
export function clusterIdOf(cluster: Pick<MemberCluster, 'metadata'>): string {
  return hash('sha256', `${cluster.metadata.name}\n${firstUidOf(cluster)}`).slice(0, 32);
}

/** The IDs of the clusters that were last deleted. Absence from the fleet proves less, as during a restore. */
export async function readDepartures(api: ApiClient): Promise<Set<string>> {
  const stored = await api.resource(builtIn.configMaps, hub.namespace).find(hub.departures);
  return new Set(Object.keys(stored?.data ?? {}));
}

/** `changes` says for each ID whether its cluster has been deleted, or has come back from a backup. */
export async function recordDepartures(api: ApiClient, changes: ReadonlyMap<string, boolean>): Promise<void> {
  const configMaps = api.resource(builtIn.configMaps, hub.namespace);
  for (let attempt = 1; ; attempt++) {
    const stored = await configMaps.find(hub.departures);
    const times = new Map(Object.entries(stored?.data ?? {}));
    const due = [...changes].filter(([id, hasLeft]) => times.has(id) !== hasLeft);
    if (due.length === 0) return;
    const now = new Date().toISOString();
    for (const [id, hasLeft] of due) {
      if (hasLeft) times.set(id, now);
      else times.delete(id);
    }
    const data = Object.fromEntries(
      [...times].sort(([, a], [, b]) => (a < b ? -1 : 1)).slice(-maxDepartures),
    );
    try {
      await configMaps.save({ metadata: { name: hub.departures }, ...stored, data });
      return;
    } catch (error) {
      if (!hasCode(error, 'Conflict') || attempt === attempts) throw error;
    }
  }
}
