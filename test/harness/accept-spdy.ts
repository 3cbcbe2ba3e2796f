import { Duplex } from 'node:stream';
import { constants, deflateRawSync, inflateSync } from 'node:zlib';
import { spdyDictionary } from './spdy-dictionary.ts';

const frameType = { synStream: 1, synReply: 2, reset: 3, ping: 6 };
const controlBits = 0x8003_0000;
const finFlag = 1;
const headBytes = 8;
const flush = { finishFlush: constants.Z_SYNC_FLUSH };
const zlibHeader = Buffer.from([0x78, 0x9c]);
const noHeaders = deflateRawSync(Buffer.alloc(4), flush);

export type OnStream = (stream: Duplex, headers: Record<string, string>) => void;

/** The server's side of SPDY/3.1 as Kubernetes speaks it, on a connection that has been upgraded. */
export function acceptSpdy(socket: Duplex, onStream: OnStream): void {
  const streams = new Map<number, Duplex>();
  // All header blocks of a connection are one zlib stream.
  const headerBlocks: Buffer[] = [];
  let headerBytesRead = 0;
  let unread = Buffer.alloc(0);

  function send(first: number, flags: number, body: Buffer, sent?: () => void): void {
    const head = Buffer.alloc(headBytes);
    head.writeUInt32BE(first);
    head.writeUInt32BE(flags * 2 ** 24 + body.length, 4);
    if (socket.writable) socket.write(Buffer.concat([head, body]), () => sent?.());
    else sent?.();
  }

  function open(body: Buffer): Duplex {
    const id = body.readUInt32BE();
    const isFirst = headerBlocks.push(body.subarray(10)) === 1;
    const inflated = inflateSync(Buffer.concat(headerBlocks), { dictionary: spdyDictionary, ...flush });
    const headers = parseHeaders(inflated.subarray(headerBytesRead));
    headerBytesRead = inflated.length;
    const reply = [body.subarray(0, 4), ...(isFirst ? [zlibHeader] : []), noHeaders];
    send(controlBits + frameType.synReply, 0, Buffer.concat(reply));
    const stream = new Duplex({
      read() {},
      write: (chunk, _, done) => send(id, 0, chunk, done),
      final: (done) => send(id, finFlag, Buffer.alloc(0), done),
    });
    streams.set(id, stream);
    onStream(stream, headers);
    return stream;
  }

  function receive(first: number, flags: number, body: Buffer): void {
    const type = first - controlBits;
    if (type === frameType.ping) send(first, 0, body);
    if (type === frameType.reset) streams.get(body.readUInt32BE())?.push(null);
    const stream = type === frameType.synStream ? open(body) : streams.get(first);
    if (type < 0 && body.length > 0) stream?.push(body);
    if (flags & finFlag) stream?.push(null);
  }

  socket.on('data', (chunk: Buffer) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= headBytes) {
      const end = headBytes + unread.readUIntBE(5, 3);
      if (unread.length < end) break;
      receive(unread.readUInt32BE(), unread.readUInt8(4), unread.subarray(headBytes, end));
      unread = unread.subarray(end);
    }
  });
  socket.on('end', () => socket.end());
  socket.on('error', () => socket.destroy());
  socket.on('close', () => streams.forEach((stream) => stream.destroy()));
}

function parseHeaders(block: Buffer): Record<string, string> {
  let offset = 4;
  const next = () => {
    const start = offset + 4;
    offset = start + block.readUInt32BE(offset);
    return block.toString('utf8', start, offset);
  };
  return Object.fromEntries(Array.from({ length: block.readUInt32BE() }, () => [next(), next()]));
}
