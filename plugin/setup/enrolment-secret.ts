import { createJoinToken, type Enrolment, hashJoinToken } from '../../shared/api/enrolment.ts';
import { agent, hub } from '../../shared/api/names.ts';
import { hasCode } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import { type DataObject, dataPath, decodeSecret, encodeSecret } from '../../shared/kube/objects.ts';
import { agentSecret, type Manifest } from './manifest.ts';
import { mergePatch } from './write-objects.ts';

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
