import { expect, test } from 'vitest';
import { sleep } from '../../../../shared/base/runtime.ts';
import { readChanges, watchChanges } from '../../../../shared/member/watch.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const resource = { group: '', version: 'v1', plural: 'pods', kind: 'Pod', namespaced: true };
const request: never = {
  resource,
  table: false,
  detail: 'metadata',
  timeoutMs: 10_000,
  renewMs: 10_000,
  resourceVersion: '5',
} as never;
const line = (type: string, name: string, resourceVersion: string) =>
  `${JSON.stringify({ type, object: { metadata: { name, resourceVersion } } })}\n`;

/** Gathers what a stream gives in this much time, and the code that it fails with. */
async function observe(
  clock: ManualClock,
  ms: number,
  open: (signal: AbortSignal) => AsyncIterable<{ type: string }>,
) {
  const stop = new AbortController();
  const seen: string[] = [];
  const done = (async () => {
    for await (const { type } of open(stop.signal)) seen.push(type);
  })().catch((error) => stop.signal.aborted || seen.push(error.code));
  await clock.advance(ms);
  stop.abort();
  await done;
  expect(clock.pending).toBe(0);
  return seen;
}

async function watchServer(manner: 'quiet' | 'silent' | 'ends', ms: number, current = '5') {
  const clock = new ManualClock();
  const counts = { rounds: 0, drops: 0 };
  async function* body({ query, signal }) {
    if (!query.watch) return yield Buffer.from(JSON.stringify({ metadata: { resourceVersion: current } }));
    counts.rounds++;
    await sleep(clock, { quiet: query.timeoutSeconds * 1000, silent: Infinity, ends: 0 }[manner], signal);
    signal.throwIfAborted();
  }
  const api = {
    request: async (asked) => ({ status: 200, body: body(asked) }),
    dropConnections: () => counts.drops++,
  } as never;
  const seen = await observe(clock, ms, (signal) =>
    watchChanges({ api, clock, timeoutMs: 10_000, signal }, request),
  );
  return { seen, ...counts };
}

test('a quiet watch is in sync after every round', async () => {
  expect(await watchServer('quiet', 35_000)).toEqual({ seen: Array(4).fill('synced'), rounds: 5, drops: 0 });
});

test('a silent watch is renewed once on a new connection, and then fails', async () => {
  expect(await watchServer('silent', 35_000)).toEqual({ seen: ['Timeout'], rounds: 2, drops: 1 });
});

test('watches that end at once prove nothing, and are spaced out', async () => {
  expect(await watchServer('ends', 1000)).toMatchObject({ seen: [], rounds: 3 });
  expect(await watchServer('ends', 35_000)).toMatchObject({ seen: ['APIError'], rounds: 5 });
});

test('a version from the future is not watched from', async () => {
  expect(await watchServer('quiet', 1000, '4')).toMatchObject({ seen: ['Expired'], rounds: 0 });
});

test('events that are split anywhere arrive whole, and a cut one is an error', async () => {
  const bytes = Buffer.from(`${line('ADDED', 'é', '6')}${line('BOOKMARK', '', '9')}{"ty`);
  const seen: unknown[] = [];
  async function* drip() {
    for (const byte of bytes) yield Buffer.from([byte]);
  }
  const read = async () => {
    for await (const { page, resourceVersion } of readChanges(drip(), request))
      seen.push([resourceVersion, ...page.rows.map(({ object }) => object.metadata.name)]);
  };
  await expect(read()).rejects.toMatchObject({ code: 'ConnectionLost' });
  expect(seen).toEqual([['6', 'é'], ['9']]);
});
