/** Readers for input from a peer that is not trusted to keep it small. Each fails with `TooLarge` at its limit. */
import { json } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { FedError } from './errors.ts';

/** Agent and hub exchange a few hundred bytes outside the tunnel, and a few thousand with a diagnosis. */
export const maxBodyBytes = 64 << 10;

export async function readJsonBody(body: AsyncIterable<Buffer>, maxBytes?: number): Promise<unknown> {
  try {
    return await json(bounded(body, maxBytes));
  } catch (error) {
    throw FedError.from(error, 'BadRequest');
  }
}

export async function* bounded(body: AsyncIterable<Buffer>, maxBytes = maxBodyBytes): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of body) {
    if ((size += chunk.length) > maxBytes)
      throw new FedError('TooLarge', `the body is over the limit of ${maxBytes >> 10} KiB`);
    yield chunk;
  }
}

/** `what` names the bytes in the error's message. */
export function gunzipWithin(bytes: Uint8Array, maxBytes: number, what: string): Buffer {
  try {
    return gunzipSync(bytes, { maxOutputLength: maxBytes });
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'ERR_BUFFER_TOO_LARGE') throw cause;
    throw new FedError('TooLarge', `${what} is over the limit of ${maxBytes >> 20} MiB`, { cause });
  }
}
