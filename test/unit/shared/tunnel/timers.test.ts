import { describe, expect, test } from 'vitest';
import { maxSpacedReads, readGapMs } from '../../../../agent/hub/health/compare-stores.ts';
import { defaultIntervalMs, maxIntervalMs, minIntervalMs } from '../../../../shared/api/settings.ts';
import { backoffMs } from '../../../../shared/base/retry.ts';
import { dialBackoff, timersFor } from '../../../../shared/tunnel/timers.ts';

describe.each([minIntervalMs, defaultIntervalMs, 30_000, maxIntervalMs])(
  'at an interval of %i ms',
  (intervalMs) => {
    const timers = timersFor(intervalMs);

    test('pings keep a load balancer from closing the tunnel, and two may be lost', () => {
      expect(timers.pingIntervalMs).toBeLessThanOrEqual(25_000);
      expect(timers.silenceMs).toBeGreaterThan(3 * timers.pingIntervalMs);
    });

    test('the agent reports a hung API server before the hub gives up on the probe', () => {
      expect(timers.checkTimeoutMs).toBeLessThan(timers.probeTimeoutMs);
    });

    test('one late heartbeat is not a lost one', () => {
      expect(timers.heartbeatLostMs).toBeGreaterThan(2 * intervalMs);
      expect(timers.detectionMs).toBeGreaterThan(timers.heartbeatLostMs);
    });

    test('a cloned cluster waits for a side that has only lost its connections', () => {
      expect(timers.cloneHoldMs).toBeGreaterThan(timers.detectionMs + timers.maxBackoffMs);
    });

    test('the first redial comes before the probe that would confirm a failure', () => {
      expect(backoffMs(dialBackoff(timers), 0, 1)).toBeLessThan(timers.reprobeMs);
    });

    test('dials are spread from the first, and a hub that starts hears of every agent in time', () => {
      expect(backoffMs(dialBackoff(timers), 0, 0.1)).toBeLessThan(backoffMs(dialBackoff(timers), 0, 0.9));
      expect(backoffMs(dialBackoff(timers), 5000, 1)).toBe(timers.maxBackoffMs);
      expect(timers.maxBackoffMs).toBeLessThan(timers.detectionMs);
    });
  },
);

test('the worst cases at the default interval keep the promises', () => {
  const timers = timersFor(defaultIntervalMs);
  expect(timers.intervalMs + 2 * timers.probeTimeoutMs).toBeLessThan(10_000);
  expect(timers.detectionMs).toBeLessThan(10_000);
  expect(Math.max(timers.reprobeMs, timers.intervalMs)).toBeLessThan(5000);
  expect(timers.dialTimeoutMs + timers.maxBackoffMs).toBeLessThan(15_000);
  expect(timers.newConnectionEveryMs + 2 * timers.newConnectionTimeoutMs + timers.intervalMs).toBeLessThan(
    30_000,
  );
  expect(timers.compareEveryMs + maxSpacedReads * readGapMs).toBeLessThan(30_000);
});
