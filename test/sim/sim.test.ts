import { beforeAll, expect, test } from 'vitest';
import { describeFailure, type Run, simulate } from './simulate.ts';

let runs: Run[];

beforeAll(async () => {
  runs = await simulate('health', [1, 2, 3]);
}, 120_000);

test('hubs and agents keep their promises through partitions, stalls, crashes and rollouts', () => {
  const failures = runs.filter(({ violation }) => violation).map((run) => describeFailure('health', run));
  expect(failures.join('\n')).toBe('');
  for (const { downVerdicts, freshAnswers } of runs)
    expect(Math.min(downVerdicts, freshAnswers)).toBeGreaterThan(0);
});

test('a seed that is run alone repeats the run that it had among others', async () => {
  expect(await simulate('health', [3])).toEqual(runs.slice(-1));
});
