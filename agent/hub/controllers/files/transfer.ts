/** How one replica lists and reads the files in another's directory. They travel as they are stored, encrypted. */
import { FedError, ignoring } from '../../../../shared/base/errors.ts';
import { Scope, withIdleTimeout } from '../../../../shared/base/runtime.ts';
import type { Replica } from '../../peers/index.ts';
import type { Store, StoredFile } from '../../store/index.ts';
import type { FilesContext } from './context.ts';

/** These keep a record far below its limit. */
const [filesPerRecord, bytesPerRecord] = [1000, 1 << 20];
/** The link notices a silent replica much sooner, so this is for one whose disk hangs. */
const idleMs = 60_000;

export function requireDirectory(store: Store): void {
  if (store.isShared) throw new FedError('Unavailable', 'the other replica keeps its files in a bucket');
}

export function serveFiles({ peers, store }: FilesContext): void {
  peers.provide('files-list', async function* list({ input }, signal) {
    requireDirectory(store);
    const files = await store.list(input as string, signal);
    while (files.length > 0) yield { type: 'files', files: files.splice(0, filesPerRecord) };
  });
  peers.provide('files-get', async function* get({ input }, signal) {
    // A file of a later format cannot be verified here, so it is not passed on.
    const sealed = await store
      .export({ name: input as string }, signal)
      .catch(ignoring('NotFound', 'VersionMismatch'));
    for (let at = 0; sealed && at < sealed.length; at += bytesPerRecord)
      yield { type: 'part', bytes: sealed.subarray(at, at + bytesPerRecord) };
  });
}

export async function listRemote(context: FilesContext, replica: Replica, id: string): Promise<StoredFile[]> {
  const records = await callReplica<{ files: StoredFile[] }>(context, replica, 'files-list', id);
  return records.flatMap(({ files }) => files);
}

/** Returns undefined if the replica no longer has the file. */
export async function readRemote(
  context: FilesContext,
  replica: Replica,
  { name }: StoredFile,
): Promise<Buffer | undefined> {
  const parts = await callReplica<{ bytes: Buffer }>(context, replica, 'files-get', name);
  return parts.length > 0 ? Buffer.concat(parts.map(({ bytes }) => bytes)) : undefined;
}

/** It fails at once for a replica that is silent, which would otherwise tie up the workers that the others need. */
export async function callReplica<T>(
  { peers, clock, signal }: FilesContext,
  replica: Replica,
  service: string,
  input: unknown,
): Promise<T[]> {
  if (!peers.linkTo(replica)?.isCurrent)
    throw new FedError('Unknown', `hub replica ${replica.name} does not answer`);
  using scope = new Scope(signal);
  const describe = (waited: string): string => `hub replica ${replica.name} has sent nothing for ${waited}`;
  const answer = peers.call(replica, { service, input }, scope.signal);
  const records: T[] = [];
  for await (const record of withIdleTimeout(answer, { scope, clock, ms: idleMs, describe }))
    records.push(record as T);
  return records;
}
