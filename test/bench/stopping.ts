import pLimit from 'p-limit';
import { conditionsOf } from '../../agent/hub/health/status.ts';
import { maxHistory } from '../../shared/api/member-cluster.ts';
import { profileDefinition } from '../e2e/support/profile-definition.ts';
import { definitionsPath, memberClustersPath, profilesPath } from '../harness/paths.ts';
import { waitFor } from '../harness/wait-for.ts';
import { report, seconds, timeMs } from './measure.ts';
import { Stage } from './swarm/stage.ts';

const count = 1000;

/** How long the last replica takes to stop, when each cluster has lists, a stored Ready and a healthy ClusterProfile. */
export async function benchStopping(): Promise<void> {
  const stage = await Stage.start({ clusters: count, podsEach: 100 }, 1);
  const { fleet } = stage;
  const hub = stage.replicas[0]!;
  const { api } = fleet.controlPlane;
  const countTrue = async (path: string, type: string): Promise<number> =>
    (await api.get(path)).items.filter(({ status }) =>
      status?.conditions.some((condition) => condition.type === type && condition.status === 'True'),
    ).length;
  const goodNews = async () =>
    (await countTrue(memberClustersPath, 'Ready')) + (await countTrue(profilesPath, 'ControlPlaneHealthy'));
  try {
    await stage.waitForReady();
    await hub.stop();
    await api.post(definitionsPath, profileDefinition);
    await pLimit(16).map((await api.get(memberClustersPath)).items, ({ metadata }) =>
      api.patch(`${memberClustersPath}/${metadata.name}/status`, { status: readyStatus() }),
    );
    await hub.start();
    await stage.settleWith(1);
    await waitFor(goodNews, { until: (seen) => seen === 2 * count, intervalMs: 3000, timeoutMs: 180_000 });

    const ms = await timeMs(() => hub.stop());
    report(`the last replica stops, with ${count} clusters`, seconds(ms), 'limit 50 s', ms < 50_000);
    const left = await goodNews();
    report('  objects that still say Ready or healthy', `${left}`, 'limit 0', left === 0);
  } finally {
    await fleet.stop();
  }
}

/** With a full history, since every write sends it. */
function readyStatus() {
  const verdict = {
    state: 'Ready',
    reason: 'Ready',
    message: 'reads succeed, and heartbeats arrive',
  } as const;
  const now = new Date().toISOString();
  const history = Array.from({ length: maxHistory }, () => ({ ...verdict, at: now }));
  const conditions = conditionsOf(verdict, { heartbeat: true, tunnel: true }, [], now);
  return { ...verdict, since: now, owner: 'hub', conditions, history };
}
