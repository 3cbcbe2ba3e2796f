import { expect, test } from 'vitest';
import { pino } from 'pino';
import { openStore } from '../../../../../agent/hub/store/index.ts';
import { Notifier } from '../../../../../shared/base/runtime.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

test('the deletion of the settings does not shorten the history', () => {
  const settings = { current: { history: '72h' }, isAbsent: false, changes: new Notifier() };
  const life = new AbortController();
  const runtime = { clock: new ManualClock(), log: pino({ enabled: false }), signal: life.signal };
  const { store, start } = openStore({}, settings, {}, runtime);
  start();
  Object.assign(settings, { current: {}, isAbsent: true }).changes.notify();
  life.abort();
  expect(store.limits.historyMs).toBe(72 * 3_600_000);
});
