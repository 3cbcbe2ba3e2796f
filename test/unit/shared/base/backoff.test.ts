import { expect, test } from 'vitest';
import { backoffMs } from '../../../../shared/base/backoff.ts';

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
