import pLimit from 'p-limit';
import { conditionsOf } from '../../agent/hub/health/status.ts';
import { maxHistory } from '../../shared/api/member-cluster.ts';
import { apiVersion, revokeFinalizer } from '../../shared/api/names.ts';
import { profileDefinition } from '../e2e/support/profile-definition.ts';
import { definitionsPath, memberClustersPath, profilesPath } from '../harness/paths.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { report, seconds, timeMs } from './measure.ts';

const count = 1000;

/** How long the last replica takes to stop, with a stored Ready and a healthy ClusterProfile for each cluster. */
export async function benchStopping(): Promise<void> {
  const fleet = await startFleet({ controlPlane: { controllers: false }, members: [] });
  const { api } = fleet.controlPlane;
  const countTrue = async (path: string, type: string): Promise<number> =>
    (await api.get(path)).items.filter(({ status }) =>
      status?.conditions.some((condition) => condition.type === type && condition.status === 'True'),
    ).length;
  const goodNews = async () =>
    (await countTrue(memberClustersPath, 'Ready')) + (await countTrue(profilesPath, 'ControlPlaneHealthy'));
  try {
    await fleet.hub.stop();
    await api.post(definitionsPath, profileDefinition);
    const names = Array.from({ length: count }, (_, index) => `c-${index}`);
    await pLimit(16).map(names, async (name) => {
      // No agent runs, and at this interval the hub trusts the stored verdict for hours.
      const metadata = { name, finalizers: [revokeFinalizer] };
      await api.post(memberClustersPath, {
        apiVersion,
        kind: 'MemberCluster',
        metadata,
        spec: { interval: '1h' },
      });
      await api.patch(`${memberClustersPath}/${name}/status`, { status: readyStatus() });
    });
    await fleet.hub.start();
    await waitFor(goodNews, { until: (seen) => seen === 2 * count, intervalMs: 3000, timeoutMs: 180_000 });

    const ms = await timeMs(() => fleet.hub.stop());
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
