import type { Writable } from 'node:stream';
import type { Clock } from '../../../shared/base/clock.ts';

/** An API server gives a whole list as long. */
export const stallMs = 60_000;
/** A reader that takes this much has made progress. */
const sliceBytes = 64 << 10;

/**
 * Passes a response's body on, and cuts the connection if its reader takes nothing for `stallMs`. The client then
 * sees a failure, and never a short answer. Time spent waiting for the source does not count.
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
