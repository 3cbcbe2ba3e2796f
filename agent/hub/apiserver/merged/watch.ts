import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import type { Resume } from '../../../../shared/fleet/query.ts';
import { watchFleet } from '../../../../shared/fleet/watch-fleet.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import { limitList } from '../../../../shared/member/wrappers.ts';
import { dropStalled, errorEvent } from '../proxy/responses.ts';
import { VersionVector } from './cursors.ts';
import { EventWriter } from './event-writer.ts';
import { requiredFreshness } from './freshness.ts';
import { queryOf } from './pages.ts';
import type { ObjectRequest } from './request.ts';
import type { Subject } from './subject.ts';
import { needsOf } from './view.ts';
import { type EncoderOptions, KubernetesEncoder } from './watch-encoder.ts';

interface WatchOptions extends Pick<EncoderOptions, 'bookmarks' | 'lastsMs'> {
  /** Without a cursor, the current objects come first. */
  cursor?: string;
  /** Called before the first line. A failure before that refuses the watch, and a later one ends it. */
  onStart?: () => void;
}

/** Answers a watch. As from an API server, 410 comes as an event, which is where informers look for it. */
export async function sendWatch(
  call: ObjectRequest,
  response: ServerResponse,
  parameters: URLSearchParams,
): Promise<void> {
  const { clock, signal } = call;
  const options = optionsOf(parameters);
  function onStart(): void {
    if (!response.headersSent) response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  }
  let refusal: FedError | undefined;
  async function* lines(): AsyncGenerator<string> {
    try {
      yield* watchObjects(call, { ...options, onStart });
      signal.throwIfAborted();
    } catch (cause) {
      const error = signal.aborted ? FedError.from(signal.reason, 'Cancelled') : FedError.from(cause);
      if (hasCode(cause, 'Expired')) onStart();
      if (!response.headersSent) refusal = error;
      // A hub that stops ends it between two events, and the client goes on with another.
      else if (error.code !== 'Cancelled') yield errorEvent(error);
    }
  }
  await pipeline(dropStalled(lines(), response, clock), response, { end: false });
  if (refusal) throw refusal;
  response.end();
}

function optionsOf(parameters: URLSearchParams): WatchOptions {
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

/** Yields the lines of a watch. It fails with `Expired` when the client's objects cannot be continued exactly. */
export async function* watchObjects(call: ObjectRequest, options: WatchOptions): AsyncGenerator<string> {
  const { subject, view, clock, signal } = call;
  const { resource } = subject;
  const vector = options.cursor ? await call.resume(subject, options.cursor, signal) : new VersionVector();
  const freshness = requiredFreshness(call.context, subject, view.table);
  const events = watchFleet({
    members: () =>
      [...call.clusters()]
        .filter(([name]) => (subject.cluster ?? name) === name)
        .map(([, { member, uid = '' }]) => ({ member: limitList(member), id: uid, exact: false, clock })),
    memberChanges: call.changes,
    query: queryOf({ ...subject, ...needsOf(view, resource), name: undefined }),
    known: { resources: [resource], failedGroups: [] },
    resume: resumeOf(vector, subject),
    authorizer: call.rights,
    encoder: new KubernetesEncoder(call, { ...options, vector, freshness }),
    signal,
  });
  using writer = new EventWriter(call, vector);
  let clusterCount = 0;
  const refusing = new Set<string>();
  for await (const event of events) {
    switch (event.type) {
      case 'error':
        throw new FedError(event.code, event.message);
      case 'down':
        // The resource is given, so only the loss of a right can keep a cluster's feed from running.
        throw new FedError('Forbidden', event.fault.message);
      case 'selected':
        clusterCount = event.clusters.length;
        break;
      case 'start':
        options.onStart?.();
        break;
      case 'bookmark':
        yield writer.bookmark();
        break;
      case 'lost':
        // A bad selector, or a resource that no member lets us watch, must not pass for a quiet fleet.
        if (event.isRefusal && refusing.add(event.cluster).size === clusterCount) throw event.error;
        break;
      case 'batch':
      case 'packed':
        for await (const batch of event.type === 'packed' ? event.batches : [event]) {
          if (batch.progress.at !== undefined) refusing.delete(event.cluster);
          const lines = writer.write(event.cluster, event.uid, batch);
          if (lines !== '') yield lines;
        }
        break;
      case 'feeds':
      case 'end':
    }
  }
}

function resumeOf({ positions }: VersionVector, { resource }: Subject): Resume {
  const key = qualifiedName(resource);
  const clusters = [...positions].map(([name, { uid = '', at }]): Resume['clusters'][number] => ({
    name,
    id: uid,
    versions: at === undefined ? [] : [[key, at]],
  }));
  return { clusters, resources: [] };
}
