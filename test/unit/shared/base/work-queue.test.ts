import { expect, test } from 'vitest';
import { RateLimiter } from '../../../../shared/base/limiters.ts';
import { Scope, sleep } from '../../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../../shared/base/work-queue.ts';
import { ManualClock } from '../../support/manual-clock.ts';

/** A queue whose runs take 10 ms, and fail for the keys in `broken`. */
function start(workers = 2) {
  const clock = new ManualClock();
  const scope = new Scope();
  const runs: { key: string; at: number }[] = [];
  const errors: string[] = [];
  const broken = new Set<string>();
  const queue = new WorkQueue(
    async (key: string) => {
      runs.push({ key, at: clock.now() });
      await sleep(clock, 10);
      if (broken.has(key)) throw new Error('refused');
    },
    {
      workers,
      backoff: { initialMs: 100, maxMs: 400 },
      onError: (error, key, failures) => errors.push(`${key} ${error.message} ${failures}`),
      limiter: new RateLimiter(),
      clock,
      signal: scope.signal,
    },
  );
  const started = () => runs.map(({ key, at }) => `${key}@${at}`);
  return { queue, clock, scope, runs, errors, broken, started };
}

test('keys run in order, as many at once as there are workers, and once for any number of adds', async () => {
  const { queue, clock, started } = start();
  for (const key of ['a', 'b', 'c', 'a', 'c']) queue.add(key);
  expect(started()).toEqual([]);
  await clock.advance(100);
  expect(started()).toEqual(['a@0', 'b@0', 'c@10']);
});

test('a key that is added while it runs runs again afterwards, and holds no worker meanwhile', async () => {
  const { queue, clock, started } = start();
  queue.add('a');
  await clock.advance(5);
  for (const key of ['a', 'a', 'b']) queue.add(key);
  await clock.advance(100);
  expect(started()).toEqual(['a@0', 'b@5', 'a@10']);
});

test('a failing key backs off, and starts from the first delay again after a success', async () => {
  const { queue, clock, runs, errors, broken } = start();
  broken.add('a');
  queue.add('a');
  await clock.advance(2000);
  for (const [retry, longestMs] of [100, 200, 400, 400].entries()) {
    const delayMs = runs[retry + 1].at - runs[retry].at - 10;
    expect(delayMs).toBeGreaterThanOrEqual(longestMs / 2);
    expect(delayMs).toBeLessThanOrEqual(longestMs);
  }
  expect(errors.slice(0, 2)).toEqual(['a refused 1', 'a refused 2']);
  broken.clear();
  await clock.advance(500);
  expect(clock.pending).toBe(0);
  broken.add('a');
  queue.add('a');
  await clock.advance(10);
  expect(errors.at(-1)).toBe('a refused 1');
});

test('a key that waits for its retry delays no other, and runs at once when it is added', async () => {
  const { queue, clock, broken, started } = start(1);
  broken.add('a');
  for (const key of ['a', 'b']) queue.add(key);
  await clock.advance(30);
  queue.add('a');
  await clock.advance(0);
  expect(started()).toEqual(['a@0', 'b@10', 'a@30']);
});

test('of several delays the earliest wins', async () => {
  const { queue, clock, started } = start();
  for (const ms of [300, 100, 200, Infinity]) queue.addAfter('a', ms);
  await clock.advance(1000);
  expect(started()).toEqual(['a@100']);
});

test('a caller can wait for a run that starts after its call', async () => {
  const { queue, clock, broken } = start();
  const ends: string[] = [];
  queue.add('a');
  await clock.advance(5);
  broken.add('b');
  for (const key of ['a', 'b'])
    void queue.addAndWait(key).then((isDone) => ends.push(`${key} ${isDone}@${clock.now()}`));
  await clock.advance(30);
  expect(ends).toEqual(['b false@15', 'a true@20']);
});

test("rate-limited keys take the limiter's eight slots in turn, and an urgent add passes them", async () => {
  const { queue, clock, runs } = start(Infinity);
  for (const key of 'abcdefghijj') queue.addRateLimited(key);
  await clock.advance(5);
  queue.add('i');
  await clock.advance(100);
  expect(runs.filter(({ at }) => at === 0)).toHaveLength(8);
  expect(runs.slice(8)).toEqual([
    { key: 'i', at: 5 },
    { key: 'j', at: 10 },
  ]);
});

test('a rate-limited add after an urgent run is not lost', async () => {
  const { queue, clock, runs } = start(Infinity);
  for (const key of 'abcdefghi') queue.addRateLimited(key);
  queue.add('i');
  await clock.advance(5);
  queue.addRateLimited('i');
  await clock.advance(100);
  expect(runs.filter(({ key }) => key === 'i').map(({ at }) => at)).toEqual([0, 10]);
});

test('after the signal aborts, nothing starts, nothing is reported and no timer is left', async () => {
  const { queue, clock, scope, errors, broken, started } = start(1);
  broken.add('a');
  queue.add('a');
  const waiting = queue.addAndWait('b');
  queue.addAfter('c', 1000);
  await clock.advance(5);
  scope.abort();
  await clock.advance(10);
  expect(await waiting).toBe(false);
  expect([started(), errors, clock.pending]).toEqual([['a@0'], [], 0]);
});
