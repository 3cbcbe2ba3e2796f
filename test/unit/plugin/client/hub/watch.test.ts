import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { maxFullMs, maxReadAheadBytes } from '../../../../../plugin/client/hub/read-ahead.ts';
import { watchHub } from '../../../../../plugin/client/hub/streams.ts';
import { encodeRecord, recordsMediaType } from '../../../../../shared/base/byte-streams.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { query } from '../../../support/watch-events.ts';

test('a stream that the hub ends is resumed unnoticed, and one that is cut is not', async () => {
  const clock = new ManualClock();
  const selected = { type: 'selected' };
  const streams = [[selected, { type: 'end' }], [selected], [selected]];
  async function* body() {
    yield* streams.shift()!.map(encodeRecord);
  }
  const client = {
    connection: { server: new URL('https://localhost'), credentials: async () => ({}) },
    request: async () => ({ status: 200, headers: { 'content-type': recordsMediaType }, body: body() }),
    dropConnections() {},
  };
  const seen: string[] = [];
  void (async () => {
    const position = () => ({ clusters: [], resources: [] });
    for await (const { type } of watchHub(
      { client, timeoutMs: 1000 } as never,
      { query, selection: {} },
      position,
      clock,
    ))
      if (seen.push(type) === 4) break;
  })();
  await clock.advance(5000);
  expect(seen).toEqual(['selected', 'selected', 'disconnected', 'selected']);
});

/** A hub with endless events of 1 MiB, whose records straddle its chunks. */
async function watchBusyHub() {
  const clock = new ManualClock();
  const streams: { sent: number; signal: AbortSignal }[] = [];
  async function request({ query: { resume }, signal }) {
    const stream = { sent: 0, signal };
    streams.push(stream);
    async function* body() {
      let rest = encodeRecord({ type: 'selected' });
      for (
        let number = resume ? JSON.parse(gunzipSync(Buffer.from(resume, 'base64url'))) : 0;
        ;
        stream.sent++
      ) {
        const record = encodeRecord({ type: 'changes', number: ++number, bytes: Buffer.alloc(1 << 20) });
        yield Buffer.concat([rest, record.subarray(0, -1)]);
        rest = record.subarray(-1);
      }
    }
    return { status: 200, headers: { 'content-type': recordsMediaType }, body: body() };
  }
  const client = {
    connection: { server: new URL('https://localhost'), credentials: async () => ({}) },
    request,
  };
  const numbers: number[] = [];
  const gaps: object[] = [];
  const events = watchHub({ client, timeoutMs: 1000 }, { query, selection: {} }, () => numbers.at(-1), clock);
  onTestFinished(() => events.return().then(() => {}));
  async function read(count: number) {
    for (const goal = numbers.length + count; numbers.length < goal;) {
      const { value } = await events.next();
      if (value.type === 'changes') numbers.push(value.number);
      if (value.type === 'disconnected') gaps.push(value);
    }
  }
  await read(1);
  return { clock, streams, numbers, gaps, read };
}

test('the reader pauses: the stream is read up to a bound, closed, and resumed with no event lost', async () => {
  const { clock, streams, numbers, gaps, read } = await watchBusyHub();
  await clock.advance(maxFullMs);
  expect(streams[0].signal.aborted).toBe(true);
  expect(streams[0].sent).toBe((maxReadAheadBytes >> 20) + 1);
  await clock.advance(3_600_000);
  expect(streams).toHaveLength(1);

  await read(39);
  expect(numbers).toEqual(Array.from({ length: 40 }, (_, index) => index + 1));
  expect(gaps).toMatchObject([{ fellBehind: true }]);
});

test('a reader that is only slow keeps its stream', async () => {
  const { clock, streams, read } = await watchBusyHub();
  for (let count = 0; count < 40; count++) {
    await clock.advance(maxFullMs / 2);
    await read(1);
  }
  expect(streams.map(({ signal }) => signal.aborted)).toEqual([false]);
});
