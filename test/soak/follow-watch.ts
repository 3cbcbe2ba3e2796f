import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Fleet } from '../harness/start-fleet.ts';
import { probed } from './create-gauge.ts';
import type { Journal } from './journal.ts';
import type { Ledger } from './ledger.ts';
import { Mirror } from './mirror.ts';
import { namespace } from './start-soak-fleet.ts';

/** Starts the run's one watch, and judges and counts its events. It ends with the fleet. */
export function followWatch(fleet: Fleet, ledgers: Map<string, Ledger>, journal: Journal) {
  const args = ['watch', 'configmaps', '-n', namespace, '-o', 'json', '--timestamps'];
  const child = fleet.spawnFed(args, { env: probed });
  const mirrors = new Map([...ledgers].map(([name, ledger]) => [name, new Mirror(ledger)]));
  const log = fleet.sandbox.path('logs/watch.log');
  let stderr = '';
  child.stderr!.on('data', (chunk) => (stderr += chunk));

  async function follow(): Promise<never> {
    for await (const line of createInterface(child.stdout!)) {
      fleet.sandbox.signal.throwIfAborted();
      appendFileSync(log, `${line}\n`);
      const event = JSON.parse(line);
      const fault = mirrors.get(event.cluster)!.take(event);
      if (fault) journal.violate(`the watch at ${event.time}: ${event.cluster} ${fault}`);
      journal.count(`${event.state ?? event.type} events`);
    }
    throw new Error(`the watch ended by itself\n${stderr.slice(-2000)}`);
  }
  return { pid: child.pid!, mirrors, failed: follow() };
}
