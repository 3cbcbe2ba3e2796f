import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { decodeFrame, encodeFrame, type Frame, maxFrameBytes } from '../../../../shared/tunnel/frame.ts';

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
