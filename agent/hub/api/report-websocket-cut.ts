import { FedError } from '../../../shared/base/errors.ts';
import { wholeFrames } from './whole-frames.ts';

const closeFrame = 0x88;
/** Clients take any code but 1000 for a failure, and kubectl prints the reason beside it. */
const goingAway = 1001;
/** What fits in a control frame, after the code. */
const maxReasonBytes = 123;

/** Passes on the member's side of a WebSocket, and closes one that is cut with the cause. */
export async function* reportWebsocketCut(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  try {
    yield* wholeFrames(source, frameLength);
  } catch (error) {
    const reason = Buffer.alloc(maxReasonBytes);
    const length = reason.write(FedError.from(error).message);
    const head = Buffer.from([closeFrame, 2 + length, goingAway >> 8, goingAway & 0xff]);
    yield Buffer.concat([head, reason.subarray(0, length)]);
  }
}

/** A server's frames have no mask. The lengths 126 and 127 say that one of 16 or 64 bits follows. */
function frameLength(held: Buffer): number | undefined {
  if (held.length < 2) return undefined;
  const short = held.readUInt8(1) & 0x7f;
  if (short < 126) return 2 + short;
  if (short === 126) return held.length < 4 ? undefined : 4 + held.readUInt16BE(2);
  return held.length < 10 ? undefined : 10 + Number(held.readBigUInt64BE(2));
}
