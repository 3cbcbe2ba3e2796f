import { spawnSync } from 'node:child_process';
import { beforeAll, expect, test } from 'vitest';
import { buildSimulation } from './build.ts';

let program: string;
let firstRuns: ReturnType<typeof simulate>;

/** The simulation replaces the timers of its whole process, so it needs one of its own. */
function simulate(...flags: string[]) {
  return spawnSync(process.execPath, [program, ...flags], { encoding: 'utf8', timeout: 120_000 });
}

beforeAll(async () => {
  program = await buildSimulation();
  firstRuns = simulate('--seed', '1', '--faults', '150');
}, 120_000);

test('hubs and agents keep their promises through partitions, stalls, crashes and rollouts', () => {
  const { status, stdout, stderr } = firstRuns;
  expect(stdout + stderr).toContain('150 faults in 3 runs, of which 0 failed');
  expect(status).toBe(0);
});

test('a seed that is run alone repeats the run that it had among others', () => {
  const [outcome] = /^seed 3: .*/m.exec(firstRuns.stdout)!;
  expect(simulate('--seed', '3').stdout).toContain(outcome);
});
