import { parseArgs } from 'node:util';
import { startFleet } from '../harness/start-fleet.ts';
import { startMetrics } from '../harness/start-metrics.ts';
import { keepFleet } from './keep-fleet.ts';
import { playNode } from './play-node.ts';
import { openShop } from './shop.ts';
import { tour } from './tour.ts';

const usage = `Usage: npm run demo [-- --keep]

Starts a control plane and three members on this machine, finds their problems, breaks one tunnel, heals it, and cleans up.
  --keep   then leave the fleet running until Ctrl-C, to try your own commands and faults`;

function readFlags() {
  try {
    return parseArgs({ options: { keep: { type: 'boolean' }, help: { type: 'boolean', short: 'h' } } })
      .values;
  } catch (error) {
    console.error(`demo: ${(error as Error).message}; see \`npm run demo -- --help\``);
    return process.exit(2);
  }
}

async function demo(keep = false): Promise<void> {
  console.log('Starting a control plane and three members: real API servers, a hub and an agent for each.');
  const fleet = await startFleet({
    members: [
      { name: 'eu-1', labels: { env: 'prod', region: 'eu' } },
      { name: 'eu-2', labels: { env: 'staging', region: 'eu' } },
      { name: 'us-1', labels: { env: 'prod', region: 'us' }, defaultGates: true },
    ],
  });
  try {
    for (const member of fleet.members.values()) {
      await openShop(member);
      await playNode(member, fleet.sandbox.signal);
      await startMetrics(fleet.sandbox, member);
    }
    await tour(fleet);
    if (keep) await keepFleet(fleet);
    else console.log('\nTo try your own commands and faults: npm run demo -- --keep');
  } finally {
    await fleet.stop();
  }
}

const { keep, help } = readFlags();
try {
  if (help) console.log(usage);
  else await demo(keep);
} catch (error) {
  console.error(`demo: ${(error as Error).message}`);
  process.exitCode = 1;
}
