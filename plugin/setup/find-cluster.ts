import type { MemberCluster } from '../../shared/api/member-cluster.ts';
import { memberClustersPath } from '../../shared/api/names.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';

export function clusterPath(name: string): string {
  return `${memberClustersPath}/${name}`;
}

/** Refuses one that is being deleted, since whatever is written for it would go with it. */
export async function findCluster(client: ApiClient, name: string): Promise<MemberCluster | undefined> {
  const cluster = await client.find<MemberCluster>(clusterPath(name));
  if (!cluster?.metadata.deletionTimestamp) return cluster;
  throw new FedError(
    'Conflict',
    `cluster ${name} is being removed; finish that first: kubectl fed unjoin ${name}`,
  );
}
