import { gunzipSync } from 'node:zlib';
import { FedError } from './fed-error.ts';

/** Bytes from a peer that is not trusted to keep them few. Unpacking stops at the limit, with `TooLarge`. */
export function gunzipWithin(bytes: Uint8Array, maxBytes: number, what: string): Buffer {
  try {
    return gunzipSync(bytes, { maxOutputLength: maxBytes });
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'ERR_BUFFER_TOO_LARGE') throw cause;
    throw new FedError('TooLarge', `${what} is over the limit of ${maxBytes >> 20} MiB`, { cause });
  }
}
