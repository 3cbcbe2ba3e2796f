/** A member's records in the control plane: its MemberCluster, and the Secret with its token's hash and its key. */
import { createJoinToken, type Enrolment, hashJoinToken } from '../../../shared/api/enrolment.ts';
import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import { agent, hub, memberClustersPath } from '../../../shared/api/names.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { type DataObject, dataPath, type KubeObject } from '../../../shared/kube/objects.ts';
import { decodeSecret, encodeSecret } from '../../../shared/kube/secrets.ts';
import { agentSecret, type Manifest, mergePatch } from './manifests.ts';

export function clusterPath(name: string): string {
  return `${memberClustersPath}/${name}`;
}

/** Refuses a cluster that is being deleted, since whatever is written for it would go with it. */
export async function findCluster(client: ApiClient, name: string): Promise<MemberCluster | undefined> {
  const cluster = await client.find<MemberCluster>(clusterPath(name));
  if (!cluster?.metadata.deletionTimestamp) return cluster;
  throw new FedError(
    'Conflict',
    `cluster ${name} is being removed; finish that first: kubectl fed unjoin ${name}`,
  );
}

export function enrolmentPath(cluster: string): string {
  return dataPath('secrets', hub.namespace, hub.enrolment(cluster));
}

export async function readEnrolment(client: ApiClient, cluster: string): Promise<Enrolment> {
  const secret = await client.find<DataObject>(enrolmentPath(cluster));
  return secret ? decodeSecret(secret) : {};
}

/**
 * Stores a new token's hash, which voids any earlier token, and returns the member's Secret with the token.
 * It patches, so a key that the hub binds meanwhile is not lost.
 */
export async function mintToken(
  client: ApiClient,
  cluster: string,
  ttlMs: number,
  binding: 'keep' | 'drop',
): Promise<{ secret: Manifest; expires: string }> {
  const token = createJoinToken();
  const expires = new Date(Date.now() + ttlMs).toISOString();
  const data = encodeSecret({
    tokenHash: hashJoinToken(cluster, token),
    tokenExpires: expires,
  } satisfies Enrolment);
  try {
    const dropped = binding === 'drop' && { publicKey: null, clusterUID: null };
    await mergePatch(client, enrolmentPath(cluster), { data: { ...data, ...dropped } });
  } catch (error) {
    if (!hasCode(error, 'NotFound')) throw error;
    const body = { metadata: { name: hub.enrolment(cluster) }, data };
    await client.json({ method: 'POST', path: dataPath('secrets', hub.namespace), body });
  }
  return { secret: agentSecret(agent.joinSecret, { token }), expires };
}

/** Takes one finalizer off an object that is being deleted. Returns those of others that still hold it. */
export async function releaseFinalizer(client: ApiClient, path: string, ours: string): Promise<string[]> {
  for (;;) {
    const object = await client.find<KubeObject>(path);
    if (!object?.metadata.deletionTimestamp) return [];
    const { resourceVersion, finalizers: all = [] } = object.metadata;
    const finalizers = all.filter((finalizer) => finalizer !== ours);
    try {
      await mergePatch(client, path, { metadata: { resourceVersion, finalizers } });
      return finalizers;
    } catch (error) {
      // A hub that is up does the same at the same moment.
      if (!hasCode(error, 'Conflict', 'NotFound')) throw error;
    }
  }
}
