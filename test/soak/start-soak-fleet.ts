import { defaultRemember } from '../../shared/api/settings.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { probed } from './create-gauge.ts';

export const memberNames = ['eu-1', 'eu-2', 'us-1'];
/** Its agent is never stopped, and nor is the first hub replica. */
export const steadyMember = 'eu-1';
export const namespace = 'soak';
/** The chart's ConfigMaps stay apart from those that the queries and the watch are judged by. */
export const chartNamespace = 'shop';
/** The shortest, for the most probes, renewals and redials in a run. */
export const intervalMs = 1000;

/** Three members and two hub replicas, whose names give each replica a cluster to own. */
export async function startSoakFleet(): Promise<Fleet> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [],
    hub: { startBalancer, env: probed, initFlags: [`--remember=${defaultRemember},configmaps`] },
  });
  const namespaces = [namespace, chartNamespace];
  const createNamespaces = ({ api }) =>
    Promise.all(namespaces.map((name) => api.post('/api/v1/namespaces', { metadata: { name } })));
  const joinFlags = [`--interval=${intervalMs}ms`, `--edit-namespaces=${namespaces.join()}`];
  async function addMember(name: string) {
    const member = await fleet.addCluster({ name, controllers: 'workloads', joinFlags });
    await createNamespaces(member);
    outputOf(await member.join(), `kubectl fed join ${name}`);
    await member.startAgent({ env: probed });
    await fleet.waitForState(name, 'Ready');
  }
  try {
    await Promise.all([
      createNamespaces(fleet.controlPlane),
      fleet.hub.addReplica('hub-b'),
      ...memberNames.map(addMember),
    ]);
    return fleet;
  } catch (error) {
    await fleet.stop();
    throw error;
  }
}
