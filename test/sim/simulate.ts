import './platform.ts';
import { createHash } from 'node:crypto';
import { parseArgs } from 'node:util';
import { realNow } from './platform.ts';
import { faultsPerSeed, runSeed, type TraceLine } from './run-seed.ts';

/** A failure shows every fault since the fleet last settled, and this many of the last log lines. */
const logLinesShown = 30;

const { values } = parseArgs({
  options: {
    faults: { type: 'string', default: String(faultsPerSeed) },
    seed: { type: 'string', default: '1' },
    trace: { type: 'boolean', default: false },
  },
});
const [wanted, firstSeed] = [Number(values.faults), Number(values.seed)];
if (!(wanted > 0) || !Number.isInteger(firstSeed)) {
  console.error('usage: npm run sim -- [--faults COUNT] [--seed NUMBER] [--trace]');
  process.exit(2);
}

const format = ({ at, who, text }: TraceLine) =>
  `${(at / 1000).toFixed(3).padStart(10)}  ${who.padEnd(9)} ${text}`;

function shorten(trace: TraceLine[]) {
  const recent = trace.slice(trace.findLastIndex(({ who }) => who === 'SETTLED') + 1);
  return recent.filter(
    ({ who }, index) => who === 'FAULT' || who === 'ENDED' || index >= recent.length - logLinesShown,
  );
}

const runs: Omit<Awaited<ReturnType<typeof runSeed>>, 'trace'>[] = [];
const startedAt = realNow();
for (let seed = firstSeed; runs.length * faultsPerSeed < wanted; seed++) {
  const { trace, ...run } = await runSeed(seed);
  runs.push(run);
  const digest = createHash('sha256')
    .update(JSON.stringify([trace, run]))
    .digest('hex')
    .slice(0, 12);
  if (values.trace || run.violation)
    console.log((values.trace ? trace : shorten(trace)).map(format).join('\n'));
  if (!run.violation) console.log(`seed ${seed}: ok, trace ${digest}`);
  else
    console.log(
      `seed ${seed}: FAILED at ${run.simulatedMs / 1000} s: ${run.violation}\n  repeat it with: npm run sim -- --seed ${seed} --trace\n`,
    );
}

const total = (count: (run: (typeof runs)[number]) => number) =>
  runs.reduce((sum, run) => sum + count(run), 0);
const failed = total(({ violation }) => Number(violation !== undefined));
console.log(
  [
    `${total((run) => run.faults)} faults in ${runs.length} runs, of which ${failed} failed`,
    `${(total((run) => run.simulatedMs) / 3_600_000).toFixed(1)} simulated hours in ${Math.round((realNow() - startedAt) / 1000)} s`,
    `checked ${total((run) => run.statuses)} statuses, ${total((run) => run.downVerdicts)} verdicts against a member and ${total((run) => run.freshAnswers)} fresh answers`,
    `the slowest fleet settled ${Math.max(...runs.map((run) => run.longestSettleMs)) / 1000} s after its faults`,
  ].join('\n'),
);
process.exitCode = failed > 0 ? 1 : 0;
