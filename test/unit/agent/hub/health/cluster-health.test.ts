import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createDiagnoser } from '../../../../../agent/hub/diagnose/index.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { mismatchRetryMs } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createHealth, giveSignals } from '../../../support/signals.ts';

describe('a new owner', () => {
  function inherit(state: string, reason = state) {
    const clock = new ManualClock();
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const status = { state, reason, message: 'as stored', owner: 'old', conditions: [] };
    const cluster = createHealth({ metadata: { name: 'eu-1' }, status }, clock);
    cluster.take('new');
    onTestFinished(() => cluster.remove());
    const after = async (ms: number) => {
      await clock.advance(ms);
      vi.setSystemTime(Date.now() + ms);
      cluster.evaluate();
      return `${cluster.liveStatus.state} ${cluster.liveStatus.reason}`;
    };
    const signal = (options?) => giveSignals(cluster, clock.now(), options);
    return { cluster, clock, after, signal };
  }

  test('does not show Ready from an hour ago, until it has heard the cluster itself', async () => {
    const { cluster, after, signal } = inherit('Ready');
    cluster.recordGap(Date.now() - 3_600_000);
    expect(await after(0)).toBe('Unknown NotHeardYet');
    expect([cluster.liveStatus.conditions[0].status, cluster.outage]).toEqual(['Unknown', undefined]);
    await signal();
    expect(await after(0)).toBe('Ready Ready');
  });

  test('keeps Ready over a gap too short to hide an outage', async () => {
    const { cluster, after } = inherit('Ready');
    cluster.recordGap(Date.now() - 1000);
    expect(await after(0)).toBe('Ready Ready');
  });

  test.each([
    [0, 8000],
    [3000, 5000],
  ])(
    'after a gap of %i ms shows Ready for %i ms, though it waits longer for the agent',
    async (gapMs, ms) => {
      const { cluster, after, signal } = inherit('Ready');
      if (gapMs > 0) cluster.recordGap(Date.now() - gapMs);
      cluster.extendGrace(35_000);
      expect([await after(ms - 500), await after(1000)]).toEqual(['Ready Ready', 'Unknown NotHeardYet']);
      expect(cluster.history.changes.map(({ state }) => state)).toEqual(['Unknown']);
      await signal();
      expect(await after(0)).toBe('Ready Ready');
      expect(cluster.history.changes.map(({ state }) => state)).toEqual(['Unknown', 'Ready']);
    },
  );

  test('keeps the withdrawal of the owner before it, also if that is stored late', async () => {
    const { cluster, after } = inherit('Ready');
    const history = [
      { at: new Date(Date.now() - 3_600_000).toISOString(), state: 'Unknown', reason: 'NoHub' },
    ];
    cluster.update({ ...cluster.object, status: { ...cluster.object.status, history } });
    expect(await after(0)).toBe('Unknown NotHeardYet');
  });

  test('stops showing its own Ready when stall after stall keeps it waiting', async () => {
    const { cluster, after, signal } = inherit('Ready');
    await signal();
    const shown = [await after(0)];
    for (let stall = 0; stall < 2; stall++) {
      cluster.extendGrace();
      shown.push(await after(5000));
    }
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
  });

  test('stops showing its own Ready when the tunnel fails during a long wait', async () => {
    const { cluster, after, signal } = inherit('Ready');
    cluster.extendGrace(35_000);
    await signal();
    const shown = [await after(0)];
    for (let beat = 0; beat < 2; beat++) {
      await signal({ probe: 'unanswered' });
      shown.push(await after(5000));
    }
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
  });

  test('withdraws the state of a cluster that falls silent during a long wait as soon as it would else be Offline', async () => {
    const { cluster, after, signal } = inherit('Ready');
    const heardAt = new Date().toISOString();
    cluster.extendGrace(35_000);
    await signal();
    const shown = [await after(0), await after(7500), await after(1000)];
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
    expect(cluster.liveStatus.since).toBe(heardAt);
  });

  test('says Unknown in a diagnosis too', async () => {
    const { cluster, clock } = inherit('Ready');
    cluster.recordGap(Date.now() - 3_600_000);
    const { signal } = new AbortController();
    const diagnosis = createDiagnoser({ clock, signal })(cluster, signal);
    await clock.advance(60_000);
    expect(await diagnosis).toMatchObject({ state: 'Unknown', checks: [{ reason: 'Recovering' }] });
  });

  test('keeps a version mismatch as the reason', async () => {
    expect(await inherit('Offline', 'VersionMismatch').after(30_000)).toBe('Offline VersionMismatch');
  });

  test.each([
    [0, 'Offline VersionMismatch'],
    [3 * mismatchRetryMs, 'Offline NothingHeard'],
  ])('blames an outage %i ms after a mismatch as %s', async (ms, shown) => {
    const { cluster, clock, after, signal } = inherit('Ready');
    cluster.recordRefusal(new FedError('VersionMismatch', 'too old'));
    await clock.advance(ms);
    await signal();
    expect(await after(0)).toBe('Ready Ready');
    expect(await after(10_000)).toBe(shown);
  });
});
