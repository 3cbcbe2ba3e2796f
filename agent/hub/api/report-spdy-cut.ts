import { FedError } from '../../../shared/fed-error.ts';
import { wholeFrames } from './whole-frames.ts';

/** A SPDY frame starts with its stream (or a control word), a byte of flags and a 24-bit length. */
const headBytes = 8;
const finFlag = 1;
/** client-go opens it first, and reads the command's outcome from it. */
const errorStream = 1;

/**
 * Passes on the member's side of an exec over SPDY. kubectl takes a connection that closes with no outcome for
 * a command that succeeded, so a cut is given a failure as its outcome.
 */
export async function* reportSpdyCut(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let hasOutcome = false;
  let why = 'the member closed the connection';
  try {
    for await (const frame of wholeFrames(source, frameLength)) {
      hasOutcome ||= frame.readUInt32BE(0) === errorStream;
      yield frame;
    }
  } catch (error) {
    why = FedError.from(error).message;
  }
  if (hasOutcome) return;
  const message = `the command's outcome is unknown: ${why}`;
  const status = Buffer.from(JSON.stringify({ status: 'Failure', message }));
  const head = Buffer.alloc(headBytes);
  head.writeUInt32BE(errorStream, 0);
  head.writeUInt8(finFlag, 4);
  head.writeUIntBE(status.length, 5, 3);
  yield Buffer.concat([head, status]);
}

function frameLength(held: Buffer): number | undefined {
  return held.length < headBytes ? undefined : headBytes + held.readUIntBE(5, 3);
}
