import { apiServicePath, hub } from '../../../shared/api/names.ts';
import type { ApiClient } from '../../../shared/kube/api-client.ts';
import { type DataObject, dataPath } from '../../../shared/kube/objects.ts';
import { ensureSecret } from '../../../shared/kube/secrets.ts';
import { createAuthority, type KeyPair } from './authority.ts';

/** The hub's CA, made on its first start and never replaced. */
export async function ensureAuthority(api: ApiClient): Promise<KeyPair> {
  const data = await ensureSecret(api, hub.namespace, hub.ca, async () => {
    const { cert, key } = await createAuthority();
    return { 'tls.crt': cert, 'tls.key': key };
  });
  return { cert: data['tls.crt'] ?? '', key: data['tls.key'] ?? '' };
}

/** Puts the CA's certificate where `join` reads it, without the right to read its key. */
export async function publishToConfigMap(api: ApiClient, cert: string): Promise<void> {
  const path = dataPath('configmaps', hub.namespace, hub.ca);
  const stored = await api.find<DataObject>(path);
  if (stored?.data?.['ca.crt'] === cert) return;
  const body = { metadata: stored?.metadata ?? { name: hub.ca }, data: { 'ca.crt': cert } };
  await api.json(
    stored
      ? { method: 'PUT', path, body }
      : { method: 'POST', path: dataPath('configmaps', hub.namespace), body },
  );
}

/** Lets the control plane verify the hub. */
export async function publishToApiService(api: ApiClient, cert: string): Promise<void> {
  const caBundle = Buffer.from(cert).toString('base64');
  const stored = await api.find<{ spec: { caBundle?: string } }>(apiServicePath);
  if (!stored || stored.spec.caBundle === caBundle) return;
  const headers = { 'content-type': 'application/merge-patch+json' };
  await api.json({ method: 'PATCH', path: apiServicePath, headers, body: { spec: { caBundle } } });
}
