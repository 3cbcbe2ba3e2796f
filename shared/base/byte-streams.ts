import { json } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { FedError } from './errors.ts';

/** Agent and hub exchange a few hundred bytes outside the tunnel, and a few thousand with a diagnosis. */
export const maxBodyBytes = 64 << 10;

export async function readJsonBody(body: AsyncIterable<Buffer>, maxBytes?: number): Promise<unknown> {
  try {
    return await json(bounded(body, maxBytes));
  } catch (error) {
    throw FedError.from(error, 'BadRequest');
  }
}

export async function* bounded(body: AsyncIterable<Buffer>, maxBytes = maxBodyBytes): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of body) {
    if ((size += chunk.length) > maxBytes)
      throw new FedError('TooLarge', `the body is over the limit of ${maxBytes >> 10} KiB`);
    yield chunk;
  }
}

export function gunzipWithin(bytes: Uint8Array, maxBytes: number, what: string): Buffer {
  try {
    return gunzipSync(bytes, { maxOutputLength: maxBytes });
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'ERR_BUFFER_TOO_LARGE') throw cause;
    throw new FedError('TooLarge', `${what} is over the limit of ${maxBytes >> 20} MiB`, { cause });
  }
}

export const recordsMediaType = 'application/vnd.kubectl-fed.records';

const headBytes = 8;
/**
 * A record is two big-endian 32-bit lengths, an event as JSON, and then any `bytes` of that event. This limit is far
 * above the largest record, which is a packed catalogue.
 */
export const maxRecordBytes = 8 << 20;

export function encodeRecord(event: { type: string; bytes?: Uint8Array }): Buffer {
  const { bytes = Buffer.alloc(0), ...fields } = event;
  const json = Buffer.from(JSON.stringify(fields));
  const head = Buffer.allocUnsafe(headBytes);
  head.writeUInt32BE(json.length, 0);
  head.writeUInt32BE(bytes.length, 4);
  return Buffer.concat([head, json, bytes]);
}

/** Fails if the stream ends inside a record. To detect a cut between records, the caller needs a final event. */
export async function* decodeRecords(source: AsyncIterable<Buffer>): AsyncGenerator<unknown> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  let needed = headBytes;
  for await (const chunk of source) {
    held.push(chunk);
    heldBytes += chunk.length;
    if (heldBytes < needed) continue;
    let rest = held.length === 1 ? chunk : Buffer.concat(held);
    while (rest.length >= (needed = recordLength(rest))) {
      yield decodeRecord(rest.subarray(0, needed));
      rest = rest.subarray(needed);
    }
    held = rest.length > 0 ? [rest] : [];
    heldBytes = rest.length;
  }
  if (heldBytes > 0) throw new FedError('ConnectionLost', 'the answer was cut in the middle of a record');
}

function recordLength(bytes: Buffer): number {
  if (bytes.length < headBytes) return headBytes;
  const length = headBytes + bytes.readUInt32BE(0) + bytes.readUInt32BE(4);
  if (length > maxRecordBytes) {
    throw new FedError(
      'ProtocolError',
      `a record of ${length} bytes is over the limit of ${maxRecordBytes >> 20} MiB`,
    );
  }
  return length;
}

function decodeRecord(record: Buffer): unknown {
  const end = headBytes + record.readUInt32BE(0);
  try {
    const fields = JSON.parse(record.toString('utf8', headBytes, end)) as { type?: unknown } | null;
    if (typeof fields?.type !== 'string') throw new Error('it has no type');
    return end < record.length ? { ...fields, bytes: record.subarray(end) } : fields;
  } catch (cause) {
    throw new FedError('ProtocolError', 'a record is not an event in JSON', { cause });
  }
}
