import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { build, type Plugin } from 'esbuild';
import type { runHistorySeed } from './history/run-seed.ts';
import { scaledConstants } from './history/scale.ts';
import type { runSeed } from './run-seed.ts';

export type Run = Awaited<ReturnType<typeof runSeed>>;
export type HistoryRun = Awaited<ReturnType<typeof runHistorySeed>>;

/** The directory of each model's worker, the script that runs it, and the product's constants that it sets. */
const models = {
  health: { directory: '.', script: 'sim', constants: {} },
  history: { directory: 'history', script: 'sim:history', constants: scaledConstants },
};
type Model = keyof typeof models;

export const faultsPerSeed = 50;
/** A failure shows every fault since the fleet last settled, and this many of the last log lines. */
const logLinesShown = 30;

const standIns = join(import.meta.dirname, 'stand-ins.ts');
const replaced = /\/(logger|metrics-server|kubeconfig\/context|x509|directory|s3)\.ts$/;

/** Runs the seeds in worker threads, since the simulation replaces the timers of its whole thread. */
export async function simulate<R extends Run | HistoryRun = Run>(
  model: Model,
  seeds: number[],
  jobs = 1,
  onRun?: (run: R) => void,
) {
  const program = await buildWorker(model);
  const waiting = seeds.values();
  const runs: R[] = [];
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

export function describeFailure(model: Model, { seed, trace, violation, simulatedMs }: Run | HistoryRun) {
  const recent = trace.slice(trace.findLastIndex(({ who }) => who === 'SETTLED') + 1);
  const isShown = ({ who }, index: number) =>
    ['FAULT', 'ENDED'].includes(who) || index >= recent.length - logLinesShown;
  return [
    formatTrace(recent.filter(isShown)),
    `seed ${seed} failed at ${simulatedMs / 1000} s: ${violation}`,
    `repeat it with: npm run ${models[model].script} -- --seed ${seed} --trace\n`,
  ].join('\n');
}

function setConstants(values: Record<string, number>): Plugin {
  return {
    name: 'constants',
    setup(bundler) {
      const unset = new Set(Object.keys(values));
      const set = (line: string, start: string, name: string) =>
        unset.delete(name) ? `${start}${values[name]};` : line;
      bundler.onLoad({ filter: /agent.hub.cache/ }, ({ path }) => ({
        contents: readFileSync(path, 'utf8').replaceAll(/^((?:export )?const (\w+) = ).*;$/gm, set),
        loader: 'ts',
      }));
      bundler.onEnd(() => ({ errors: [...unset].map((name) => ({ text: `there is no constant ${name}` })) }));
    },
  };
}

/** In one file no `import()` waits for the disk, which would make the order of events depend on real time. */
async function buildWorker(model: Model) {
  const outfile = join(import.meta.dirname, `../../node_modules/.cache/sim/${model}.mjs`);
  await build({
    entryPoints: [join(import.meta.dirname, models[model].directory, 'worker.ts')],
    outfile,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    logLevel: 'warning',
    plugins: [
      setConstants(models[model].constants),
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
