import { FedError } from '../../../shared/base/errors.ts';

/** Above SPDY's longest frame. Kubernetes writes 32 KiB at a time. */
export const maxExecFrameBytes = 17 << 20;

/**
 * Holds back half a frame, after which one of the hub's would be read as its rest. `lengthOf` gives the first
 * frame's whole length, or undefined while its head is incomplete.
 */
export async function* wholeFrames(
  source: AsyncIterable<Buffer>,
  lengthOf: (held: Buffer) => number | undefined,
): AsyncGenerator<Buffer> {
  let held = Buffer.alloc(0);
  for await (const chunk of source) {
    held = Buffer.concat([held, chunk]);
    for (let length = lengthOf(held); length !== undefined; length = lengthOf(held)) {
      if (length > maxExecFrameBytes)
        throw new FedError(
          'TooLarge',
          `the member sent a frame over the limit of ${maxExecFrameBytes >> 20} MiB`,
        );
      if (held.length < length) break;
      yield held.subarray(0, length);
      held = held.subarray(length);
    }
  }
}
