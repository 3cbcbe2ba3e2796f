import { expect, test } from 'vitest';
import { Admission, admittedPerSecond } from '../../../../../agent/hub/links/admission.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const names = (count: number) => Array.from({ length: count }, (_, index) => `cluster-${index}`);

test.each([
  ['obey Retry-After', (seconds: number, index: number) => seconds * 1000 + (index % 1000), 13_000],
  ['keep a backoff of their own', (_: number, index: number) => 1 + ((index * 37) % 8000), 30_000],
])('1,000 agents that arrive at once and %s all get in, at a bounded rate', async (_, waitMs, withinMs) => {
  const clock = new ManualClock();
  const admission = new Admission(clock);
  const admittedAt: number[] = [];
  let dials = 0;
  function dial(name: string) {
    const seconds = admission.request(name);
    dials++;
    if (seconds === undefined) admittedAt.push(clock.now());
    else clock.after(waitMs(seconds, dials * 7), () => dial(name));
  }
  names(1000).forEach(dial);
  await clock.advance(withinMs);
  expect(admittedAt).toHaveLength(1000);
  const spans = admittedAt.slice(admittedPerSecond).map((at, index) => at - admittedAt[index]!);
  expect(Math.min(...spans)).toBeGreaterThanOrEqual(1000);
});

test('the hub is turning agents away until the last that it refused is due back', async () => {
  const clock = new ManualClock();
  const admission = new Admission(clock);
  const seconds = names(4 * admittedPerSecond).map((name) => admission.request(name));
  expect(new Set(seconds)).toEqual(new Set([undefined, 1, 2, 3]));
  await clock.advance(3999);
  expect([admission.isTurningAway, admission.isBusy]).toEqual([true, true]);
  await clock.advance(1);
  expect([admission.isTurningAway, admission.isBusy]).toEqual([false, false]);
});

test('a fleet that connects within the bound makes the hub busy, and is not turned away', () => {
  const admission = new Admission(new ManualClock());
  for (const name of names(admittedPerSecond)) admission.request(name);
  expect([admission.isTurningAway, admission.isBusy]).toEqual([false, true]);
});

test('one cluster that dials without end takes one place', () => {
  const admission = new Admission(new ManualClock());
  for (let dials = 0; dials < 10 * admittedPerSecond; dials++) admission.request('restless');
  expect([admission.request('another'), admission.isBusy]).toEqual([undefined, false]);
});
