/** A member's records in the control plane: its MemberCluster, and the Secret with its token's hash and its key. */
import { createJoinToken, type Enrolment, hashJoinToken } from '../../../shared/api/enrolment.ts';
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { agent, fieldManager, group, hub } from '../../../shared/api/names.ts';
import { TokenStore } from '../../../shared/api/reusable-token.ts';
import { FedError, ignoreNotFound, ignoring } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import type { ResourceClient } from '../../../shared/kube/resource-client.ts';
import { decodeSecret, encodeSecret, readSecret } from '../../../shared/kube/secrets.ts';
import { agentSecret, explainWrite, type SetupObject } from './manifests.ts';

/** Refuses a cluster that is being deleted, since whatever is written for it would go with it. */
export async function findCluster(client: ApiClient, name: string): Promise<MemberCluster | undefined> {
  const cluster = await client.resource(memberClusterType).find(name);
  if (!cluster?.metadata.deletionTimestamp) return cluster;
  throw new FedError(
    'Conflict',
    `cluster ${name} is being removed; finish that first: kubectl fed unjoin ${name}`,
  );
}

export function readEnrolment(client: ApiClient, cluster: string): Promise<Enrolment | undefined> {
  return readSecret(client, hub.namespace, hub.enrolment(cluster));
}

/** Every stored enrolment, by its cluster's name. */
export async function listEnrolments(client: ApiClient): Promise<Map<string, Enrolment>> {
  // Leave the CA's key on the server.
  const fieldSelector = `metadata.name!=${hub.ca}`;
  const { items } = await client.resource(builtIn.secrets, hub.namespace).listAll({ fieldSelector });
  const prefix = hub.enrolment('');
  return new Map(
    items
      .filter(({ metadata }) => metadata.name.startsWith(prefix))
      .map((secret) => [secret.metadata.name.slice(prefix.length), decodeSecret(secret)]),
  );
}

/** Keeps today's reusable tokens from enrolling the name or the cluster again, as its agent would ask at once. */
export async function barFromTokens(client: ApiClient, cluster: string): Promise<void> {
  const tokens = new TokenStore(client);
  const { clusterUID } = (await readEnrolment(client, cluster)) ?? {};
  const barring = tokens.list().then((issued) => tokens.bar(issued, cluster, clusterUID));
  await explainWrite(`bar ${cluster} from the reusable tokens`, 'repeat this to revoke its key', barring);
}

/** Revokes the cluster's key and its token. */
export async function deleteEnrolment(client: ApiClient, cluster: string): Promise<void> {
  await ignoreNotFound(client.resource(builtIn.secrets, hub.namespace).delete(hub.enrolment(cluster)));
}

/** The hub's ConfigMap has an annotation with the time for each of the names that were last unjoined. */
const unjoinedPrefix = `unjoined.${group}/`;
/** That is a tenth of the room that an object has for annotations. */
const maxUnjoined = 250;

async function readUnjoined(client: ApiClient): Promise<[key: string, time: string][]> {
  const settings = await client.resource(builtIn.configMaps, hub.namespace).find(hub.name);
  return Object.entries(settings?.metadata.annotations ?? {}).filter(([key]) =>
    key.startsWith(unjoinedPrefix),
  );
}

/** Lets a repeated `unjoin` be told from a misspelt one, which must not pass for a revocation. */
export async function recordUnjoin(client: ApiClient, cluster: string): Promise<void> {
  const newestFirst = (await readUnjoined(client)).sort(([, a], [, b]) => (a < b ? 1 : -1));
  const annotations = {
    ...Object.fromEntries(newestFirst.slice(maxUnjoined - 1).map(([key]) => [key, null])),
    [unjoinedPrefix + cluster]: new Date().toISOString().replace(/\.\d+/, ''),
  };
  const settings = client.resource(builtIn.configMaps, hub.namespace);
  await settings.patch(hub.name, { metadata: { annotations } }, { fieldManager });
}

export async function whenUnjoined(client: ApiClient, cluster: string): Promise<string | undefined> {
  return new Map(await readUnjoined(client)).get(unjoinedPrefix + cluster);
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
): Promise<{ secret: SetupObject; expires: string }> {
  const token = createJoinToken();
  const expires = new Date(Date.now() + ttlMs).toISOString();
  const data = encodeSecret({
    tokenHash: hashJoinToken(cluster, token),
    tokenExpires: expires,
  } satisfies Enrolment);
  const secrets = client.resource(builtIn.secrets, hub.namespace);
  const name = hub.enrolment(cluster);
  const dropped = binding === 'drop' && { publicKey: null, clusterUID: null };
  const patched = await ignoreNotFound(
    secrets.patch(name, { data: { ...data, ...dropped } }, { fieldManager }),
  );
  if (!patched) await secrets.create({ metadata: { name }, data });
  return { secret: agentSecret(agent.joinSecret, { token }), expires };
}

/** Takes one finalizer off an object that is being deleted. Returns those of others that still hold it. */
export async function releaseFinalizer(
  objects: ResourceClient,
  name: string,
  ours: string,
): Promise<string[]> {
  for (;;) {
    const object = await objects.find(name);
    if (!object?.metadata.deletionTimestamp) return [];
    const { resourceVersion, finalizers: all = [] } = object.metadata;
    const finalizers = all.filter((finalizer) => finalizer !== ours);
    const patching = objects.patch(name, { metadata: { resourceVersion, finalizers } }, { fieldManager });
    // A hub that is up does the same at the same moment.
    if (await patching.catch(ignoring('Conflict', 'NotFound'))) return finalizers;
  }
}
