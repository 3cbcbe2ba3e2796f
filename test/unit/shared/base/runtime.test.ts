import { expect, test } from 'vitest';
import { retryForever } from '../../../../shared/base/runtime.ts';
import { Scope } from '../../../../shared/base/scope.ts';
import { ManualClock } from '../../support/manual-clock.ts';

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
