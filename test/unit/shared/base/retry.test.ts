import { expect, test } from 'vitest';
import { backoffMs, retryForever } from '../../../../shared/base/retry.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import { ManualClock } from '../../support/manual-clock.ts';

const backoff = { initialMs: 100, maxMs: 1000 };

test('the delay doubles up to the maximum, and stays there', () => {
  const longest = [0, 1, 2, 3, 4, 5000].map((retries) => backoffMs(backoff, retries, 1));
  expect(longest).toEqual([100, 200, 400, 800, 1000, 1000]);
});

test('jitter only shortens a delay, by half at most unless the policy says otherwise', () => {
  expect(backoffMs(backoff, 9, 0)).toBe(500);
  expect(backoffMs({ ...backoff, jitter: 0.2 }, 9, 0)).toBe(800);
  expect(backoffMs({ ...backoff, jitter: 1 }, 9, 0)).toBe(0);
});

test('clients that fail together retry apart, from the first retry', () => {
  const delays = Array.from({ length: 100 }, () => backoffMs(backoff, 0));
  expect(new Set(delays).size).toBeGreaterThan(90);
  expect(delays.every((ms) => ms >= 50 && ms <= 100)).toBe(true);
});

function start() {
  const lines: string[] = [];
  const write = (_: unknown, message: string) => lines.push(message);
  const scope = new Scope();
  const runtime = { clock: new ManualClock(), log: { warn: write, info: write }, signal: scope.signal };
  return { runtime, scope, lines };
}

test('an outage of a minute is retried about once a second, and takes two lines of the log', async () => {
  const { runtime, lines } = start();
  let attempts = 0;
  const result = retryForever(runtime, 'reading', async () => {
    attempts++;
    if (runtime.clock.now() < 60_000) throw new Error('down');
    return 'read';
  });
  await runtime.clock.advance(61_000);
  expect(await result).toBe('read');
  expect(attempts).toBeGreaterThan(60);
  expect(attempts).toBeLessThanOrEqual(76);
  expect(lines).toEqual(['reading fails: down', 'reading works again']);
});

test("retries end with the signal's reason", async () => {
  const { runtime, scope } = start();
  const result = retryForever(runtime, 'reading', () => Promise.reject(new Error('down')));
  await runtime.clock.advance(100);
  scope.abort(new Error('stopping'));
  await expect(result).rejects.toThrow('stopping');
  expect(runtime.clock.pending).toBe(0);
});
