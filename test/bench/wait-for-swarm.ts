import { pluginPath } from '../../shared/api/endpoints.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

/** A new owner shows the verdict that it has inherited until it has heard both paths. */
const isHeard = (status) => status.roundTripMs !== undefined && status.heartbeatAgeMs !== undefined;

/** Until this many clusters are in the state. It asks rarely, as that takes the processor from the hub. */
export async function waitForSwarm(fleet: Fleet, state: string, wanted: number, intervalMs = 3000) {
  await waitFor(
    async () => {
      const { items } = await fleet.controlPlane.api.get(`${pluginPath}/clusters`);
      return items.filter(({ status }) => status.state === state && (state !== 'Ready' || isHeard(status)))
        .length;
    },
    {
      what: `${wanted} clusters to be ${state}`,
      until: (seen) => seen === wanted,
      timeoutMs: 180_000,
      intervalMs,
    },
  );
}

/** Until the hub has listed every cluster's last-known data. */
export async function waitForMemory(fleet: Fleet) {
  // A tenth at first, as asking about them all takes the processor from the hub's lists.
  for (const clusters of ['*9', '*']) {
    await waitFor(() => fleet.fed(['get', 'jobs', '-A', '--cached', '--clusters', clusters]), {
      until: ({ code }) => code === 0,
      timeoutMs: 240_000,
      intervalMs: 5000,
    });
  }
}

/** The changes of state that any replica has announced so far. `NotHeardYet` is no verdict, and not announced. */
export function countVerdicts({ hub }: Fleet): number {
  return hub.replicas.reduce((sum, replica) => sum + replica.logs().split('"state":').length - 1, 0);
}
