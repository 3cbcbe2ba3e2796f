import { FedError } from '../base/errors.ts';

/**
 * The tunnel's wire format. Each binary websocket message is one frame: a type byte, a big-endian 32-bit
 * stream id (0 for the tunnel itself) and a payload.
 *
 *   hello   JSON   The hub's first frame. It proves that messages pass, not only the upgrade.
 *   ping    JSON   Each side sends one first, and when idle. None is answered. The agent's holds its report.
 *   probe          The hub asks for a read of the API server. It needs no stream, so a full tunnel takes it.
 *   answer  JSON   The outcome, with the probe's number in place of a stream id.
 *   open    JSON   The hub starts a stream with a request. Ids only grow.
 *   data    bytes  Costs its length in credit, and at least `minDataCost`.
 *   credit  u32    The receiver allows that much more. Each direction starts with `initialWindow`.
 *   end            The sender has sent everything. It may still read. When both have, the stream is over.
 *   reset   JSON   The stream is over in both directions, with an error code and a message.
 *   drain          The sender will soon close the tunnel, which works as before until then. The hub moves what
 *                  it can to another tunnel. An agent that receives it dials a new one.
 *
 * A frame for a stream that is gone is ignored, as it may have crossed a reset. Any other breach closes the
 * tunnel. Adding a JSON field keeps the version; every other change raises `protocols.max`.
 */
export type Frame =
  | { type: 'hello' | 'ping' | 'answer' | 'open' | 'reset'; stream: number; value: unknown }
  | { type: 'data'; stream: number; bytes: Uint8Array }
  | { type: 'credit'; stream: number; amount: number }
  | { type: 'end'; stream: number }
  | { type: 'drain' | 'probe'; stream: number };

/** The versions that this build speaks. An agent's token offers them, and the hub's hello names the choice. */
export const protocols = { min: 3, max: 3 };

const types = [
  'hello',
  'ping',
  'open',
  'data',
  'credit',
  'end',
  'reset',
  'drain',
  'probe',
  'answer',
] as const;
const headBytes = 5;

/** Room for a request with long selectors. */
export const maxFrameBytes = 128 << 10;
/** Half a second on a 256 kbit/s link, so that streams take turns. */
export const maxDataBytes = 16 << 10;
/** Without a floor, tiny frames would hold far more memory than the credit that they cost. */
export const minDataCost = 1 << 10;
/** Four seconds on a 256 kbit/s link: the longest that one stream can make another wait there. */
export const initialWindow = 128 << 10;

export function dataCost(bytes: Uint8Array): number {
  return Math.max(bytes.length, minDataCost);
}

export function encodeFrame(frame: Frame): Buffer {
  const payload = payloadOf(frame);
  if (headBytes + payload.length > maxFrameBytes) {
    throw new FedError('TooLarge', `the request is over the tunnel's limit of ${maxFrameBytes >> 10} KiB`);
  }
  const message = Buffer.allocUnsafe(headBytes + payload.length);
  message.writeUInt8(types.indexOf(frame.type), 0);
  message.writeUInt32BE(frame.stream, 1);
  message.set(payload, headBytes);
  return message;
}

function payloadOf(frame: Frame): Uint8Array {
  if (frame.type === 'data') return frame.bytes;
  if ('value' in frame) return Buffer.from(JSON.stringify(frame.value ?? null));
  if (frame.type !== 'credit') return Buffer.alloc(0);
  const amount = Buffer.allocUnsafe(4);
  amount.writeUInt32BE(frame.amount);
  return amount;
}

export function decodeFrame(message: Buffer): Frame {
  const type = types[message[0] ?? -1];
  if (type === undefined || message.length < headBytes) throw malformed('frame');
  const stream = message.readUInt32BE(1);
  const payload = message.subarray(headBytes);
  switch (type) {
    case 'data':
      if (payload.length > maxDataBytes) throw malformed('data frame');
      return { type, stream, bytes: payload };
    case 'credit':
      if (payload.length !== 4) throw malformed('credit frame');
      return { type, stream, amount: payload.readUInt32BE() };
    case 'end':
    case 'drain':
    case 'probe':
      if (payload.length > 0) throw malformed(`${type} frame`);
      return { type, stream };
    default:
      try {
        return { type, stream, value: JSON.parse(payload.toString()) };
      } catch {
        throw malformed(`${type} frame`);
      }
  }
}

function malformed(what: string): FedError {
  return new FedError('ProtocolError', `received a malformed ${what}`);
}
