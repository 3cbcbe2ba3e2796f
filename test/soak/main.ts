import { randomInt } from 'node:crypto';
import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { parseDuration } from '../../shared/base/duration.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { Journal } from './journal.ts';
import { type Run, soak } from './soak.ts';
import { startSoakFleet } from './start-soak-fleet.ts';
import { summarize } from './summarize.ts';

const usage = `Usage: npm run soak [-- --for 20m --seed N]

Runs a local fleet under random faults, and checks its answers, a watch, Placements, memory and descriptors.
  --for    how long new storms of faults begin; 20m unless set, and 15m or more to judge memory
  --seed   repeats the faults and writes of an earlier run`;

function readFlags() {
  try {
    const { values } = parseArgs({
      options: {
        for: { type: 'string', default: '20m' },
        seed: { type: 'string', default: `${randomInt(1e9)}` },
        help: { type: 'boolean', short: 'h' },
      },
    });
    if (!/^\d{1,15}$/.test(values.seed))
      throw new Error(`--seed: "${values.seed}" is not a whole number of up to 15 digits`);
    return { help: values.help, seed: Number(values.seed), forMs: parseDuration(values.for, '--for') };
  } catch (error) {
    console.error(`soak: ${(error as Error).message}; see \`npm run soak -- --help\``);
    return process.exit(2);
  }
}

function keepLogs(fleet: Fleet, { journal, ledgers, history }: Run): void {
  const dir = mkdtempSync(join(tmpdir(), 'fed-soak-'));
  cpSync(join(fleet.sandbox.dir, 'logs'), dir, { recursive: true });
  writeFileSync(join(dir, 'soak.log'), `${journal.lines.join('\n')}\n`);
  for (const [name, ledger] of ledgers) {
    const lines = ledger.map((write, number) => `${JSON.stringify({ number, ...write })}\n`);
    writeFileSync(join(dir, `${name}-writes.jsonl`), lines.join(''));
  }
  writeFileSync(
    join(dir, 'chart-history.jsonl'),
    history.map((change) => `${JSON.stringify(change)}\n`).join(''),
  );
  console.log(`The logs are in ${dir}`);
}

async function main(seed: number, forMs: number): Promise<void> {
  const run: Run = { seed, forMs, journal: new Journal(), ledgers: new Map(), gauges: [], history: [] };
  run.journal.print(`Seed ${seed}. Starting three members and two hub replicas.`);
  const fleet = await startSoakFleet();
  const { signal } = fleet.sandbox;
  let isFinished = false;
  // Ctrl-C stops the fleet too, and this runs before its directory goes.
  signal.addEventListener('abort', () => {
    if (!isFinished) run.journal.violate('the run was interrupted');
    if (summarize(run)) return;
    process.exitCode = 1;
    keepLogs(fleet, run);
  });
  try {
    await soak(fleet, run);
  } catch (error) {
    if (!signal.aborted) run.journal.violate(`the run cannot go on: ${(error as Error).message}`);
  }
  isFinished = true;
  await fleet.stop();
}

const { help, seed, forMs } = readFlags();
try {
  if (help) console.log(usage);
  else await main(seed, forMs);
} catch (error) {
  console.error(`soak: ${(error as Error).message}`);
  process.exitCode = 1;
}
