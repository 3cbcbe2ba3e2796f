import { hasCode } from '../base/errors.ts';
import type { ApiClient } from './client.ts';
import { type DataObject, dataPath } from './objects.ts';

type Data = Record<string, string>;

export async function readSecret(api: ApiClient, namespace: string, name: string): Promise<Data | undefined> {
  const secret = await api.find<DataObject>(dataPath('secrets', namespace, name));
  return secret && decodeSecret(secret);
}

/** Creates the Secret unless it exists. Of several processes that race, all get the winner's data. */
export async function ensureSecret(
  api: ApiClient,
  namespace: string,
  name: string,
  make: () => Data | Promise<Data>,
): Promise<Data> {
  for (;;) {
    const stored = await readSecret(api, namespace, name);
    if (stored) return stored;
    const data = await make();
    try {
      const body = { metadata: { name }, data: encodeSecret(data) };
      await api.json({ method: 'POST', path: dataPath('secrets', namespace), body });
      return data;
    } catch (error) {
      if (!hasCode(error, 'Conflict')) throw error;
    }
  }
}

export function decodeSecret(secret: DataObject): Record<string, string> {
  const entries = Object.entries(secret.data ?? {});
  return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));
}

export function encodeSecret(data: Record<string, string>): Record<string, string> {
  const entries = Object.entries(data);
  return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value).toString('base64')]));
}
