import { expect, test } from 'vitest';
import { RateLimiter, Semaphore } from '../../../../shared/base/limiters.ts';
import { Scope, sleep } from '../../../../shared/base/runtime.ts';
import { ManualClock } from '../../support/manual-clock.ts';

test('work takes the slots in order, and loses its slot when it ends or has had its time', async () => {
  const clock = new ManualClock();
  const semaphore = new Semaphore(2, 100);
  const started: string[] = [];
  for (const [name, ms] of Object.entries({ a: 500, b: 30, c: 500, d: 500, e: 500, f: 500 })) {
    void semaphore.acquire(clock).then(async (slot) => {
      started.push(`${name}@${clock.now()}`);
      await sleep(clock, ms);
      slot[Symbol.dispose]();
    });
  }
  await clock.advance(1000);
  expect(started).toEqual(['a@0', 'b@0', 'c@30', 'd@100', 'e@130', 'f@200']);
  expect(clock.pending).toBe(0);
});

test('while the process is busy, rate-limited work trickles, and it resumes when that ends', async () => {
  const [clock, life] = [new ManualClock(), new Scope()];
  let [isBusy, started] = [true, 0];
  const limiter = new RateLimiter(() => isBusy);
  for (let count = 0; count < 100; count++) {
    void limiter.acquire(clock, life.signal).then((slot) => {
      started++;
      slot[Symbol.dispose]();
    });
  }
  await clock.advance(999);
  expect(started).toBe(0);
  await clock.advance(501);
  expect(started).toBe(8);
  isBusy = false;
  await clock.advance(100);
  expect(started).toBe(100);
});
