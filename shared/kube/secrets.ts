import { ignoring } from '../base/errors.ts';
import type { ApiClient } from './client.ts';
import { builtIn, type Secret } from './objects.ts';

type Data = Record<string, string>;

export async function readSecret(api: ApiClient, namespace: string, name: string): Promise<Data | undefined> {
  const secret = await api.resource(builtIn.secrets, namespace).find(name);
  return secret && decodeSecret(secret);
}

/** Creates the Secret unless it exists. When several processes race, they all get the winner's data. */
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
    const secret = { metadata: { name }, data: encodeSecret(data) };
    if (await api.resource(builtIn.secrets, namespace).create(secret).catch(ignoring('Conflict')))
      return data;
  }
}

export const decodeSecret = ({ data = {} }: Secret): Data => recode(data, 'base64', 'utf8');
/** An undefined field is left out. */
export const encodeSecret = (data: Partial<Data>): Data => recode(data, 'utf8', 'base64');

function recode(data: Partial<Data>, from: BufferEncoding, to: BufferEncoding): Data {
  const entries = Object.entries(data).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, from).toString(to)]));
}
