import { expect, test } from 'vitest';
import { FedError } from '../../../../shared/base/errors.ts';
import { createLogger, limitRepeats } from '../../../../shared/base/logger.ts';
import { outcomeLogger } from '../../../../shared/base/runtime.ts';
import { ManualClock } from '../../support/manual-clock.ts';

function setUp() {
  const clock = new ManualClock();
  const limit = limitRepeats(clock);
  const lines: Record<string, unknown>[] = [];
  const log = createLogger(limit, { write: (line) => lines.push(JSON.parse(line)) });
  return { clock, limit, lines, log };
}

test('an error repeats a thousand times, and another comes between', async () => {
  const { clock, lines, log } = setUp();
  for (let count = 0; count < 1000; count++) log.warn({ reason: 'Timeout' }, 'cannot serve an agent');
  log.error({ err: new Error('boom') }, '100%s other');
  expect(lines).toHaveLength(7);
  expect(lines[6]).toMatchObject({ level: 'error', msg: '100%s other', err: { message: 'boom' } });
  await clock.advance(60_000);
  expect(lines.slice(7)).toMatchObject([{ level: 'warn', reason: 'Timeout', suppressed: 993 }]);
  log.warn('cannot serve an agent');
  expect(lines[8]).toEqual({ level: 'warn', time: expect.any(String), msg: 'cannot serve an agent' });
});

test.each([
  [101, 'the tunnel fails: try 100'],
  [100, 'the tunnel works again'],
])('an activity flaps %i times, and the log ends on its true outcome', async (flaps, last) => {
  const { clock, lines, log } = setUp();
  const logOutcome = outcomeLogger(log, 'the tunnel');
  for (let n = 0; n < flaps; n++) logOutcome(n % 2 ? undefined : new FedError('Timeout', `try ${n}`));
  await clock.advance(60_000);
  expect(lines).toHaveLength(7);
  expect(lines.at(-1)).toMatchObject({ msg: last, suppressed: flaps - 7 });
});

test('many clusters have the same error, and one changes state often', () => {
  const { lines, log } = setUp();
  for (let n = 0; n < 20; n++) {
    log.warn({ cluster: `eu-${n}` }, 'refused');
    log.info({ cluster: 'us-1', state: 'Ready' }, 'ready');
  }
  expect(lines).toHaveLength(40);
});

test('the process ends while a line is held back', () => {
  const { limit, lines, log } = setUp();
  for (let n = 0; n < 9; n++) log.error('failed');
  limit.flush();
  expect(lines.at(-1)).toMatchObject({ suppressed: 2 });
});
