import { expect, test } from 'vitest';
import { Attempts, maxAttempts } from '../../../../../agent/member/connection/attempts.ts';
import { type ErrorCode, FedError } from '../../../../../shared/base/errors.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { timersFor } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

type Step = { ms: number; error?: ErrorCode; commitsAfterMs?: number };

const quick: Step = { ms: 10 };
const refused: Step = { ms: 0, error: 'ConnectionRefused' };
const swallowed: Step = { ms: 16_000, error: 'Timeout' };

/** `run` makes each attempt follow its step, and the last step stands for all later ones. */
function startRoute(isHubUp = false) {
  const [clock, life] = [new ManualClock(), new Scope()];
  const attempts = new Attempts(clock, life.signal);
  async function run(...steps: Step[]) {
    const [since, starts] = [clock.now(), [] as number[]];
    let result;
    void attempts
      .run(
        async (signal, commit) => {
          const index = starts.push(clock.now() - since) - 1;
          const { ms, error, commitsAfterMs } = steps[index] ?? steps.at(-1)!;
          if (commitsAfterMs) void sleep(clock, commitsAfterMs, signal).then(commit);
          await sleep(clock, ms, signal);
          signal.throwIfAborted();
          if (error) throw new FedError(error, 'failed');
          return index;
        },
        () => isHubUp,
      )
      .catch((error) => error.code)
      .then((outcome) => (result = { outcome, at: clock.now() - since, timers: clock.pending }));
    await clock.advance(60_000);
    // No loser outlives the round.
    expect(result.timers).toBe(0);
    return { outcome: result.outcome, at: result.at, starts };
  }
  return { clock, life, run };
}

test.each<[string, Step[], number | ErrorCode, number, number]>([
  ['the first connection works', [quick], 0, 10, 1],
  ['a dead address refuses', [refused, refused, quick], 2, 10, 3],
  ['a load balancer answers for a dead address', [{ ms: 0, error: 'UnexpectedAnswer' }, quick], 1, 10, 2],
  ['a lost node swallows', [swallowed, swallowed, quick], 2, 1510, 3],
  ['the link is slow', [{ ms: 15_000 }], 0, 15_000, maxAttempts],
  ['only the open connection works, slowly', [{ ms: 5000 }, refused], 0, 5000, 16],
  [
    'a replica returns while a lost node holds the first attempt',
    [swallowed, ...Array(10).fill(refused), quick],
    11,
    2510,
    12,
  ],
  [
    'the open connection is slow, and DNS is down',
    [{ ms: 5000 }, { ms: 0, error: 'UnknownHost' }],
    0,
    5000,
    2,
  ],
  ['every address refuses', [refused], 'ConnectionRefused', 0, maxAttempts],
  ['every address swallows', [swallowed], 'Timeout', 16_000, maxAttempts],
  ['a proxy refuses the login', [{ ms: 0, error: 'ProxyRefused' }], 'ProxyRefused', 0, 1],
  ['a live replica refuses the key', [swallowed, { ms: 10, error: 'KeyRejected' }], 'KeyRejected', 1010, 2],
  [
    'a slow attempt commits before a quicker one ends',
    [{ ms: 5000, commitsAfterMs: 1400 }, { ms: 600 }],
    0,
    5000,
    2,
  ],
  [
    'an attempt commits and is then cut',
    [{ ms: 3000, commitsAfterMs: 5, error: 'ConnectionLost' }, quick],
    1,
    3010,
    2,
  ],
])('%s', async (_, steps, outcome, at, count) => {
  const { starts, ...result } = await startRoute().run(...steps);
  expect({ ...result, count: starts.length }).toEqual({ outcome, at, count });
});

test('a route that is known to be slow gets one connection, until it is quick again', async () => {
  const { run } = startRoute();
  expect((await run({ ms: 2200 })).starts).toEqual([0, 1000, 1500, 2000]);
  expect((await run({ ms: 2200 })).starts).toEqual([0]);
  await run(quick);
  expect((await run(swallowed, quick)).starts).toEqual([0, 1000]);
});

test('a hub that is slow after an outage gets one connection', async () => {
  const { run } = startRoute(true);
  await run(refused);
  expect((await run({ ms: 3500 })).starts).toEqual([0]);
});

test('after a timeout, a route still makes all its attempts in time if the other route shows that the hub is up', async () => {
  const lost: Step = { ms: 8000, error: 'Timeout' };
  const startsAfterFailure = async ({ run }) => (await run(lost), await run(lost)).starts;
  expect(await startsAfterFailure(startRoute())).toEqual([0, 4000, 6000]);
  expect(await startsAfterFailure(startRoute(true))).toEqual([0, 1000, 1500, 2000, 2500, 3000, 3500, 4000]);
});

test('the last attempt has time to succeed within the shortest timeout', async () => {
  const lost: Step = { ms: timersFor(1000).newConnectionTimeoutMs, error: 'Timeout' };
  const { outcome } = await startRoute().run(...Array(maxAttempts - 1).fill(lost), { ms: 500 });
  expect(outcome).toBe(maxAttempts - 1);
});

test('an agent that stops makes no more attempts', async () => {
  const { clock, life, run } = startRoute();
  clock.after(1400, () => life.abort());
  expect(await run(swallowed)).toEqual({ outcome: 'Cancelled', at: 1400, starts: [0, 1000] });
});
