/**
 * To tell an `exec` or `attach` why it was cut, the hub passes on whole frames only, and adds a last one of its own.
 */
import { FedError } from '../../../../shared/base/errors.ts';
import type { RawResponse } from '../../../../shared/kube/raw-request.ts';

/** This is above SPDY's longest frame. Kubernetes writes 32 KiB at a time. */
export const maxExecFrameBytes = 17 << 20;

/** A SPDY frame starts with its stream (or a control word), a byte of flags and a 24-bit length. */
const spdyHeadBytes = 8;
const finFlag = 1;
/** client-go opens this stream first, and reads the command's outcome from it. */
const errorStream = 1;
/** The control word of the frame that accepts a stream, whose ID follows the head. */
const synReply = 0x8003_0002;
/** In older versions of the protocol the outcome is plain text, and any text is a failure. */
const jsonOutcome = /^v[45]\.channel\.k8s\.io$/;

/**
 * Passes on the member's side of an exec over SPDY. kubectl takes a connection that closes with no outcome for
 * a command that succeeded, so a cut is given a failure as its outcome.
 *
 * A hub that is killed or cut off cannot send that. The outcome is therefore begun at once, with a space: JSON
 * allows it before the real outcome, and alone it does not parse, which kubectl reports as a failure.
 */
export async function* reportSpdyCut({ headers, body }: RawResponse): AsyncGenerator<Buffer> {
  const isJson = jsonOutcome.test(String(headers['x-stream-protocol-version']));
  let hasOutcome = false;
  let why = 'the member closed the connection';
  try {
    for await (const frame of wholeFrames(body, spdyFrameLength)) {
      hasOutcome ||= frame.readUInt32BE(0) === errorStream;
      yield isJson && acceptsErrorStream(frame) ? Buffer.concat([frame, outcomeFrame(' ', 0)]) : frame;
    }
  } catch (error) {
    why = FedError.from(error).message;
  }
  if (hasOutcome) return;
  const message = `the command's outcome is unknown: ${why}`;
  yield outcomeFrame(JSON.stringify({ status: 'Failure', message }), finFlag);
}

function acceptsErrorStream(frame: Buffer): boolean {
  return (
    frame.length >= spdyHeadBytes + 4 &&
    frame.readUInt32BE(0) === synReply &&
    frame.readUInt32BE(spdyHeadBytes) === errorStream
  );
}

function outcomeFrame(text: string, flags: number): Buffer {
  const data = Buffer.from(text);
  const head = Buffer.alloc(spdyHeadBytes);
  head.writeUInt32BE(errorStream, 0);
  head.writeUInt8(flags, 4);
  head.writeUIntBE(data.length, 5, 3);
  return Buffer.concat([head, data]);
}

function spdyFrameLength(held: Buffer): number | undefined {
  return held.length < spdyHeadBytes ? undefined : spdyHeadBytes + held.readUIntBE(5, 3);
}

const websocketClose = 0x88;
/** Clients take any code but 1000 for a failure, and kubectl prints the reason beside it. */
const goingAway = 1001;
/** This much fits in a WebSocket control frame after the code. */
const maxReasonBytes = 123;

/** Passes on the member's side of a WebSocket, and closes one that is cut with the cause. */
export async function* reportWebsocketCut(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  try {
    yield* wholeFrames(source, websocketFrameLength);
  } catch (error) {
    const reason = Buffer.alloc(maxReasonBytes);
    const length = reason.write(FedError.from(error).message);
    const head = Buffer.from([websocketClose, 2 + length, goingAway >> 8, goingAway & 0xff]);
    yield Buffer.concat([head, reason.subarray(0, length)]);
  }
}

/** A server's frames have no mask. The lengths 126 and 127 say that one of 16 or 64 bits follows. */
function websocketFrameLength(held: Buffer): number | undefined {
  if (held.length < 2) return undefined;
  const short = held.readUInt8(1) & 0x7f;
  if (short < 126) return 2 + short;
  if (short === 126) return held.length < 4 ? undefined : 4 + held.readUInt16BE(2);
  return held.length < 10 ? undefined : 10 + Number(held.readBigUInt64BE(2));
}

/** `lengthOf` gives the length of the first frame, or undefined while its head is incomplete. */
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
