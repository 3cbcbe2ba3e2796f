import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { dropStalled } from '../api/drop-stalled.ts';
import { errorEvent } from '../api/send-failure.ts';
import type { FleetCall, Subject } from './fleet-call.ts';
import type { View } from './view.ts';
import { watchObjects, type WatchOptions } from './watch-objects.ts';

/** Answers a watch. As from an API server, 410 comes as an event, which is where informers look for it. */
export async function sendWatch(
  response: ServerResponse,
  call: FleetCall,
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
