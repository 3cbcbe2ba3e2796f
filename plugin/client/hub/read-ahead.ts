/**
 * Keeps a stream flowing while its reader pauses, as a pager does. Konnectivity carries many connections of an API
 * server on one link, and one that is not read can hold up all of them.
 */
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Notifier, Scope } from '../../../shared/base/runtime.ts';

export const maxReadAheadBytes = 16 << 20;
/** A reader that keeps taking chunks keeps its stream, or a list that is larger than the buffer could never arrive. */
export const maxFullMs = 2000;

/** The reader has had every chunk that arrived before the stream was closed. */
export class FellBehind extends FedError {
  constructor() {
    super('ConnectionLost', `the output is not being read, and fell ${maxReadAheadBytes >> 20} MiB behind`);
  }
}

/**
 * Reads the source into a buffer, and aborts `connection` if that stays full. The source must be reading under its
 * signal. A failure reaches the reader after the chunks that came before it.
 */
export async function* readAhead(
  source: AsyncIterable<Buffer>,
  connection: Scope,
  clock: Clock,
): AsyncGenerator<Buffer> {
  const chunks: Buffer[] = [];
  const changes = new Notifier();
  let heldBytes = 0;
  let isOver = false;
  using reading = new Scope();

  async function fill(): Promise<void> {
    for await (const chunk of source) {
      chunks.push(chunk);
      heldBytes += chunk.length;
      changes.notify();
      if (heldBytes < maxReadAheadBytes) continue;
      const cancel = clock.after(maxFullMs, () => connection.abort(new FellBehind()));
      await changes.until(() => heldBytes < maxReadAheadBytes, connection.signal).finally(cancel);
    }
  }
  const filled = fill();
  void Promise.allSettled([filled]).then(() => {
    isOver = true;
    changes.notify();
  });

  for (;;) {
    await changes.until(() => isOver || chunks.length > 0, reading.signal);
    const chunk = chunks.shift();
    if (!chunk) return await filled;
    heldBytes -= chunk.length;
    changes.notify();
    yield chunk;
  }
}
