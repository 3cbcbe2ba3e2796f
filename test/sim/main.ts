import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { describeFailure, faultsPerSeed, formatTrace, type Run, simulate } from './simulate.ts';

const { values } = parseArgs({
  options: {
    faults: { type: 'string', default: String(faultsPerSeed) },
    seed: { type: 'string', default: '1' },
    jobs: { type: 'string', default: String(availableParallelism()) },
    trace: { type: 'boolean', default: false },
  },
});
const [faults, firstSeed, jobs] = [values.faults, values.seed, values.jobs].map(Number);
if (![faults, firstSeed, jobs].every((number) => Number.isInteger(number) && number > 0)) {
  console.error('usage: npm run sim -- [--faults COUNT] [--seed NUMBER] [--jobs COUNT] [--trace]');
  process.exit(2);
}

const seeds = Array.from({ length: Math.ceil(faults / faultsPerSeed) }, (_, index) => firstSeed + index);
const runs = await simulate('health', seeds, jobs, (run) => {
  if (values.trace) console.log(formatTrace(run.trace), '\n');
  console.log(run.violation ? describeFailure('health', run) : `seed ${run.seed} passed`);
});

const total = (count: (run: Run) => number) => runs.reduce((sum, run) => sum + count(run), 0);
const failed = runs.filter(({ violation }) => violation).map(({ seed }) => seed);
console.log(`
faults:                    ${total((run) => run.faults)}, in ${runs.length} runs
failed seeds:              ${failed.join(' ') || 'none'}
time:                      ${Math.round(total((run) => run.simulatedMs) / 60_000)} simulated minutes in ${Math.round(process.uptime())} s
statuses checked:          ${total((run) => run.statuses)}
verdicts against a member: ${total((run) => run.downVerdicts)}
fresh answers checked:     ${total((run) => run.freshAnswers)}
longest time to settle:    ${Math.max(...runs.map((run) => run.longestSettleMs)) / 1000} s`);
process.exitCode = failed.length > 0 ? 1 : 0;
