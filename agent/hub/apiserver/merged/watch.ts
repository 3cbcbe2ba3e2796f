import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { sleep } from '../../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { Notifier } from '../../../../shared/base/notifier.ts';
import { Scope } from '../../../../shared/base/scope.ts';
import { Channel } from '../../../../shared/fleet/channel.ts';
import type { Member } from '../../../../shared/member/member.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import type { AnyAccess } from '../auth/rbac.ts';
import { dropStalled, errorEvent } from '../proxy/responses.ts';
import { notJoined } from '../query/request.ts';
import { ClientStore, type Update } from './client-store.ts';
import { EventWriter } from './event-writer.ts';
import {
  describeGaps,
  describeHidden,
  gapError,
  missingCluster,
  requiredFreshness,
  requireEnough,
  versionGap,
} from './freshness.ts';
import type { JoinedCluster, MergedRequest } from './request.ts';
import type { Subject } from './subject.ts';
import { bookmarkEveryMs, renewMs, timeoutMs } from './timers.ts';
import { noVersion, VersionVector } from './version-vector.ts';
import { needsOf, type View } from './view.ts';

/** Answers a watch. As from an API server, 410 comes as an event, which is where informers look for it. */
export async function sendWatch(
  response: ServerResponse,
  call: MergedRequest,
  subject: Subject,
  view: View,
  parameters: URLSearchParams,
): Promise<void> {
  const options = optionsOf(parameters);
  function onStart(): void {
    if (!response.headersSent) response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  }
  let refusal: FedError | undefined;
  async function* lines(): AsyncGenerator<string> {
    try {
      yield* await watchObjects(call, subject, view, { ...options, onStart });
      call.signal.throwIfAborted();
    } catch (cause) {
      const error = call.signal.aborted
        ? FedError.from(call.signal.reason, 'Cancelled')
        : FedError.from(cause);
      if (hasCode(cause, 'Expired')) onStart();
      if (!response.headersSent) refusal = error;
      // A hub that stops ends it between two events, and the client goes on with another.
      else if (error.code !== 'Cancelled') yield errorEvent(error);
    }
  }
  await pipeline(dropStalled(lines(), response, call.clock), response, { end: false });
  if (refusal) throw refusal;
  response.end();
}

function optionsOf(parameters: URLSearchParams): Omit<WatchOptions, 'onStart'> {
  // client-go then falls back to a list, which can say that it is incomplete.
  if (parameters.has('sendInitialEvents'))
    throw new FedError('BadRequest', 'sendInitialEvents is not supported; list, then watch from its version');
  const seconds = parameters.get('timeoutSeconds') || '0';
  if (!/^\d+$/.test(seconds)) throw new FedError('BadRequest', 'timeoutSeconds must be a whole number');
  const version = parameters.get('resourceVersion') || '0';
  return {
    cursor: version === '0' ? undefined : version,
    bookmarks: !/^(0|false)$/i.test(parameters.get('allowWatchBookmarks') ?? '0'),
    lastsMs: Number(seconds) * 1000 || undefined,
  };
}

export interface WatchOptions {
  /** Without one, the current objects come first. */
  cursor?: string;
  bookmarks: boolean;
  lastsMs?: number;
  /** Called before the first line. A failure before this refuses the watch, and one after it ends the watch. */
  onStart?: () => void;
}

type Message =
  | (Update & { cluster: string; uid: string | undefined })
  | { type: 'start' | 'bookmark' | 'end' }
  | { type: 'failed'; error: FedError };

/**
 * The lines of a watch of every cluster. None waits for another, and an outage deletes nothing. It fails with
 * `Expired` when the client's objects cannot be continued exactly. A live watch is the exception: it starts only
 * once every cluster has answered, and fails when one is lost.
 */
export async function watchObjects(
  call: MergedRequest,
  subject: Subject,
  view: View,
  options: WatchOptions,
): Promise<AsyncIterable<string>> {
  const { rights } = call;
  const access = accessOf(subject);
  const holdings = options.cursor
    ? await call.resume(subject, options.cursor, call.signal)
    : new VersionVector();
  const selected = select(call, subject);
  const allowed = await Promise.all([...selected.keys()].map((name) => rights.allows(name, access)));
  const watched = new Map([...selected].filter((_, index) => allowed[index]));
  for (const [name, { uid }] of holdings.positions) {
    if (!selected.has(name) || selected.get(name)?.uid !== uid) throw hasLeft(name);
    if (!watched.has(name)) throw new FedError('Forbidden', rights.refusal(name, access));
  }
  if (watched.size === 0) {
    if (!(await rights.allows(subject.cluster ?? '', access)))
      throw new FedError('Forbidden', rights.refusal('', access));
    throw new FedError('Unavailable', subject.cluster ? notJoined(subject.cluster) : 'no cluster has joined');
  }
  const demand = requiredFreshness(call.context, subject, view.table);
  const gaps = [...watched].flatMap(([name, { member }]) => {
    const { outage } = member;
    if (!outage) return [];
    const gap = missingCluster(name, outage);
    return demand.isLive ? gap : { ...gap, message: `its changes come when it is back: ${outage.message}` };
  });
  call.warn([...describeGaps(gaps), ...describeHidden(selected.size - watched.size)]);
  if (demand.isLive) requireEnough(gaps, demand);
  return stream(call, subject, view, options, holdings, new Set(demand.isLive ? watched.keys() : []));
}

/** No event is sent until each of the `awaited` clusters has answered. */
async function* stream(
  call: MergedRequest,
  subject: Subject,
  view: View,
  { bookmarks, lastsMs = Infinity, onStart }: WatchOptions,
  holdings: VersionVector,
  awaited: Set<string>,
): AsyncGenerator<string> {
  const { clock } = call;
  const demand = requiredFreshness(call.context, subject, view.table);
  using scope = new Scope(call.signal);
  using writer = new EventWriter(subject, view, holdings, call.cursors);
  const { signal } = scope;
  const messages = new Channel<Message>(signal);
  const fail = (error: unknown): void => messages.close({ type: 'failed', error: FedError.from(error) });
  const { cluster: _, name: __, ...selection } = subject;
  const request = { ...selection, ...needsOf(view, subject.resource), timeoutMs, renewMs };

  /** The UID of each cluster that was considered, and the names of those that the caller may watch. */
  const met = new Map([...holdings.positions].map(([name, { uid }]) => [name, uid]));
  const followed = new Set([...met.keys(), ...awaited]);
  const started = new Set<string>();
  const refusing = new Set<string>();
  const answers = new Notifier();

  /** Fails unless the update is from a fresh cluster, and holds it back until all clusters have answered. */
  async function requireFresh(cluster: string, member: Member, update: Update): Promise<void> {
    if (update.type === 'lost') {
      const error = await unlessUnserved(member, subject, update.error, signal);
      if (error) throw gapError([missingCluster(cluster, error)], followed.size === 1, demand);
    } else if (update.type === 'moved' && update.rows.length === 0 && update.progress.at === noVersion)
      return;
    if (awaited.delete(cluster) && awaited.size === 0) {
      messages.push({ type: 'start' });
      answers.notify();
    }
    await answers.until(() => awaited.size === 0, signal);
  }

  async function follow(cluster: string, { member, uid }: JoinedCluster): Promise<void> {
    if (!(await call.rights.allows(cluster, accessOf(subject))) || !met.has(cluster)) return;
    followed.add(cluster);
    const start = holdings.positions.get(cluster);
    const follower = new ClientStore({ member, request, clock, signal }, start, !demand.isLive, call.account);
    for await (const update of follower.updates()) {
      if (demand.isLive) await requireFresh(cluster, member, update);
      await messages.send({ ...update, cluster, uid });
    }
  }

  function followFleet(): void {
    const selected = select(call, subject);
    for (const name of awaited) if (!selected.has(name)) return fail(hasLeft(name));
    for (const [name, uid] of met) {
      if (selected.has(name) && selected.get(name)?.uid === uid) continue;
      if (followed.has(name)) return fail(hasLeft(name));
      met.delete(name);
      started.delete(name);
    }
    for (const [name, joined] of selected) {
      if (started.has(name)) continue;
      started.add(name);
      met.set(name, joined.uid);
      follow(name, joined).catch(fail);
    }
  }

  async function keepTime(): Promise<void> {
    const endAt = clock.now() + lastsMs;
    while (!signal.aborted && clock.now() < endAt) {
      await sleep(clock, Math.min(bookmarkEveryMs, endAt - clock.now()), signal);
      if (bookmarks) messages.push({ type: 'bookmark' });
    }
    messages.close({ type: 'end' });
  }

  if (awaited.size === 0) messages.push({ type: 'start' });
  call.changes.listen(followFleet, signal);
  followFleet();
  for await (const message of messages) {
    if (message.type === 'failed') throw message.error;
    if (message.type === 'start') {
      onStart?.();
      void keepTime();
    }
    if (message.type === 'bookmark') yield writer.bookmark();
    if (message.type === 'lost' && message.isRefusal) {
      // A bad selector, or a resource that no member lets us watch, must not pass for a quiet fleet.
      if (refusing.add(message.cluster).size === followed.size) throw message.error;
    }
    if (message.type !== 'moved' && message.type !== 'packed') continue;
    for await (const moved of message.type === 'packed' ? message.moves : [message]) {
      if (moved.progress.at !== noVersion) refusing.delete(message.cluster);
      const lines = writer.write(message.cluster, message.uid, moved);
      if (lines !== '') yield lines;
    }
  }
}

/** The error, unless it only says that the cluster lacks the resource in every version. */
async function unlessUnserved(
  member: Member,
  { resource }: Subject,
  error: FedError,
  signal: AbortSignal,
): Promise<FedError | undefined> {
  if (error.code !== 'NotFound') return error;
  return member.catalogue(timeoutMs, signal).then(
    () => versionGap(member, resource),
    (cause: unknown) => FedError.from(cause),
  );
}

function accessOf({ resource, namespace }: Subject): AnyAccess {
  return { verb: 'watch', resource: qualifiedName(resource), namespace };
}

function select(call: MergedRequest, { cluster }: Subject): Map<string, JoinedCluster> {
  return new Map([...call.clusters()].filter(([name]) => (cluster ?? name) === name));
}

function hasLeft(cluster: string): FedError {
  return new FedError('Expired', `cluster ${cluster} has left the fleet; list again`);
}
