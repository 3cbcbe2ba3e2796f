import { createMember } from './create-member.ts';
import { startCluster } from './start-cluster.ts';
import type { Etcd } from './start-etcd.ts';
import type { Fleet } from './start-fleet.ts';

let twins = 0;

export type Twin = Awaited<ReturnType<typeof startTwin>>;

/**
 * Restores a snapshot of a member's etcd elsewhere, with an API server of its own. The copy has the member's UID, key
 * and Leases, and its agents get the same node names. It runs none until `startAgent()`.
 */
export async function startCopy(fleet: Fleet, name: string): Promise<Twin> {
  const restore = fleet.etcd.snapshot();
  return await startTwin(fleet, name, await restore());
}

/** Starts one more API server on a member's own etcd. Its agents are of the same cluster as the member's. */
export function startSecondApiServer(fleet: Fleet, name: string): Promise<Twin> {
  return startTwin(fleet, name, fleet.etcd);
}

async function startTwin(fleet: Fleet, name: string, etcd: Etcd) {
  const options = { name: `${name}-twin-${++twins}`, roots: fleet.member(name).roots, controllers: false };
  const cluster = await startCluster(fleet.sandbox, fleet.binaries, etcd, options);
  const twin = await createMember({ lab: fleet, hub: fleet.hub, fed: fleet.fed }, cluster, options);
  return Object.assign(twin, {
    /** Kills all that it runs. */
    async remove(): Promise<void> {
      const daemons = [...twin.agents, twin.apiServer, ...(etcd === fleet.etcd ? [] : [etcd.process])];
      await Promise.all(daemons.map((daemon) => daemon.stop('SIGKILL')));
    },
  });
}
