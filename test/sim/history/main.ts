import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { describeFailure, formatTrace, type HistoryRun, simulate } from '../simulate.ts';

const { values } = parseArgs({
  options: {
    seeds: { type: 'string', default: '1' },
    seed: { type: 'string', default: '1' },
    jobs: { type: 'string', default: String(availableParallelism()) },
    trace: { type: 'boolean', default: false },
  },
});
const [count, firstSeed, jobs] = [values.seeds, values.seed, values.jobs].map(Number);
if (![count, firstSeed, jobs].every((number) => Number.isInteger(number) && number > 0)) {
  console.error('usage: npm run sim:history -- [--seeds COUNT] [--seed NUMBER] [--jobs COUNT] [--trace]');
  process.exit(2);
}

const seeds = Array.from({ length: count }, (_, index) => firstSeed + index);
const runs = await simulate<HistoryRun>('history', seeds, jobs, (run) => {
  if (values.trace) console.log(formatTrace(run.trace), '\n');
  console.log(run.violation ? describeFailure('history', run) : `seed ${run.seed} passed`);
});

const total = (what: keyof HistoryRun) => runs.reduce((sum, run) => sum + Number(run[what]), 0);
const failed = runs.filter(({ violation }) => violation).map(({ seed }) => seed);
console.log(`
faults:           ${total('faults')}, in ${runs.length} runs
failed seeds:     ${failed.join(' ') || 'none'}
time:             ${Math.round(total('simulatedMs') / 60_000)} simulated minutes in ${Math.round(process.uptime())} s
rows checked:     ${total('seen')} times seen, ${total('stale')} stale, ${total('missing')} missing
changes checked:  ${total('changes')}
had to be known:  ${total('calmMoments')} moments, and ${total('calmSeconds')} s of changes`);
process.exitCode = failed.length > 0 ? 1 : 0;
