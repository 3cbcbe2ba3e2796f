import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import { pluginPath } from '../../shared/api/endpoints.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { startSwarm } from '../harness/start-swarm.ts';
import { note, seconds, timeMs } from './measure.ts';
import { countVerdicts, waitForMemory, waitForSwarm } from './wait-for-swarm.ts';

const deployment = parse(
  readFileSync(new URL('../../manifests/hub/deployment.yaml', import.meta.url), 'utf8'),
);

/** Replaces the default two replicas, under one query after another. The members are simulated. */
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
    await measure(fleet, count, 'rolling update', async () => {
      // As a Deployment does it: the next pod starts while the last one is still stopping.
      const stops = [];
      for (const replica of old) {
        await hub.addReplica(`new-${replica.name}`);
        await sleep(deployment.spec.minReadySeconds * 1000);
        stops.push(replica.stop());
      }
      await Promise.all(stops);
    });
    await measure(fleet, count, 'eviction', () =>
      Promise.all([hub.replicas.at(-1)!.stop(), hub.addReplica('c')]),
    );
  } finally {
    await fleet.stop();
  }
}

async function measure(fleet: Fleet, count: number, what: string, replace: () => Promise<unknown>) {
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
  const work = async () => {
    await replace();
    await waitForSwarm(fleet, 'Ready', count, 1000);
  };
  const [ms] = await Promise.all([timeMs(work).finally(() => (isDone = true)), steady()]);
  note(`${count} clusters: ${what}`, seconds(ms));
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
}
