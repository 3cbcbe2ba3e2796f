import { expect, test } from 'vitest';
import { describeFailure, type HistoryRun, simulate } from './simulate.ts';

test('what the hub says of the past is true through outages, crashes and lost files, and it knows calm times', async () => {
  const runs = await simulate<HistoryRun>('history', [1]);
  const failures = runs.filter(({ violation }) => violation).map((run) => describeFailure('history', run));
  expect(failures.join('\n')).toBe('');
  for (const { stale, changes, calmMoments, calmSeconds } of runs)
    expect(Math.min(stale, changes, calmMoments, calmSeconds)).toBeGreaterThan(0);
});
