import * as z from 'zod';
import { FedError } from '../fed-error.ts';
import { type ApiClient, succeeded } from '../kube/api-client.ts';
import { bounded } from '../read-json-body.ts';
import type { Check } from './check.ts';
import { attempt, type Patience } from './outcome.ts';

const addedSchema = z.object({ type: z.literal('ADDED') });

/** A watch starts with the objects that exist, so one that stays silent is held back on the way. */
export function checkWatch(api: ApiClient, patience: Patience): Promise<Check> {
  const awaited = `a watch at ${api.connection.server.host}`;
  return attempt({ id: 'api-watch', hop: 'api-server' }, awaited, patience, async (signal) => {
    const query = { watch: true, fieldSelector: 'metadata.name=kube-system' };
    const { body } = await succeeded(await api.request({ path: '/api/v1/namespaces', query, signal }));
    const line = await firstLine(body);
    if (isAdded(line)) return 'a watch delivers its first event';
    throw new FedError('APIError', `a watch began with: ${line.slice(0, 200)}`);
  });
}

async function firstLine(body: AsyncIterable<Buffer>): Promise<string> {
  let held = Buffer.alloc(0);
  for await (const chunk of bounded(body)) {
    held = Buffer.concat([held, chunk]);
    if (held.includes('\n')) return held.toString('utf8', 0, held.indexOf('\n'));
  }
  throw new FedError('APIError', 'a watch ended before its first event');
}

function isAdded(line: string): boolean {
  try {
    return addedSchema.safeParse(JSON.parse(line)).success;
  } catch (cause) {
    throw new FedError('UnexpectedAnswer', 'a watch was answered with something other than JSON', { cause });
  }
}
