import { expect, test } from 'vitest';
import { LoopDelay } from '../../../../shared/base/loop-delay.ts';
import { ManualClock } from '../../support/manual-clock.ts';

function start() {
  const clock = new ManualClock();
  const stop = new AbortController();
  const delay = new LoopDelay(clock, stop.signal);
  const fired: number[] = [];
  const deadline = (ms: number) => delay.deadlines.after(ms, () => fired.push(clock.now()));
  return { clock, delay, stop, fired, deadline };
}

test('in a process that keeps up, a deadline is on time', async () => {
  const { clock, delay, fired, deadline } = start();
  deadline(3000);
  deadline(4000)();
  await clock.advance(10_000);
  expect([fired, delay.isOverloaded]).toEqual([[3000], false]);
});

test('a stall does not count toward a deadline, and the overload ends soon after it', async () => {
  const { clock, delay, fired, deadline } = start();
  deadline(3000);
  await clock.advance(1000);
  clock.stall(60_000);
  expect(delay.isOverloaded).toBe(true);
  await clock.advance(1500);
  expect(fired).toEqual([]);
  await clock.advance(8000);
  expect([fired.length, delay.isOverloaded]).toEqual([1, false]);
});

test('many short stalls add up to an overload, and one does not', async () => {
  const { clock, delay } = start();
  const overloaded = [];
  for (let turn = 0; turn < 10; turn++) {
    clock.stall(600);
    await clock.advance(0);
    overloaded.push(delay.isOverloaded);
  }
  expect([overloaded[0], overloaded.at(-1)]).toEqual([false, true]);
});

test('it leaves no timer behind', () => {
  const { clock, stop } = start();
  stop.abort();
  expect(clock.pending).toBe(0);
});
