import { json } from 'node:stream/consumers';
import { sleep } from '../base/clock.ts';
import { formatSeconds } from '../base/duration.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { Scope } from '../base/scope.ts';
import { statusError } from '../kube/errors.ts';
import type { KubeList, Status } from '../kube/objects.ts';
import { watchLines } from '../kube/watch.ts';
import { type Body, parseBody, toPage } from './decode.ts';
import type { ListRequest, WatchEvent, WatchRequest } from './member.ts';
import { type Change, changeTypes, type Column, packPage, type Page } from './page.ts';
import { apiRequestFor, getWithRetry, type Reader, versionLookup } from './reader.ts';
import { isOlder } from './resource-version.ts';

/** A round that has to show that nothing more is due. The shortest that an API server grants. */
const catchUpSeconds = 1;
/** The server ends a round on time, so one that is silent for this much longer is dead. */
const graceMs = 4000;
/** The server's timer starts before ours, by the time that the answer's head takes. */
const fullTermShare = 0.8;
/** After a round that was ended early, doubled for each one in a row. */
const firstPauseMs = 100;
const maxPauseMs = 5000;
/** This many such rounds in a row prove nothing about the present, so the watch fails. */
const maxShortRounds = 5;

interface Position {
  resourceVersion: string;
  /** While catching up: the version that the member had at the start. */
  target: string | undefined;
}

/**
 * The changes after a version. It watches in rounds that the server ends on time, which tells a quiet
 * watch from a dead connection. It ends only with an error, and with `Expired` when the caller must list again.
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
    // From a version in the future, as after a restore of etcd, a watch is accepted and stays silent.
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
    if (shortRounds > 1) await sleep(clock, Math.min(firstPauseMs * 2 ** shortRounds, maxPauseMs), signal);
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
  const expectAnswer = (): Scope =>
    scope.setDeadline(
      clock,
      silenceMs,
      () => `its API server's watch was silent for ${formatSeconds(silenceMs)}`,
    );

  const { resourceVersion } = position;
  const query = { watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds };
  const startedAt = clock.now();
  expectAnswer();
  const { body } = await getWithRetry({ ...reader, signal: scope.signal }, apiRequestFor(request, query));
  let isBusy = false;
  for await (const batch of readChanges(body, request)) {
    // The time that a slow reader takes is not the member's silence.
    scope.clearDeadline();
    position.resourceVersion = batch.resourceVersion;
    if (batch.page.rows.length > 0) {
      isBusy = true;
      yield { type: 'changes', resourceVersion: batch.resourceVersion, bytes: await packPage(batch.page) };
    }
    const hasArrived = position.target !== undefined && !isOlder(batch.resourceVersion, position.target);
    if (hasArrived || (position.target === undefined && batch.page.rows.length === 0)) yield synced(position);
    expectAnswer();
  }
  scope.clearDeadline();
  const isFullTerm = clock.now() - startedAt >= timeoutSeconds * 1000 * fullTermShare;
  // Many API servers send no bookmark for a quiet resource. A round that ran its term says the same.
  if (isFullTerm && !isBusy) yield synced(position);
  return isFullTerm;
}

function synced(position: Position): WatchEvent {
  position.target = undefined;
  return { type: 'synced', resourceVersion: position.resourceVersion };
}

async function currentVersion(reader: Reader, request: WatchRequest): Promise<string> {
  const { clock, timeoutMs, signal } = reader;
  using scope = new Scope(signal).setDeadline(
    clock,
    timeoutMs,
    () => `no answer from its API server in ${formatSeconds(timeoutMs)}`,
  );
  const lookup = { ...request, ...versionLookup(request.namespace) };
  const { body } = await getWithRetry(
    { ...reader, signal: scope.signal },
    apiRequestFor(lookup, { limit: 1 }),
  );
  return ((await json(body)) as Partial<KubeList<unknown>>).metadata?.resourceVersion ?? '';
}

export interface Batch {
  /** Without rows if the batch was only bookmarks. */
  page: Page<Change>;
  resourceVersion: string;
}

/** A watch's body as pages. What arrived together stays together, so batching adds no delay. */
export async function* readChanges(body: AsyncIterable<Buffer>, request: ListRequest): AsyncGenerator<Batch> {
  // Only the first event of a watch has them.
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
      const single = { ...request, name: object.metadata?.name };
      const page = toPage(
        { ...object, ...(object.kind === 'Table' && { columnDefinitions: columns }) },
        single,
      );
      columns = page.columns;
      for (const row of page.rows) rows.push({ ...row, change });
    }
    if (resourceVersion) yield { page: { columns, rows }, resourceVersion };
    if (failure) throw statusError(failure.code ?? 500, JSON.stringify(failure));
  }
}
