import { pluginPath } from '../../shared/api/names.ts';
import { startBalancer } from '../fleet/start-balancer.ts';
import { startFleet } from '../fleet/start-fleet.ts';
import { startSwarm } from '../fleet/start-swarm.ts';
import { note, seconds, timeMs } from './measure.ts';
import { countVerdicts, waitForMemory, waitForSwarm } from './wait-for-swarm.ts';

/** A rolling update of the default two replicas, under one query after another. The members are simulated. */
export async function benchRolling(): Promise<void> {
  for (const count of [100, 400]) await benchSize(count);
}

async function benchSize(count: number): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [],
    hub: { startBalancer },
  });
  const { hub } = fleet;
  try {
    const old = [hub, await hub.addReplica('b')];
    await startSwarm(fleet, 'up', count, 100);
    await waitForSwarm(fleet, 'Ready', count);
    await waitForMemory(fleet);

    const before = countVerdicts(fleet);
    const since = new Date().toISOString();
    const queries: { ms: number; code: number | null }[] = [];
    let isDone = false;
    const steady = async () => {
      while (!isDone) {
        const startedAt = performance.now();
        const { code } = await fleet.fed(['get', 'jobs', '-A']);
        queries.push({ ms: performance.now() - startedAt, code });
      }
    };
    const roll = async () => {
      for (const replica of old) {
        await hub.addReplica(`new-${replica.name}`);
        await replica.stop();
      }
      await waitForSwarm(fleet, 'Ready', count, 1000);
    };
    const [ms] = await Promise.all([timeMs(roll).finally(() => (isDone = true)), steady()]);
    note(`${count} clusters: both replicas replaced`, seconds(ms));
    note('  slowest query', seconds(Math.max(...queries.map((query) => query.ms))));
    note(
      '  partial or failed queries',
      `${queries.filter(({ code }) => code !== 0).length} of ${queries.length}`,
    );
    const { items } = await fleet.controlPlane.api.get(`${pluginPath}/clusters?history`);
    const doubted = items.filter(({ status }) =>
      status.history.some(({ state, at }) => state === 'Unknown' && at > since),
    );
    note('  clusters that were Unknown for a while', `${doubted.length}`);
    note('  other changes of state', `${countVerdicts(fleet) - before}`);
  } finally {
    await fleet.stop();
  }
}
