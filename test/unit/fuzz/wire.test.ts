import { EventEmitter } from 'node:events';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Cursors, VersionVector } from '../../../agent/hub/apiserver/merged/cursors.ts';
import { decodeReview } from '../../../agent/hub/apiserver/proxy/self-review.ts';
import { watchObjects } from '../../../agent/hub/apiserver/query/endpoints.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { parseRequestInfo } from '../../../shared/kube/request-info.ts';
import { decodeFrame, encodeFrame } from '../../../shared/tunnel/frame.ts';
import { timersFor } from '../../../shared/tunnel/timers.ts';
import { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { asRefusal, damaged, fuzz, outcomeOf, refused, textOf } from './fuzz.ts';

const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array));
const json = fc.oneof(
  fc.json({ maxDepth: 2 }),
  fc.constantFrom('{"code":"Timeout","message":""}', '{"type":"end"}', '{"type":"chunk","bytes":1}'),
);
const u32 = (value: number) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');

const payload = fc.oneof(
  bytes,
  json.map((text) => Buffer.from(text)),
  fc.constantFrom(Buffer.alloc(0), u32(2 ** 32 - 1), Buffer.alloc(16 << 10)),
);
const frame = fc
  .tuple(fc.nat(8), fc.nat(3), payload)
  .map(([type, stream, rest]) => Buffer.concat([Buffer.of(type), u32(stream), rest]));

fuzz('a frame is refused, or means the same when sent on', fc.oneof(frame, damaged(frame)), (message) => {
  const decoded = outcomeOf(() => decodeFrame(message), 'ProtocolError');
  if (decoded === refused) return;
  const again = encodeFrame(decoded);
  // JSON has several spellings of a value.
  const rest =
    'value' in decoded ? JSON.stringify(JSON.parse(message.toString('utf8', 5))) : message.subarray(5);
  expect(again.equals(Buffer.concat([message.subarray(0, 5), Buffer.from(rest)]))).toBe(true);
});

const soundFrame = frame.filter(
  (message) => outcomeOf(() => decodeFrame(message), 'ProtocolError') !== refused,
);

fuzz(
  'a tunnel takes frames in any order, or closes for a breach that it knows',
  fc.tuple(fc.boolean(), fc.array(soundFrame)),
  ([isAgent, messages]) => {
    const websocket = Object.assign(new EventEmitter(), { bufferedAmount: 0, send() {}, close() {} });
    const socket = Object.assign(new EventEmitter(), { cork() {}, uncork() {} });
    const streams = [];
    const onStream = isAgent ? (_, stream) => streams.push(stream) : undefined;
    const tunnel = new Tunnel(websocket, socket, {
      clock: new ManualClock(),
      timers: timersFor(2500),
      onStream,
    });
    if (!isAgent) streams.push(...[1, 2].map(() => tunnel.open({}, new AbortController().signal)));
    for (const message of messages) websocket.emit('message', message);
    expect(tunnel.streamCount).toBe(streams.filter(({ signal }) => !signal.aborted).length);
    if (!tunnel.closed.aborted) return;
    // A cause would be an error that we did not foresee.
    expect([tunnel.closed.reason.code, tunnel.closed.reason.cause, tunnel.streamCount]).toEqual([
      'ProtocolError',
      undefined,
      0,
    ]);
  },
);

const recordOf = (text: string, tail = Buffer.alloc(0)) =>
  Buffer.concat([u32(Buffer.byteLength(text)), u32(tail.length), Buffer.from(text), tail]);
const event = fc.oneof(
  json,
  fc.string().map((type) => JSON.stringify({ type })),
);
const records = fc
  .array(fc.tuple(event, bytes), { maxLength: 3 })
  .map((all) => Buffer.concat(all.map((parts) => recordOf(...parts))));

async function readRecords(...chunks: Buffer[]) {
  const events = [];
  try {
    for await (const record of decodeRecords(Readable.from(chunks))) events.push(record);
  } catch (error) {
    asRefusal(error, 'ProtocolError', 'ConnectionLost');
    return { events, code: error.code };
  }
  return { events };
}

fuzz(
  'records are events or refused, alike wherever the bytes are split',
  fc.tuple(damaged(records), fc.nat(60)),
  async ([all, at]) => {
    const whole = await readRecords(all);
    for (const record of whole.events) expect(record).toMatchObject({ type: expect.any(String) });
    expect(await readRecords(all.subarray(0, at), all.subarray(at))).toEqual(whole);
  },
);

test.each(['null', '"text"', '{}'])('a record that holds %s is no event', async (text) => {
  expect(await readRecords(recordOf(text))).toEqual({ events: [], code: 'ProtocolError' });
});

const path = fc.tuple(
  fc.constantFrom('/api/v1', '/apis/apps/v1', '/api/v1/namespaces/shop', '/apis', ''),
  textOf(
    '/namespaces /shop /pods /secrets /watch /proxy /exec /status / . .. %2e %2F %252F %3F %23 %00 %ff % \\ ; @'.split(
      ' ',
    ),
  ),
);

fuzz(
  'a request path is refused, or rebuilt into one with a single meaning',
  fc.tuple(fc.constantFrom('GET', 'POST', 'DELETE', 'TRACE'), path),
  ([method, parts]) => {
    const read = (text: string) => parseRequestInfo(method, text, new URLSearchParams());
    const info = outcomeOf(() => read(parts.join('')), 'BadRequest');
    if (info === refused) return;
    expect(new URL(info.path, 'https://127.0.0.1').pathname).toBe(info.path);
    expect(read(info.path)).toEqual(info);
    const segmentsOf = (text: string) => decodeURIComponent(text).split('/').filter(Boolean);
    expect(segmentsOf(info.path).join('/')).toBe(segmentsOf(parts.join('')).join('/'));
  },
);

fuzz(
  'only a cursor that was given out is resumed',
  fc.tuple(fc.nat(20), fc.nat(20), textOf(['-', '0', '1', '2', '.', 'e', ' ', '+', 'x'])),
  ([from, to, text]) => {
    const [cursors, subject] = [new Cursors(), { resource: { plural: 'pods' } }];
    const trail = cursors.open(subject, new VersionVector());
    const given = new Map([[trail.cursor(), undefined]]);
    for (const at of ['1', '2']) {
      trail.add({ cluster: 'eu-1', position: { uid: 'a', at } });
      given.set(trail.cursor(), at);
    }
    const real = trail.cursor();
    for (const cursor of [real.slice(0, from) + text + real.slice(to), `${trail.id}-${text}`]) {
      const at = outcomeOf(() => cursors.resume(subject, cursor).positions.get('eu-1')?.at, 'Expired');
      expect(at).toBe(given.has(cursor) ? given.get(cursor) : refused);
    }
  },
);

const query = JSON.stringify({
  targets: [{ resource: 'pods', names: [] }],
  table: true,
  detail: 'full',
  timeoutMs: 1,
});
const position = gzipSync('{"clusters":[{"name":"a","id":"b","versions":[["pods","1"]]}],"resources":[]}');

fuzz(
  "a watch's position is read only if it is whole",
  fc.oneof(
    damaged(fc.constant(position)),
    json.map((text) => gzipSync(text)),
  ),
  (packed) => {
    const parameters = new URLSearchParams({ query, resume: packed.toString('base64url') });
    const outcome = outcomeOf(() => watchObjects({ parameters, registry: {} }), 'Usage');
    if (packed.equals(position)) expect(outcome).not.toBe(refused);
    else if (packed.length !== position.length || !packed.subarray(-8).equals(position.subarray(-8)))
      expect(outcome).toBe(refused);
  },
);

const review = Buffer.from('6b387300120f120d0a0b12036765742a04706f6473', 'hex');

fuzz(
  'an access review in protobuf is read or refused',
  fc.oneof(bytes, damaged(fc.constant(review))),
  (body) => {
    const spec = outcomeOf(() => decodeReview(body, 'application/vnd.kubernetes.protobuf'), 'BadRequest');
    if (body.equals(review))
      expect(spec).toMatchObject({ resourceAttributes: { verb: 'get', resource: 'pods' } });
  },
);
