import { expect, test } from 'vitest';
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
