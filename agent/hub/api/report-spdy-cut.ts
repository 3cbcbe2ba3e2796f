import { FedError } from '../../../shared/base/errors.ts';
import type { RawResponse } from '../../../shared/kube/raw-request.ts';
import { wholeFrames } from './whole-frames.ts';

/** A SPDY frame starts with its stream (or a control word), a byte of flags and a 24-bit length. */
const headBytes = 8;
const finFlag = 1;
/** client-go opens it first, and reads the command's outcome from it. */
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
    for await (const frame of wholeFrames(body, frameLength)) {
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
    frame.length >= headBytes + 4 &&
    frame.readUInt32BE(0) === synReply &&
    frame.readUInt32BE(headBytes) === errorStream
  );
}

function outcomeFrame(text: string, flags: number): Buffer {
  const data = Buffer.from(text);
  const head = Buffer.alloc(headBytes);
  head.writeUInt32BE(errorStream, 0);
  head.writeUInt8(flags, 4);
  head.writeUIntBE(data.length, 5, 3);
  return Buffer.concat([head, data]);
}

function frameLength(held: Buffer): number | undefined {
  return held.length < headBytes ? undefined : headBytes + held.readUIntBE(5, 3);
}
