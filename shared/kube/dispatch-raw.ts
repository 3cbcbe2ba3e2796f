import type { IncomingHttpHeaders } from 'node:http';
import { addAbortSignal, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Dispatcher } from 'undici';
import { FedError } from '../base/errors.ts';
import type { RawHeaders, RawRequest, RawResponse } from '../member/raw-request.ts';

/** One request, bytes in and bytes out. undici's own `upgrade` would drop the answer of a server that refuses. */
export function dispatchRaw(
  dispatcher: Dispatcher,
  origin: string,
  { method, path, headers: { upgrade, ...headers }, body }: RawRequest,
  signal: AbortSignal,
): Promise<RawResponse> {
  return new Promise((resolve, reject) => {
    let running: Dispatcher.DispatchController | undefined;
    const answer = new Readable({
      read: () => running?.resume(),
      destroy(error, done) {
        if (!answer.readableEnded) running?.abort(error ?? new FedError('Cancelled', 'the reader has left'));
        done(error);
      },
    });
    // After the head this does nothing, and the reader gets the error.
    addAbortSignal(signal, answer).on('error', reject);
    const options = {
      origin,
      method,
      path,
      headers,
      upgrade: upgrade?.toString(),
      body: body && !upgrade ? Readable.from(body, { objectMode: false }) : undefined,
      headersTimeout: 0,
      bodyTimeout: 0,
    };
    dispatcher.dispatch(options, {
      onRequestStart(controller) {
        running = controller;
        if (signal.aborted) controller.abort(FedError.from(signal.reason, 'Cancelled'));
      },
      onRequestUpgrade(_, status, received, socket) {
        running = undefined;
        answer.destroy();
        addAbortSignal(signal, socket).on('error', reject);
        // A failure destroys the socket, which is how the reader learns of it.
        if (body) pipeline(body, socket).catch(reject);
        resolve({ status, headers: present(received), body: socket });
      },
      onResponseStart(_, status, received) {
        if (status >= 200) resolve({ status, headers: present(received), body: answer });
      },
      onResponseData(controller, chunk) {
        if (!answer.push(chunk)) controller.pause();
      },
      onResponseEnd() {
        running = undefined;
        answer.push(null);
      },
      onResponseError: (_, error) => void answer.destroy(error),
    });
  });
}

function present(headers: IncomingHttpHeaders): RawHeaders {
  return Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])),
  );
}
