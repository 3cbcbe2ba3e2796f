import { Readable } from 'node:stream';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decodeRecords, encodeRecord } from '../../../../shared/base/byte-streams.ts';

const seed = 1;
const u32 = fc.nat(2 ** 32 - 1);
const bytes = (minLength = 0) => fc.uint8Array({ minLength, maxLength: 40 }).map((some) => Buffer.from(some));
const withCode = (code: string) => expect.objectContaining({ code });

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
