/**
 * `Member.watch` on an API server. It watches in rounds that the server ends on time, which tells a quiet watch from
 * a dead connection. It does not notice every restore of etcd by itself; `Observer` adds that.
 */
import { json } from 'node:stream/consumers';
import { FedError, hasCode } from '../base/errors.ts';
import { type Backoff, backoffMs } from '../base/retry.ts';
import { Scope, sleep, withIdleTimeout } from '../base/runtime.ts';
import { statusError } from '../kube/errors.ts';
import type { KubeList, Status } from '../kube/objects.ts';
import { watchLines } from '../kube/watch.ts';
import { type Body, parseBody, toPage } from './decode.ts';
import type { ListRequest, WatchEvent, WatchRequest } from './member.ts';
import { type Change, changeTypes, type Column, packPage, type Page } from './page.ts';
import { apiRequestFor, getWithRetry, type Reader, versionLookup } from './reader.ts';
import { isOlder } from './resource-version.ts';

/** The length of a round while the watch catches up. It is the shortest that an API server grants. */
const catchUpSeconds = 1;
/** The server ends a round on time, so a round that is silent for this much longer is dead. */
const graceMs = 4000;
/** A round that lasts this share of its timeout counts as complete, since the server's clock is not ours. */
const fullTermShare = 0.8;
/** Spaces out rounds that end early, from the second in a row. */
const shortRoundBackoff: Backoff = { initialMs: 500, maxMs: 2000, jitter: 0.2 };
/** Rounds that end early prove nothing about the present, so the watch fails after this many in a row. */
const maxShortRounds = 5;

interface Position {
  resourceVersion: string;
  /** The member's version when the watch began to catch up. It is undefined once the watch has caught up. */
  target: string | undefined;
}

/**
 * Yields the changes after a version. It ends only with an error, which is `Expired` if the caller must list again.
 * At the start and after a round that was cut short, `confirm` must show that the server is still the same one.
 */
export async function* watchChanges(
  reader: Reader,
  request: WatchRequest,
  confirm?: (current: string) => Promise<void>,
): AsyncGenerator<WatchEvent, void> {
  const { api, clock, signal } = reader;
  const position: Position = { resourceVersion: request.resourceVersion, target: undefined };
  let shortRounds = 0;
  let wasSilent = false;
  for (let isContinuous = false; ;) {
    signal.throwIfAborted();
    // An API server accepts a watch from a future version, as after a restore of etcd, and then stays silent.
    const current = await currentVersion(reader, request);
    if (isOlder(current, position.resourceVersion)) {
      throw new FedError('Expired', 'its resource versions have gone backwards');
    }
    if (!isContinuous) {
      await confirm?.(current);
      position.target = current;
    }
    try {
      isContinuous = yield* watchRound(reader, request, position);
      wasSilent = false;
    } catch (error) {
      signal.throwIfAborted();
      if (!hasCode(error, 'Timeout', 'ConnectionLost') || (wasSilent && error.code === 'Timeout'))
        throw error;
      wasSilent = error.code === 'Timeout';
      if (wasSilent) api.dropConnections();
      isContinuous = false;
    }
    shortRounds = isContinuous ? 0 : shortRounds + 1;
    if (shortRounds >= maxShortRounds)
      throw new FedError('APIError', 'its API server keeps ending the watch');
    if (shortRounds > 1) await sleep(clock, backoffMs(shortRoundBackoff, shortRounds - 2), signal);
  }
}

/** Returns whether the round lasted until the server's timeout. */
async function* watchRound(
  reader: Reader,
  request: WatchRequest,
  position: Position,
): AsyncGenerator<WatchEvent, boolean> {
  const { clock } = reader;
  const timeoutSeconds = position.target === undefined ? Math.ceil(request.renewMs / 1000) : catchUpSeconds;
  const silenceMs = timeoutSeconds * 1000 + graceMs;
  using scope = new Scope(reader.signal);
  const describe = (waited: string): string => `its API server's watch was silent for ${waited}`;
  const { resourceVersion } = position;
  const query = { watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds };
  async function* batches(): AsyncGenerator<Batch> {
    const { body } = await getWithRetry({ ...reader, signal: scope.signal }, apiRequestFor(request, query));
    yield* readChanges(body, request);
  }

  const startedAt = clock.now();
  let isBusy = false;
  for await (const batch of withIdleTimeout(batches(), { scope, clock, ms: silenceMs, describe })) {
    position.resourceVersion = batch.resourceVersion;
    if (batch.page.rows.length > 0) {
      isBusy = true;
      yield { type: 'changes', resourceVersion: batch.resourceVersion, bytes: await packPage(batch.page) };
    }
    const hasArrived = position.target !== undefined && !isOlder(batch.resourceVersion, position.target);
    if (hasArrived || (position.target === undefined && batch.page.rows.length === 0)) yield synced(position);
  }
  const isFullTerm = clock.now() - startedAt >= timeoutSeconds * 1000 * fullTermShare;
  // Many API servers send no bookmark for a quiet resource. A complete round without changes proves as much.
  if (isFullTerm && !isBusy) yield synced(position);
  return isFullTerm;
}

function synced(position: Position): WatchEvent {
  position.target = undefined;
  return { type: 'synced', resourceVersion: position.resourceVersion };
}

async function currentVersion(reader: Reader, request: WatchRequest): Promise<string> {
  const describe = (waited: string): string => `no answer from its API server in ${waited}`;
  using scope = new Scope(reader.signal).setDeadline(reader.clock, reader.timeoutMs, describe);
  const lookup = apiRequestFor({ ...request, ...versionLookup(request.namespace) }, { limit: 1 });
  const { body } = await getWithRetry({ ...reader, signal: scope.signal }, lookup);
  return ((await json(body)) as Partial<KubeList<unknown>>).metadata?.resourceVersion ?? '';
}

interface Batch {
  /** It has no rows if only bookmarks arrived. */
  page: Page<Change>;
  resourceVersion: string;
}

/** Turns a watch's body into pages. Events that arrived together share a page, so batching adds no delay. */
export async function* readChanges(body: AsyncIterable<Buffer>, request: ListRequest): AsyncGenerator<Batch> {
  // Only the first event of a watch has the columns.
  let columns: Column[] | undefined;
  for await (const lines of watchLines(body)) {
    const rows: Change[] = [];
    let resourceVersion: string | undefined;
    let failure: Status | undefined;
    for (const line of lines) {
      const { type, object } = parseBody(line) as { type?: string; object?: Body };
      if (type === 'ERROR') {
        failure = object as Status;
        break;
      }
      resourceVersion = object?.metadata?.resourceVersion;
      if (!object || !resourceVersion)
        throw new FedError('APIError', 'its API server sent an event without a version');
      if (object.columnDefinitions?.length) columns = object.columnDefinitions;
      const change = changeTypes.find((known) => known === type);
      if (!change) continue;
      if (object.kind === 'Table') object.columnDefinitions = columns;
      const page = toPage(object, { ...request, name: object.metadata?.name });
      columns = page.columns;
      for (const row of page.rows) rows.push({ ...row, change });
    }
    if (resourceVersion) yield { page: { columns, rows }, resourceVersion };
    if (failure) throw statusError(failure.code ?? 500, JSON.stringify(failure));
  }
}
