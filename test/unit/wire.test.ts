import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FedError } from '../../shared/base/errors.ts';
import { Notifier } from '../../shared/base/notifier.ts';
import { decodeRecords, encodeRecord } from '../../shared/base/records.ts';
import {
  dataCost,
  decodeFrame,
  encodeFrame,
  type Frame,
  initialWindow,
  maxFrameBytes,
} from '../../shared/tunnel/frame.ts';
import { type Carrier, Stream } from '../../shared/tunnel/stream.ts';
import { ManualClock } from './support/manual-clock.ts';

const seed = 1;
const u32 = fc.nat(2 ** 32 - 1);
const bytes = (minLength = 0) => fc.uint8Array({ minLength, maxLength: 40 }).map((some) => Buffer.from(some));
const withCode = (code: string) => expect.objectContaining({ code });

describe('frames', () => {
  const value = fc.json().map((json) => JSON.parse(JSON.stringify(JSON.parse(json))));
  const frames = fc.oneof(
    fc.record({ type: fc.constantFrom('hello', 'ping', 'answer', 'open', 'reset'), stream: u32, value }),
    fc.record({ type: fc.constant('data'), stream: u32, bytes: bytes() }),
    fc.record({ type: fc.constant('credit'), stream: u32, amount: u32 }),
    fc.record({ type: fc.constantFrom('end', 'drain', 'probe'), stream: u32 }),
  );

  test('any frame arrives as it was sent', () => {
    const arrives = (frame: Frame) => {
      expect(decodeFrame(encodeFrame(frame))).toEqual(frame);
    };
    fc.assert(fc.property(frames, arrives), { seed, numRuns: 500 });
  });

  test('any bytes are a frame or a ProtocolError', () => {
    const property = fc.property(fc.nat(8), bytes(), (type, rest) => {
      let outcome: unknown;
      try {
        outcome = decodeFrame(Buffer.from([type, ...rest])).stream;
      } catch (error) {
        outcome = FedError.from(error).code;
      }
      expect(['ProtocolError', ...(rest.length < 4 ? [] : [rest.readUInt32BE()])]).toContain(outcome);
    });
    fc.assert(property, { seed, numRuns: 1000 });
  });

  test('a request is too large to send', () => {
    const frame = { type: 'open', stream: 1, value: 'x'.repeat(maxFrameBytes) } as const;
    expect(() => encodeFrame(frame)).toThrow(withCode('TooLarge'));
  });
});

describe('records', () => {
  const event = fc.record(
    { type: fc.string({ unit: 'binary' }), bytes: bytes(1) },
    { requiredKeys: ['type'] },
  );
  const events = fc.array(event, { minLength: 1 });
  const decode = (...chunks: Buffer[]) => Readable.from(decodeRecords(Readable.from(chunks))).toArray();

  test('the bytes are split anywhere', async () => {
    const property = fc.asyncProperty(events, fc.array(u32, { maxLength: 40 }), async (sent, points) => {
      const whole = Buffer.concat(sent.map(encodeRecord));
      const starts = [0, ...points.map((point) => point % whole.length).sort((a, b) => a - b)];
      expect(await decode(...starts.map((at, index) => whole.subarray(at, starts[index + 1])))).toEqual(sent);
    });
    await fc.assert(property, { seed });
  });

  test('the bytes end inside a record', async () => {
    const property = fc.asyncProperty(events, u32, async (sent, point) => {
      const records = sent.map(encodeRecord);
      const last = records.pop()!;
      const cut = last.subarray(0, 1 + (point % (last.length - 1)));
      await expect(decode(...records, cut)).rejects.toEqual(withCode('ConnectionLost'));
    });
    await fc.assert(property, { seed });
  });

  test.each([
    ['claims gigabytes', Buffer.alloc(8, 0xff)],
    ['is not JSON', Buffer.from([0, 0, 0, 1, 0, 0, 0, 0, 0x7b])],
  ])('a record %s', async (_, record) => {
    await expect(decode(record)).rejects.toEqual(withCode('ProtocolError'));
  });
});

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
