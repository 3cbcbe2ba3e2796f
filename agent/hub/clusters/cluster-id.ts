/**
 * The ID under which a cluster's files are stored. A restore from a backup gives a MemberCluster a new UID, so the hub
 * keeps the first one in an annotation. A cluster that joins again has no such annotation, and a copy has another name.
 */
import { hash } from 'node:crypto';
import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import { firstUidAnnotation } from '../../../shared/api/names.ts';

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
