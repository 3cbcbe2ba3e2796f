import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { FedError, hasCode } from '../../../shared/fed-error.ts';
import { httpStatusOf } from '../../../shared/kube/status-error.ts';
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
  const lines = await watchObjects(call, subject, view, optionsOf(parameters)).catch((error: unknown) => {
    if (!hasCode(error, 'Expired')) throw error;
    return [errorEvent(error)];
  });
  response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  await pipeline(async function* () {
    try {
      yield* lines;
    } catch (error) {
      // A hub that stops ends it between two events, and the client goes on with another.
      if (!call.signal.aborted) yield errorEvent(FedError.from(error));
    }
  }, response);
}

function errorEvent({ code: reason, message }: FedError): string {
  const code = httpStatusOf(reason);
  const object = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', code, reason, message };
  return `${JSON.stringify({ type: 'ERROR', object })}\n`;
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
