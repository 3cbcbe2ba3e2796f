import { readFileSync } from 'node:fs';
import type { Sandbox } from '../harness/sandbox.ts';
import { waitFor } from '../harness/wait-for.ts';
import type { Sample } from './judge-usage.ts';

export type Gauge = ReturnType<typeof createGauge>;

/** The environment of a process that can be gauged. */
export const probed = { NODE_OPTIONS: `--import=${new URL('usage-probe.js', import.meta.url).href}` };

/** Samples one process, which must live from the start of the run to its end. */
export function createGauge(sandbox: Sandbox, name: string, pid: number) {
  const file = sandbox.write(`logs/usage-${pid}.jsonl`, '');
  const samples: Sample[] = [];
  return {
    name,
    samples,
    async sample(atMs: number, isDrained: boolean): Promise<Sample> {
      process.kill(pid, 'SIGUSR2');
      const next = () => JSON.parse(readFileSync(file, 'utf8').split('\n')[samples.length]!);
      const sample = { atMs, isDrained, ...(await waitFor(next, { what: `the usage of the ${name}` })) };
      samples.push(sample);
      return sample;
    },
  };
}
