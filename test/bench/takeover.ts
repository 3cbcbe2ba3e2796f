import { rankReplicas } from '../../agent/hub/peers/membership.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { report, seconds, timeMs } from './measure.ts';

const names = ['eu-1', 'eu-2', 'us-1'];
const rounds = 3;
const limitMs = 20_000;

/** From `kill -9` of one of three replicas, replaced at once under a new name, until every cluster answers live. */
export async function benchTakeover(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false })),
    hub: { startBalancer },
  });
  const { hub } = fleet;
  const ownerOf = (name: string) =>
    rankReplicas(
      hub.replicas.filter(({ pid }) => pid !== undefined),
      name,
    )[0]!;
  async function served(): Promise<void> {
    for (const name of names) {
      await waitFor(() => fleet.clusterState(name), {
        until: (status) => status?.state === 'Ready' && status.owner === ownerOf(name).name,
      });
    }
    await waitFor(() => fleet.fed(['get', 'ns', '--max-stale=0']), { until: ({ code }) => code === 0 });
  }
  try {
    await Promise.all(['b', 'c'].map((name) => hub.addReplica(name)));
    const times = [];
    for (let round = 0; round < rounds; round++) {
      await served();
      const victim = ownerOf(names[round]!);
      times.push(
        await timeMs(async () => {
          await victim.stop('SIGKILL');
          await hub.addReplica(`new-${round}`);
          await served();
        }),
      );
    }
    const worst = Math.max(...times);
    report(`a killed replica's clusters, worst of ${rounds}`, seconds(worst), 'limit 20 s', worst < limitMs);
  } finally {
    await fleet.stop();
  }
}
