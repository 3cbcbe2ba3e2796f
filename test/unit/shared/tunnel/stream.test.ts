import { buffer } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { Notifier } from '../../../../shared/base/runtime.ts';
import { dataCost, initialWindow } from '../../../../shared/tunnel/frame.ts';
import { type Carrier, Stream } from '../../../../shared/tunnel/stream.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const seed = 1;
const withCode = (code: string) => expect.objectContaining({ code });

describe('credit', () => {
  /** Two ends of a stream, whose tunnel has `budget` bytes for larger windows. */
  function connect(budget: number) {
    const account = { reserved: 0, sent: 0 };
    const carrierTo = (peer: () => Stream): Carrier => ({
      clock: new ManualClock(),
      send(frame) {
        if (frame.type === 'data') account.sent += dataCost(frame.bytes);
        if (frame.type === 'reset') peer().drop(new FedError('Cancelled', 'reset'));
        else peer().receive(frame);
      },
      hasRoom: () => true,
      flushed: new Notifier(),
      reserve: (more) => account.reserved + more <= budget && Boolean((account.reserved += more)),
      release: (_, reserved) => void (account.reserved -= reserved),
    });
    const writer: Stream = new Stream(
      1,
      carrierTo(() => reader),
    );
    const reader: Stream = new Stream(
      1,
      carrierTo(() => writer),
    );
    return { writer, reader, account };
  }

  test('any writes reach a reader that pauses anywhere, within its window', async () => {
    const source = Buffer.from(Uint32Array.from({ length: 100_000 }, (_, index) => index).buffer);
    const sizes = fc.array(fc.oneof(fc.nat(2000), fc.nat(source.length)), { maxLength: 30, size: 'max' });
    const pauses = fc.infiniteStream(fc.boolean());
    const property = fc.asyncProperty(sizes, fc.nat(4 << 20), pauses, async (lengths, budget, pause) => {
      const { writer, reader, account } = connect(budget);
      const writes = lengths.map((length) => source.subarray(0, length));
      const writing = (async () => {
        for (const piece of writes) await writer.write(piece);
        writer.end();
      })();
      const received: Buffer[] = [];
      let read = 0;
      for await (const piece of reader) {
        received.push(piece);
        read += dataCost(piece);
        if (pause.next().value) await setImmediate();
        expect(account.sent - read).toBeLessThanOrEqual(initialWindow + account.reserved);
      }
      await writing;
      expect(Buffer.concat(received).equals(Buffer.concat(writes))).toBe(true);
      reader[Symbol.dispose]();
      expect(account.reserved).toBe(0);
    });
    await fc.assert(property, { seed, numRuns: 50 });
  });

  test('a writer waits for credit when the reader leaves', async () => {
    const { writer, reader, account } = connect(0);
    const writing = writer.write(Buffer.alloc(2 * initialWindow));
    await setImmediate();
    expect(account.sent).toBe(initialWindow);
    reader[Symbol.dispose]();
    await expect(writing).rejects.toEqual(withCode('Cancelled'));
  });

  test('the tunnel closes just before, or just after, the end of a stream', async () => {
    const [before, after] = [connect(0), connect(0)];
    for (const { writer } of [before, after]) await writer.write(Buffer.from('all'));
    after.writer.end();
    for (const { reader } of [before, after]) reader.drop(new FedError('TunnelDown', 'cut'));
    await expect(buffer(before.reader)).rejects.toEqual(withCode('TunnelDown'));
    expect(String(await buffer(after.reader))).toBe('all');
  });
});
