import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { build } from 'esbuild';
import type { runSeed } from './run-seed.ts';

export type Run = Awaited<ReturnType<typeof runSeed>>;

export const faultsPerSeed = 50;
/** A failure shows every fault since the fleet last settled, and this many of the last log lines. */
const logLinesShown = 30;

const standIns = join(import.meta.dirname, 'stand-ins.ts');
const replaced = /\/(logger|metrics-server|kubeconfig\/context|x509|directory|s3)\.ts$/;

/** Runs the seeds in worker threads, since the simulation replaces the timers of its whole thread. */
export async function simulate(seeds: number[], jobs = 1, onRun?: (run: Run) => void) {
  const program = await buildWorker();
  const waiting = seeds.values();
  const runs: Run[] = [];
  async function work() {
    const worker = new Worker(program, { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 192 } });
    for (const seed of waiting) {
      worker.postMessage({ seed, faults: faultsPerSeed });
      const [run] = await once(worker, 'message');
      runs.push(run);
      onRun?.(run);
    }
    await worker.terminate();
  }
  await Promise.all(seeds.slice(0, jobs).map(work));
  return runs.sort((a, b) => a.seed - b.seed);
}

export function formatTrace(trace: Run['trace']) {
  return trace
    .map(({ at, who, text }) => `${(at / 1000).toFixed(3).padStart(8)}  ${who.padEnd(8)}  ${text}`)
    .join('\n');
}

export function describeFailure({ seed, trace, violation, simulatedMs }: Run) {
  const recent = trace.slice(trace.findLastIndex(({ who }) => who === 'SETTLED') + 1);
  const isShown = ({ who }, index: number) =>
    ['FAULT', 'ENDED'].includes(who) || index >= recent.length - logLinesShown;
  return [
    formatTrace(recent.filter(isShown)),
    `seed ${seed} failed at ${simulatedMs / 1000} s: ${violation}`,
    `repeat it with: npm run sim -- --seed ${seed} --trace\n`,
  ].join('\n');
}

/** In one file no `import()` waits for the disk, which would make the order of events depend on real time. */
async function buildWorker() {
  const outfile = join(import.meta.dirname, '../../node_modules/.cache/sim/worker.mjs');
  await build({
    entryPoints: [join(import.meta.dirname, 'worker.ts')],
    outfile,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    logLevel: 'warning',
    plugins: [
      {
        name: 'stand-ins',
        setup: (bundler) =>
          bundler.onResolve({ filter: replaced }, ({ importer }) =>
            importer === standIns ? undefined : { path: standIns },
          ),
      },
    ],
  });
  return outfile;
}
