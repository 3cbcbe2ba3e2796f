import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Server } from 'node:net';
import type { Writable } from 'node:stream';
import { type FedError, hasCode, networkCodes, outageCodes } from '../../../../shared/base/errors.ts';
import type { Clock } from '../../../../shared/base/runtime.ts';
import { httpStatusOf } from '../../../../shared/kube/errors.ts';
import type { Status } from '../../../../shared/kube/objects.ts';
import { respondToUpgrade, sendJson } from '../../links/index.ts';

/** A reader may take nothing for this long, which is the time that an API server allows for a whole list. */
export const stallMs = 60_000;
/** A reader that takes this much has made progress. */
const sliceBytes = 64 << 10;

export function sendFailure(response: ServerResponse, error: FedError, headers?: OutgoingHttpHeaders): void {
  const status = failureStatus(error);
  sendJson(response, status.code, status, headers);
}

/** The line with which a watch fails after its answer has begun. */
export function errorEvent(error: FedError): string {
  return `${JSON.stringify({ type: 'ERROR', object: { ...failureStatus(error), metadata: {} } })}\n`;
}

export function failureStatus(error: FedError): Status & { code: number } {
  const { code: reason, message } = error;
  // An unknown cluster is not a 404, as a client would conclude that the object is absent.
  const isDown = hasCode(error, ...outageCodes, 'UnknownCluster', 'Timeout', ...networkCodes);
  const code = isDown ? 503 : httpStatusOf(reason === 'Usage' ? 'BadRequest' : reason);
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message };
}

/**
 * Cuts the connection if its reader takes nothing for `stallMs`, so the client sees a failure and never a short answer.
 * Time spent waiting for the source does not count.
 */
export async function* dropStalled(
  body: AsyncIterable<string | Buffer>,
  response: Writable,
  clock: Clock,
): AsyncGenerator<Buffer> {
  let cancel = (): void => {};
  response.once('close', () => cancel());
  const awaitReader = (): void => {
    // Nothing would cancel the timer of a response that has closed, and it would delay the hub's exit.
    if (!response.destroyed) cancel = clock.after(stallMs, () => response.destroy());
  };
  for await (const piece of body) {
    const bytes = typeof piece === 'string' ? Buffer.from(piece) : piece;
    for (let offset = 0; offset < bytes.length; offset += sliceBytes) {
      awaitReader();
      yield bytes.subarray(offset, offset + sliceBytes);
      cancel();
    }
  }
  // The reader has yet to take the last bytes.
  awaitReader();
}

/** Hands requests for an upgrade to the server's ordinary handler. After a 101, the handler uses `request.socket`. */
export function acceptUpgrades<S extends Server>(server: S): S {
  return server.on('upgrade', (request: IncomingMessage, _: unknown, head: Buffer) => {
    const response = respondToUpgrade(request);
    if (!response) return;
    request.socket.on('drain', () => response.emit('drain')).unshift(head);
    server.emit('request', request, response);
  });
}
