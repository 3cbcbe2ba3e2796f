import { sleep } from '../../../shared/base/clock.ts';
import { retryForever, type Runtime } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { KubeList } from '../../../shared/kube/objects.ts';
import { type Lease, leasesPath, longestDrainMs, replicaOf, steadyMs } from './replica-lease.ts';

const lookEveryMs = 250;

/**
 * Holds back a replica that starts while one hands its share to the others. A Deployment starts its next pod as soon as
 * it has told an old one to stop, and two moves at once swamp the replicas that stay.
 */
export async function awaitDrains(name: string, api: ApiClient, runtime: Runtime): Promise<void> {
  const { clock, log, signal } = runtime;
  async function isHandoverUnderWay(): Promise<boolean> {
    const { items } = await api.json<KubeList<Lease>>({ path: leasesPath, signal });
    const running = items
      .filter(({ spec }) => Date.now() - Date.parse(spec.renewTime ?? '') < steadyMs)
      .flatMap((lease) => replicaOf(lease) ?? [])
      .filter((replica) => replica.name !== name);
    const staying = running.filter(({ draining }) => !draining);
    // With fewer, this one is needed at once, for the second copy of the rows of clusters that are down.
    return staying.length >= 2 && staying.length < running.length;
  }
  const mustWait = (): Promise<boolean> => retryForever(runtime, 'reading the Leases', isHandoverUnderWay);

  const giveUpAt = clock.now() + longestDrainMs;
  if (!(await mustWait())) return;
  log.info('waiting for a replica that is stopping');
  do await sleep(clock, lookEveryMs, signal);
  while (clock.now() < giveUpAt && (await mustWait()));
}
